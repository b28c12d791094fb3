"""What `init` says before the first compile, and how it takes files that are odd or broken."""

import pytest

SKBUILD = {"pyproject.toml": '[build-system]\nbuild-backend = "scikit_build_core.build"\n'}
OLD_DISPATCH = 'AT_DISPATCH_FLOATING_TYPES(\n  x.type(), "op", f);'
SCRIPT = (
    'import numpy\n\nif os.getenv("FORCE_CUDA") == "1":  # caf\xe9\n'
    "    CUDAExtension()\nelse:\n    CppExtension()\n"
)


@pytest.mark.parametrize(
    ("files", "warning", "mended"),
    [
        (
            {"setup.py": 'CppExtension("a", [os.path.join("csrc", "op.cpp")])'},
            "setup.py:1 needs csrc/op.cpp, which is missing",
            {"csrc/op.cpp": ""},
        ),
        (
            {"setup.py": 'open("README.md"), open("made.py", "w")'},
            "needs README.md",
            {"README.md": ""},
        ),
        (
            {"setup.py": "", "op.cpp": '#include "math.h"\n#include "op.h"'},
            "op.cpp:2 includes op.h",
            {"op.h": ""},
        ),
        (
            {"setup.py": 'dirs = ["ext/cub"]', ".gitmodules": '[submodule "a"]\n\tpath = ext/cub'},
            "ext/cub, which is empty",
            {"ext/cub/cub.h": ""},
        ),
        (
            {**SKBUILD, "CMakeLists.txt": "add_subdirectory(lib)"},
            "adds lib",
            {"lib/CMakeLists.txt": ""},
        ),
        (
            {"setup.py": 'flags = ["-march=native"]', "op.cpp": "auto a = _mm256_add_ps(b, c);"},
            "this machine's processor",
            {"setup.py": 'print("no -march=native")'},
        ),
        (
            {"setup.py": "", "op.cpp": "#include <THC/THC.h>"},
            "THC header",
            {"op.cpp": "#include <THC/THCAtomics.cuh>"},
        ),
        (
            {"setup.py": 'setup(install_requires=["torch>=2.6"])', "op.cpp": OLD_DISPATCH},
            "scalar_type()",
            {"op.cpp": OLD_DISPATCH.replace(".type", ".scalar_type")},
        ),
        (
            {"setup.py": "", "op.cpp": "AT_CHECK(a);"},
            "AT_CHECK",
            {"a.h": "#define AT_CHECK TORCH_CHECK"},
        ),
        (
            {"setup.py": 'flags = ["-std=c++14"]', "op.cpp": "#include <torch/all.h>"},
            "needs C++17",
            {"setup.py": 'flags = ["-std=c++17"]'},
        ),
        ({"setup.py": "setup(use_scm_version=True)"}, "PRETEND_VERSION", {"PKG-INFO": ""}),
        (
            {"setup.py": 'if os.getenv("MODE") == "fast":\n  CUDAExtension()'},
            "CUDA is left out",
            {"setup.py": "CUDAExtension()"},
        ),
    ],
)
def test_what_will_fail_is_said_until_it_is_mended(guess, files, warning, mended):
    assert warning in guess(files).output
    assert "warning" not in guess({"torchwheel.toml": None, **mended}).output


@pytest.mark.parametrize(
    "saved",
    [
        SCRIPT.replace("\n", "\r\n").encode(),
        SCRIPT.encode("utf-8-sig"),
        SCRIPT.replace("\n\n", "\n# coding: latin-1\n", 1).encode("latin-1"),
    ],
)
def test_how_a_script_was_saved_makes_no_difference(guess, saved):
    clean = guess({"setup.py": SCRIPT}).text
    assert guess({"torchwheel.toml": None, "setup.py": saved}).text == clean


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("\nprint 'old'", "setup.py:2 was not read"),
        ("a = 1\0", "was not read"),
        ("a = " + "[" * 5000, "was not read"),
        ("a = " + "b+" * 500 + "b", "nested too deeply"),
        ("#" * 2**18, "larger than 200 KiB"),
    ],
    ids=["syntax", "nul", "brackets", "sum", "huge"],
)
def test_a_script_that_cannot_be_read_is_named(guess, script, reason):
    assert reason in guess({"setup.py": script}).output


def test_only_the_target_whose_sources_need_an_old_torch_gets_one(guess):
    script = 'CppExtension("a", ["a.cpp"])\nif CUDA_HOME:\n  CUDAExtension("b", ["b.cu"])'
    guessed = guess({"setup.py": script, "a.cpp": "", "b.cu": OLD_DISPATCH, "x.cpp": OLD_DISPATCH})
    assert (guessed.keys["torch"], guessed.targets["cu124"]["torch"]) == ("2.13.0", "2.5.1")
    assert "b.cu:1 dispatches on tensor.type()" in guessed.text
    assert "warning" not in guessed.output


def test_what_doubles_on_every_line_or_never_ends_is_given_up(guess):
    doubling = "".join(f"a{n + 1} = a{n} + a{n}\n" for n in range(20))
    script = f'a0 = "xxxxxxxx"\n{doubling}def f(): return f()\nif f(): run("cmake")'
    cmake = "set(A x)\n" + "set(A ${A}${A})\n" * 60 + 'include(CMakeLists.txt)\nendif()\nelse("a'
    assert "warning" not in guess({"setup.py": script, "CMakeLists.txt": cmake}).output


def test_a_projects_text_stays_text(guess):
    odd = 'a"\n[targets.cu999]\x1b\u2028\udcff'
    files = {f"{odd}/tests/test_a.py": "", f"{odd}/op.cpp": "#include <THC/THC.h>", "setup.py": ""}
    guessed = guess(files)
    assert list(guessed.targets) == ["cpu"]
    assert "THC" in guessed.output
    assert all(line.isprintable() for line in (guessed.text + guessed.output).split("\n"))


@pytest.mark.parametrize(
    "script",
    [
        'import nanobind\nExtension("a", [join(nanobind.source_dir(), "nb_combined.cpp")])',
        'Path("made.cpp").write_text("")\nExtension("a", ["made.cpp"])',
        'open("version.txt", "w")\nopen("version.txt")',
        'os.environ["A_ROOT"] = "x"\nos.environ["A_ROOT"]',
        'if "A_ROOT" in os.environ:\n  os.environ["A_ROOT"]',
        'os.environ["HOME"]',
    ],
)
def test_what_the_script_provides_is_not_missing(guess, script):
    assert "warning" not in guess({"setup.py": script}).output


def test_a_variable_without_a_default(guess):
    assert "stops unless A_ROOT is set" in guess({"setup.py": 'os.environ["A_ROOT"]'}).output
