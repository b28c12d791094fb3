"""What goes wrong on import. Each defect stands beside a twin that passes."""

import os
import sys

import pytest

from support.projects import INIT, SOURCE
from support.stubs import make_wheel, script, shared_library, stub_torch, write_files


def test_a_sound_wheel_is_checked_in_order_and_delivered(project):
    project.configure(
        'smoke = "smoke.py"\ntest-requires = ["pytest"]\ntest-command = "pytest {project}/tests"'
    ).write(
        {
            "src/demo/ops/__init__.py": "",
            "src/demo/__main__.py": "raise SystemExit('not for import')",
            "smoke.py": "import demo, importlib.util\n"
            "assert demo.library.answer() == 2130\n"
            "assert not importlib.util.find_spec('pytest')\n"
            "assert not importlib.util.find_spec('wheel')\n",
            "tests/test_it.py": "import demo\ndef test(): assert 'site-packages' in demo.__file__",
        }
    )

    for _ in range(2):  # the second time, the kept venv must lose pytest again
        (build,) = project.run("build", "--json", "--force").json["builds"]

    assert project.dist() == [build["file"]]
    expected = ["import before torch", "1 submodule", "1 library loaded", "smoke script"]
    assert [check for check in build["checked"] if check in expected] == expected
    assert "test-command" in build["checked"]


def test_a_package_that_needs_torch_imported_first_fails(project):
    text = project.replace("src/demo/__init__.py", "import torch\n", "").refusal()

    assert "libc10.so: cannot open shared object file" in text
    assert "`import torch` before loading it" in text


def test_the_checkout_cannot_stand_in_for_the_wheel(project):
    project.configure('test-requires = ["pytest"]\ntest-command = "pytest {project}"').write(
        {
            "demo/__init__.py": "works = True",
            "conftest.py": "",
            "pytest.ini": "[pytest]\npythonpath = .",
            "test_it.py": "import demo\ndef test(): assert demo.works",
        }
    )
    assert "module 'demo' has no attribute 'works'" in project.refusal()

    project.write({"src/demo/__init__.py": INIT + "works = True"}).run("build")


def test_a_dependency_that_only_the_build_has_fails(project):
    project.write({"src/demo/__init__.py": INIT + "import wheel"})
    text = project.refusal()
    assert "No module named 'wheel'" in text
    assert "project.dependencies" in text

    project.replace("pyproject.toml", "dependencies = [", 'dependencies = ["wheel", ').run("build")


def test_a_missing_optional_dependency_is_a_note(project):
    wrapped = "try:\n import triton\nexcept ImportError as e:\n raise RuntimeError('get it') from e"
    project.write({"src/demo/plots.py": "import matplotlib", "src/demo/jit.py": wrapped})

    notes = project.run("build", "--json").json["builds"][0]["notes"]

    assert "demo.plots was not imported: it needs matplotlib" in notes
    assert "demo.jit was not imported: it needs triton" in notes


def test_a_missing_module_of_its_own_is_no_note(project):
    text = project.write({"src/demo/ops.py": "import demo.generated"}).refusal()

    assert "`import demo.ops` fails" in text


@pytest.mark.parametrize(
    "load",
    ["ctypes.CDLL(here + '/_C.so')", "ctypes.CDLL(here + '/lib/_C.so')", "from . import _C"],
    ids=["before torch", "wrong place", "no module"],
)
def test_a_swallowed_load_error_fails(project, load):
    init = f"import ctypes\nhere = __path__[0]\ntry:\n {load}\nexcept Exception:\n pass\n"

    assert "demo hides that" in project.write({"src/demo/__init__.py": init}).refusal()


def test_a_swallowed_import_under_another_name_passes_only_if_the_module_is_empty(project):
    init = "import torch\ntry:\n from . import _C\nexcept ImportError:\n pass\n"
    empty = "void *PyModule_Create2(); void *PyInit__base() { return PyModule_Create2(0, 3); }\n"
    function = "void *PyLong_FromLong(long); void *one() { return PyLong_FromLong(1); }\n"

    project.write({"src/demo/__init__.py": init, "src/demo/_C.c": SOURCE + empty}).run("build")

    text = project.waive("init-name").write({"src/demo/_C.c": SOURCE + empty + function}).refusal()
    assert "demo hides that demo/_C.so fails to load" in text


def test_a_load_that_is_retried_or_optional_passes(project):
    tries = "".join(
        f"try:\n ctypes.CDLL(__path__[0] + '/{name}')\nexcept OSError:\n pass\n"
        for name in ("_C.so", "_C_cuda.so")
    )

    project.write({"src/demo/__init__.py": f"import ctypes\n{tries}{INIT}"}).run("build")


def test_a_device_query_at_import_fails(project):
    text = project.write({"src/demo/ops.py": "import torch\ntorch.cuda.current_device()"}).refusal()

    assert "`import demo.ops` fails" in text
    assert "asks for a GPU unconditionally" in text


