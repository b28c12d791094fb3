"""The targets that `init` proposes, and how it sets a build's own switches for each."""

import pytest

EITHER = "\nkind = CUDAExtension if gpu else CppExtension\n"
SKBUILD = {"pyproject.toml": '[build-system]\nbuild-backend = "scikit_build_core.build"\n'}
MESON = {"pyproject.toml": '[build-system]\nbuild-backend = "mesonpy"\n'}
HELPER = (
    'def flag(name, default="no"):\n  return os.getenv(name, default).lower() in ("yes", "y")\n'
)


@pytest.mark.parametrize(
    ("script", "cpu", "cuda"),
    [
        (
            'gpu = os.getenv("FORCE_CUDA_EXTENSION") == "TRUE"',
            None,
            {"FORCE_CUDA_EXTENSION": "TRUE"},
        ),
        ('gpu = environ.get("USE_CUDA", "ON") == "ON"', {"USE_CUDA": "OFF"}, None),
        ('gpu = int(os.getenv("WITH_CUDA", 1))', {"WITH_CUDA": "0"}, None),
        ('gpu = "MY_NO_CUDA" not in os.environ', {"MY_NO_CUDA": "1"}, None),
        ('a = os.getenv("CPU_ONLY", "true")\ngpu = a != "true"', None, {"CPU_ONLY": "false"}),
        (HELPER + 'gpu = flag("A_WITH_CUDA")', None, {"A_WITH_CUDA": "yes"}),
        (HELPER + 'gpu = flag("A_WITH_CUDA", default="yes")', {"A_WITH_CUDA": "no"}, None),
        ('gpu = os.getenv("USE_CUDA") != "0"', {"USE_CUDA": "0"}, None),
        ('gpu = os.getenv("USE_CUDA") not in ("0", "OFF")', {"USE_CUDA": "0"}, None),
        ('gpu = os.getenv("USE_CUDA", "1")', {"USE_CUDA": ""}, None),
        ('gpu = (os.getenv("USE_CUDA") or "1") == "1"', {"USE_CUDA": "0"}, {"USE_CUDA": "1"}),
        ('gpu = os.getenv("DEVICE", "cuda") == "cuda"', {"DEVICE": "cpu"}, None),
        ('gpu = os.getenv("DEVICE", "cpu") == "gpu"', None, {"DEVICE": "gpu"}),
        ('e = os.environ.copy()\ngpu = e.get("FORCE_CUDA")', None, {"FORCE_CUDA": "1"}),
        ('def f(n): return getenv(f"A_{n}")\ngpu = f("USE_CUDA")', None, {"A_USE_CUDA": "1"}),
        ('gpu = "--x" in sys.argv or os.getenv("A_CUDA_EXT") == "1"', None, {"A_CUDA_EXT": "1"}),
        ('gpu = os.getenv("FAST", "0") == "1"', None, {"FAST": "1"}),
        (
            'b = os.getenv("BACKEND", "auto")\nassert b in ("cpu", "cuda")\ngpu = b == "cuda"',
            {"BACKEND": "cpu"},
            {"BACKEND": "cuda"},
        ),
        ('gpu = CUDA_HOME\nif os.name == "nt":\n  os.getenv("FORCE_CUDA")', None, None),
        ('gpu = CUDA_HOME\n# os.getenv("FORCE_CUDA")\nos.getenv("FORCE_ONLY_CUDA")', None, None),
        (
            'gpu = os.getenv("A_FORCE_BUILD", "FALSE") == "TRUE" and CUDA_HOME',
            *[{"A_FORCE_BUILD": "TRUE"}] * 2,
        ),
    ],
)
def test_a_variable_gets_the_value_that_the_script_compares_with(guess, script, cpu, cuda):
    guessed = guess({"setup.py": script + EITHER})
    assert guessed.of_each_target("env") == [cpu, cuda]
    assert all(f"{name} " in guessed.text.replace(",", " ").split("env =")[0] for name in cpu or ())


