"""Builds that the answers about the GPU do not serve, or that lack CUDA, and the ways out."""

import pytest

from support.advice import append, proves, set_keys
from support.binaries import source_with_gpu_code

COMPILES = f"""\
    import torch
    code = {source_with_gpu_code("sm_80", "sm_90")!r}
    if torch.cuda.is_available() and torch.cuda.get_device_capability(0) == (8, 0):
        code = {source_with_gpu_code("sm_80")!r}
    Path("src/demo/_kernels.c").write_text(code)
    torch = """


@proves("archs-from-one-gpu")
@pytest.mark.parametrize("way", [r"archs = \[.*?\]", r"env = \{.*\}"])
def test_only_the_first_gpu_is_asked(cuda_project, way):
    project = cuda_project.configure('archs = ["8.0", "9.0"]', "cu130")
    fix = yield project.replace("backend.py", "    torch = ", COMPILES)
    set_keys(project, fix.part(way))


@proves("uses-stand-in-gpu")
def test_the_gpu_is_used_once_it_is_there(cuda_project):
    uses = "    import torch\n    assert not torch.cuda.is_available(), 'Found no NVIDIA driver'\n"
    fix = yield cuda_project.replace("backend.py", "    torch = ", f"{uses}    torch = ")
    set_keys(cuda_project, fix.part(r"env = \{.*\}"))


@proves("cpu-build-needs-cuda")
def test_a_script_that_takes_cuda_for_granted(project):
    needs = (
        "    if not (os.getenv('CUDA_HOME') or os.getenv('DEMO_NO_CUDA')):\n"
        "        raise OSError('CUDA_HOME environment variable is not set.')\n"
    )
    fix = yield project.replace("backend.py", "    torch = ", f"{needs}    torch = ")
    fix.part(r"`env` .* of \[targets\.cpu\]")
    project.configure(target_keys='env = { DEMO_NO_CUDA = "1" }')


@proves("cpu-build-needs-cuda")
@pytest.mark.parametrize("line", ["enable_language(CUDA)", "find_package(CUDAToolkit REQUIRED)"])
def test_cmake_that_takes_cuda_for_granted(cmake_project, line):
    fix = yield append(cmake_project, "CMakeLists.txt", f"if(NOT NO_CUDA)\n{line}\nendif()")
    fix.part(r"`config-settings` of \[targets\.cpu\]")
    cmake_project.configure(target_keys="config-settings.cmake.define.NO_CUDA = true")