def test_a_namespace_package_fails(project):
    project.waive("no-package").write({"src/demo/__init__.py": None})
    assert "see that src/demo has an __init__.py" in project.refusal()


def test_a_library_that_leans_on_another_fails_unless_the_package_sees_to_that(project):
    project.write({"src/demo/extra.c": "int answer(void);\nint twice() { return 2 * answer(); }"})
    text = project.refusal()
    assert "demo/extra.so" in text
    assert "answer" in text

    init = INIT.replace('.so")))', '.so")), ctypes.RTLD_GLOBAL)')
    project.write({"src/demo/__init__.py": init + "ctypes.CDLL(__path__[0] + '/extra.so')"})
    assert "extra.so loads only after what the package loads first" in project.run("build").stdout


def test_a_namespace_that_is_registered_twice_fails(project):
    register = """
        #include <stdio.h>
        #include <stdlib.h>
        __attribute__((constructor)) static void enrol(void) {
          if (getenv("ENROLLED")) { fputs("Only a single TORCH_LIBRARY can be used\\n", stderr); abort(); }
          setenv("ENROLLED", "1", 1);
        }"""  # noqa: E501
    project.write({"src/demo/_C.c": SOURCE + register, "src/demo/copy.c": register}).run("build")

    project.write(
        {"src/demo/also.py": "import ctypes, demo\nctypes.CDLL(demo.__path__[0] + '/copy.so')"}
    )
    text = project.refusal()

    assert "the process ends during `import demo.also`" in text
    assert "registered twice" in text


def test_a_crash_on_exit_fails(project):
    handle = "import os\nclass Handle:\n def __del__(self, abort=os.abort): abort()\n"
    kept = "class Registry:\n handle = Handle()\n"

    text = project.write({"src/demo/__init__.py": INIT + handle + kept}).refusal()

    assert "the process ends during `import demo`" in text


def test_a_failing_smoke_script_or_test_command_keeps_the_wheel_out(project):
    project.write({"smoke.py": "assert 1 + 1 == 3, 'bad sum'"}).configure('smoke = "smoke.py"')
    assert "AssertionError: bad sum" in project.refusal()

    assert "test-command failed" in project.configure('test-command = "false"').refusal()


def link_against(project, tmp_path, soname):
    folder = tmp_path / "system"
    write_files(
        folder, {soname: shared_library("int call(void) { return 1; }", f"-Wl,-soname,{soname}")}
    )
    uses = "int call(void);\nint gpu(void) { return call(); }\n"
    return project.write({"src/demo/gpu.c": f"// {folder / soname}\n{uses}"}), folder


def test_a_cuda_library_that_only_the_builder_has_fails(cuda_project, index, tmp_path):
    project, system = link_against(cuda_project, tmp_path, "libcudart.so.13")
    # A folder that holds the driver stays on the library path, as a system folder would.
    write_files(system, {"libcuda.so.1": shared_library("")})
    text = project.waive("torch-library").refusal(LD_LIBRARY_PATH=system)
    assert f"loads only because this machine has {system}/libcudart.so.13" in text

    runtime = {"nvidia/cu13/lib/libcudart.so.13": (system / "libcudart.so.13").read_bytes()}
    make_wheel(index.default, "nvidia-cuda-runtime", "13.0.96", runtime)
    project.replace("pyproject.toml", "dependencies = [", 'dependencies = ["nvidia-cuda-runtime", ')
    project.replace("src/demo/gpu.c", "// ", "// -Wl,-rpath,$ORIGIN/../nvidia/cu13/lib ")
    project.run("build")


def test_a_library_that_needs_the_driver_is_not_checked(cuda_project, tmp_path):
    project, _ = link_against(cuda_project, tmp_path, "libnvidia-absent.so.1")

    (build,) = project.run("build", "--json").json["builds"]

    assert "demo/gpu.so (it needs the GPU driver)" in build["not_checked"]
    assert "GPU execution (no GPU here)" in build["not_checked"]
    assert "1 library loaded" in build["checked"]


@pytest.mark.lengthy
def test_a_stable_wheel_is_run_on_its_floor(project, index):
    project.configure('stable-abi = "2.10"').write(
        {"src/demo/_C.c": "int answer(void) { return 1; }"}
    )
    (build,) = project.run("build", "--json").json["builds"]
    reason = "torch 2.10.0+cpu is on no index that is configured"
    assert f"the oldest supported torch ({reason})" in build["not_checked"]
    assert "Requires-Dist: torch>=2.10\n" in project.member("METADATA")

    stub_torch(index.variant("cpu"), release="2.10.0")
    (build,) = project.write({"src/demo/a.py": ""}).run("build", "--json").json["builds"]
    assert "the oldest supported torch, 2.10.0+cpu" in build["checked"]

    too_new = "import torch\nassert torch.__version__ > '2.11', 'too old'"
    assert "too old" in project.write({"src/demo/a.py": too_new}).refusal()