@pytest.mark.parametrize(
    "files",
    [
        {
            "setup.py": "from tools.ext import make\nsetup(ext_modules=make())",
            "tools/ext.py": "SCRIPT",
        },
        {
            "pyproject.toml": '[tool.poetry.build]\nscript = "b.py"',
            "b.py": "SCRIPT\ndef build(_): make()",
        },
    ],
)
def test_the_modules_that_a_build_runs_are_read_too(guess, files):
    script = f'def make():\n  gpu = os.getenv("FORCE_CUDA")\n  {EITHER.strip()}'
    guessed = guess({name: text.replace("SCRIPT", script) for name, text in files.items()})
    assert guessed.of_each_target("env") == [None, {"FORCE_CUDA": "1"}]
    assert ".py:2 reads FORCE_CUDA" in guessed.text


def test_a_switch_without_which_nothing_is_compiled(guess):
    script = (
        'os.getenv("VERBOSE")\ndef extensions():\n  if os.getenv("WITH_OPS", "0") == "0":\n'
        "    return []\n  return [CppExtension()]\nsetup(ext_modules=extensions())"
    )
    assert guess({"setup.py": script}).of_each_target("env") == [{"WITH_OPS": "1"}]


def test_a_switch_of_any_name_that_leaves_cuda_out(guess):
    script = 'CppExtension()\nif not os.getenv("SLIM"):\n  CUDAExtension()'
    assert guess({"setup.py": script}).of_each_target("env") == [{"SLIM": "1"}, None]


def test_march_native_is_turned_off_through_the_script_and_cmake(guess):
    script = (
        'n = os.getenv("A_NATIVE", "ON")\nos.getenv("B_NATIVE")\nrun(["cmake", f"-DTUNED={n}"])'
    )
    cmake = (
        'option(TUNED "" ON)\nif(TUNED AND NOT MSVC)\nadd_compile_options(-march=native)\nendif()'
    )
    guessed = guess({"setup.py": script, "CMakeLists.txt": cmake})
    assert guessed.of_each_target("env") == [{"A_NATIVE": "OFF"}]
    assert guessed.of_each_target("march-native") == [None]
    assert "warning" not in guessed.output


@pytest.mark.parametrize(
    ("source", "level"),
    [
        ("", "x86-64-v2"),
        ("#ifdef __AVX2__\nauto a = _mm256_add_ps(b, c);\n#endif", "x86-64-v2"),
        ("#ifdef __x86_64__\nauto a = _mm256_add_ps(b, c);\n#endif", None),
    ],
)
def test_a_native_that_no_switch_drops_is_replaced_if_the_sources_allow(guess, source, level):
    guessed = guess({"setup.py": 'flags = ["-march=native"]', "op.cpp": source})
    assert guessed.of_each_target("march-native") == [level]
    assert ("op.cpp:2 needs AVX" in guessed.output) == (not level)


@pytest.mark.parametrize(
    ("files", "cpu", "cuda"),
    [
        (
            {**SKBUILD, "CMakeLists.txt": 'option(USE_CUDA "" ON)'},
            {"cmake.define.USE_CUDA": "OFF"},
            None,
        ),
        (
            {
                **SKBUILD,
                "CMakeLists.txt": "add_subdirectory(a)",
                "a/CMakeLists.txt": 'OPTION(A_CUDA "")',
            },
            None,
            {"cmake.define.A_CUDA": "ON"},
        ),
        (
            {**MESON, "meson.options": "option('cuda', type: 'feature', value: 'auto')"},
            {"setup-args": ["-Dcuda=disabled"]},
            {"setup-args": ["-Dcuda=enabled"]},
        ),
    ],
)
def test_an_option_goes_to_the_backend(guess, files, cpu, cuda):
    assert guess({**files, "op.cu": ""}).of_each_target("config-settings") == [cpu, cuda]


def test_an_option_behind_a_setup_py_is_set_only_if_that_passes_it_on(guess, tmp_path):
    files = {"setup.py": 'run("cmake")', "CMakeLists.txt": 'option(WITH_CUDA "" OFF)', "op.cu": ""}
    guessed = guess(files)
    assert guessed.of_each_target("env") == [None, None]
    assert "WITH_CUDA (CMakeLists.txt:1)" in guessed.text
    guessed = guess({"torchwheel.toml": None, "setup.py": 'run("cmake", os.getenv("CMAKE_ARGS"))'})
    assert guessed.of_each_target("env") == [None, {"CMAKE_ARGS": "-DWITH_CUDA=ON"}]


def test_what_cannot_be_decided_is_named(guess):
    script = 'os.getenv("OLD_CUDA_WAY"), os.getenv("MY_CUDA_DIR")\ngpu = torch.cuda.is_available()'
    text = guess({"setup.py": script + EITHER}).text
    assert "OLD_CUDA_WAY (setup.py:1)" in text
    assert "MY_CUDA_DIR" not in text
    assert "setup.py:2 asks for a GPU. A build answers is_available()" in text


@pytest.mark.parametrize(
    ("files", "targets"),
    [
        ({"setup.py": "setup(ext_modules=[CUDAExtension()])"}, ["cu130"]),
        ({"setup.py": "if CUDA_HOME:\n  CUDAExtension()"}, ["cu130"]),
        ({"setup.py": "gpu = True" + EITHER}, ["cu130"]),
        ({"setup.py": "os.getenv('A')\nExtension = CUDAExtension\nExtension()"}, ["cu130"]),
        ({"setup.py": "CppExtension()\nfor a in glob():\n  CUDAExtension()"}, ["cu130"]),
        (
            {"setup.py": "CppExtension()\ntry:\n  CUDAExtension()\nexcept OSError:\n  pass"},
            ["cpu", "cu130"],
        ),
        (
            {"setup.py": "kind = CUDAExtension\nif not CUDA_HOME:\n  kind = CppExtension"},
            ["cpu", "cu130"],
        ),
        ({**SKBUILD, "CMakeLists.txt": "project(a LANGUAGES CXX CUDA)"}, ["cu130"]),
        (
            {
                **SKBUILD,
                "CMakeLists.txt": 'option(USE_CUDA "" ON)\n'
                "if(USE_CUDA)\nenable_language(CUDA)\nendif()",
            },
            ["cpu", "cu130"],
        ),
        ({**MESON, "meson.build": "project('a', 'cpp', 'cuda')"}, ["cu130"]),
        ({"setup.py": "", "third_party/a/tests/a.cu": "", "examples/b.cu": ""}, ["cpu"]),
        ({"setup.py": "CppExtension()", "unused.cu": ""}, ["cpu"]),
        ({"setup.py": 'setup(package_data={"a": ["*.cu"]})', "a/jit.cu": ""}, ["cpu"]),
    ],
)
def test_only_targets_that_can_be_built_are_proposed(guess, files, targets):
    assert list(guess(files).targets) == targets


@pytest.mark.parametrize(
    ("script", "archs", "env", "warning"),
    [
        ('flags = ["-gencode=arch=compute_80,code=sm_80"]', ["8.0"], None, ""),
        ('if new():\n  flags = ["-arch=sm_90"]', None, None, ""),
        ('setup(install_requires=["torch>=2.12"], x=["-arch=sm_60"])', None, None, "sm_60, which"),
        ('flags = ["-arch", "sm_80"]', ["8.0"], None, ""),
        ('a = ["-arch=sm_80"]\nif new():\n  a += ["-arch=sm_90"]', ["8.0"], None, ""),
        ('for a in (80, 86):\n  f += [f"arch=compute_{a},code=sm_{a}"]', ["8.0", "8.6"], None, ""),
        ('f = [f"-arch=sm_{a}" for a in "80;86".split(";")]', ["8.0", "8.6"], None, ""),
        ('f = [f"-arch=sm_{a}" for a in (80, 86) if new(a)]', None, None, ""),
        ('os.environ["TORCH_CUDA_ARCH_LIST"] = "8.0 9.0+PTX"', ["8.0", "9.0+PTX"], None, ""),
        ('os.getenv("MY_CUDA_ARCHS", "70;80;90")', ["8.0", "9.0"], {"MY_CUDA_ARCHS": "80;90"}, ""),
        ('flags = ["-arch=native"]', None, None, ""),
    ],
)
def test_gpus_that_the_build_names_itself(guess, script, archs, env, warning):
    guessed = guess({"setup.py": f"{script}\nCUDAExtension()"})
    assert (guessed.of_each_target("archs"), guessed.of_each_target("env")) == ([archs], [env])
    assert warning in guessed.output if warning else "warning" not in guessed.output