def test_a_stable_wheel_that_links_cuda_is_pinned(cuda_project, index, tmp_path):
    project, system = link_against(cuda_project, tmp_path, "libcudart.so.13")
    runtime = {"nvidia/cu13/lib/libcudart.so.13": (system / "libcudart.so.13").read_bytes()}
    make_wheel(index.default, "nvidia-cuda-runtime", "13.0.96", runtime)
    stub_torch(index.variant("cu130"), variant="cu130", requires=["nvidia-cuda-runtime"])
    project.replace("src/demo/gpu.c", "// ", "// -Wl,-rpath,$ORIGIN/../nvidia/cu13/lib ")
    project.write({"src/demo/_C.c": ""})
    project.replace("torchwheel.toml", "[targets", 'stable-abi = "2.10"\n[targets')

    assert (
        "in spite of the stable ABI, because it needs libcudart.so.13"
        in project.run("build").stdout
    )
    assert "Requires-Dist: torch==2.13.0\n" in project.member("METADATA")


def test_a_swallowed_import_of_a_misplaced_library_fails(project):
    init = "import torch\ntry:\n from . import _C\nexcept ImportError:\n pass\n"

    text = project.write(
        {"src/demo/__init__.py": init, "src/demo/_C.c": None, "src/_C.c": SOURCE}
    ).refusal()

    assert "demo hides that it cannot import demo._C" in text


@pytest.mark.parametrize(
    "module",
    [
        "import importlib.metadata\nimportlib.metadata.version('demo-cu130')",
        "try:\n import triton\nexcept ImportError:\n from .fallback import run",
    ],
    ids=["its own name", "a lost fallback"],
)
def test_a_broken_submodule_is_not_taken_for_an_optional_one(project, module):
    assert "`import demo.ops` fails" in project.write({"src/demo/ops.py": module}).refusal()


def test_a_submodule_can_be_skipped_and_is_then_not_checked(project):
    project.write(
        {"src/demo/cuda/__init__.py": "1 / 0", "src/demo/cuda/a.py": "", "src/demo/cudax.py": ""}
    )

    (build,) = project.configure('skip-imports = "demo.cuda"').run("build", "--json").json["builds"]

    assert build["not_checked"][0] == "import demo.cuda (skip-imports)"
    assert "1 submodule" in build["checked"]


def test_tests_that_run_on_the_machines_python_do_not_count(project, tmp_path):
    script(tmp_path / "bin/pytest", f'exec "{sys.executable}" -c pass')

    text = project.configure('test-command = "pytest"').refusal(
        PATH=f"{tmp_path}/bin:{os.environ['PATH']}"
    )

    assert "add the package that provides pytest to `test-requires`" in text


def test_a_wheel_for_another_python_is_refused(project):
    project.configure('config-settings = { tag = "cp399-abi3" }')

    assert "does not install on Python" in project.refusal()


def test_a_floor_that_an_outage_hid_is_tried_again(project, index):
    project.configure('stable-abi = "2.10"').write({"src/demo/_C.c": ""})
    stub_torch(index.default, label=None)
    stub_torch(index.variant("cpu"), release="2.10.0")
    index.broken["/whl/"] = 403
    assert "torch 2.10.0+cpu is on no index that can be reached" in project.run("build").stdout

    index.broken.clear()

    assert "the oldest supported torch, 2.10.0+cpu\n" in project.run("build").stdout


def test_a_cuda_floor_may_be_the_default_indexs_variant(cuda_project, index):
    make_wheel(index.default, "nvidia-cuda-runtime-cu12", "12.8.90")
    stub_torch(index.default, "2.10.0", "cu128", label=None, requires=["nvidia-cuda-runtime-cu12"])
    project = cuda_project.replace("torchwheel.toml", "[targets", 'stable-abi = "2.10"\n[targets')

    for offline in ([], ["--offline", "--force"]):
        output = project.write({"src/demo/_C.c": ""}).run("build", *offline).stdout
        assert "the oldest supported torch, 2.10.0+cu128" in output


def test_the_floor_gets_no_gpu_that_the_cells_own_torch_cannot_use(cuda_project, index):
    stub_torch(index.variant("cu130"), "2.10.0", "cu130")
    tells = (
        "import os, torch\nprint(torch.__version__, os.environ.get('CUDA_VISIBLE_DEVICES') == '')"
    )
    project = cuda_project.configure('stable-abi = "2.10"\nsmoke = "smoke.py"', "cu130")
    project.waive("no-device-code").write({"src/demo/_C.c": "", "smoke.py": tells})

    for gpu, is_hidden in {"": True, "80": False}.items():
        project.run("build", "--force", STUB_GPU=gpu)
        assert f"2.10.0+cu130 {is_hidden}" in project.logs()