def test_an_option_of_setup_py_is_passed(guess):
    script = 'gpu = "--cuda" in sys.argv\nif gpu:\n  sys.argv.remove("--cuda")'
    guessed = guess({"setup.py": script + EITHER})
    assert guessed.of_each_target("config-settings") == [None, {"--build-option": "--cuda"}]


@pytest.mark.parametrize(
    ("cmake", "defines"),
    [
        ("if(WITH_CUDA)", {"cmake.define.WITH_CUDA": "ON"}),
        ("probe(WITH_CUDA)\nif(WITH_CUDA)", None),
        (
            'set(ON_A "cpu" CACHE STRING "")\nif(ON_A STREQUAL "cuda")',
            {"cmake.define.ON_A": "cuda"},
        ),
    ],
)
def test_a_cmake_variable_that_is_no_option(guess, cmake, defines):
    guessed = guess(SKBUILD | {"CMakeLists.txt": f"{cmake}\nenable_language(CUDA)\nendif()"})
    assert guessed.of_each_target("config-settings") == [None, defines]


@pytest.mark.parametrize(
    ("line", "has_cpu"),
    [
        ("assert CUDA_HOME", False),
        ("if not torch.cuda.is_available():\n  raise OSError", False),
        ("if not CUDA_HOME:\n  sys.exit('no CUDA')", False),
        ("torch.version.cuda.split('.')", False),
        ("os.path.join(CUDA_HOME, 'include')", False),
        ("if not CUDA_HOME:\n  setup()\n  sys.exit(0)", True),
        ("try:\n  assert CUDA_HOME\nexcept Exception:\n  pass", True),
        ("if CUDA_HOME:\n  os.path.join(CUDA_HOME, 'include')", True),
        ("raise SystemExit(main())", True),
    ],
)
def test_no_cpu_target_for_a_script_that_stops_without_cuda(guess, line, has_cpu):
    guessed = guess({"setup.py": f"gpu = CUDA_HOME{EITHER}{line}"})
    assert ("cpu" in guessed.targets) == has_cpu == ("no cpu target" not in guessed.text)


def test_a_dropped_gpu_leads_to_the_last_torch_whose_cuda_has_it(guess):
    guessed = guess({"setup.py": f'gpu = CUDA_HOME{EITHER}flags = ["-arch=sm_70"]'})
    assert (guessed.keys["torch"], guessed.targets["cu128"]["torch"]) == ("2.13.0", "2.10.0")
    assert "warning" not in guessed.output


def test_gpus_that_cmake_names_once_it_has_found_cuda(guess):
    cmake = """check_language(CUDA)
        if(CMAKE_CUDA_COMPILER)
          enable_language(CUDA)
          set_target_properties(a PROPERTIES CUDA_ARCHITECTURES "75;89")
        endif()"""
    guessed = guess(SKBUILD | {"CMakeLists.txt": cmake})
    assert guessed.of_each_target("archs") == [None, ["7.5", "8.9"]]


def test_a_script_that_runs_nvcc_itself_has_to_be_told_the_gpus(guess):
    guessed = guess({"setup.py": 'run(["nvcc", os.getenv("A_CUDA_ARCH")])', "k.cu": ""})
    assert "setup.py:1 takes its GPUs from A_CUDA_ARCH" in guessed.output


def test_the_cuda_target_has_its_evidence(guess):
    guessed = guess({"setup.py": f"gpu = CUDA_HOME{EITHER}"})
    assert "CUDA target because of setup.py:2" in guessed.text
