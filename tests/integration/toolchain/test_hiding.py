"""A cpu build sees no nvcc, however it looks. Where the machine has one, that is hidden too."""

import pytest

from support.managed import managed_project
from support.projects import CMAKE
from support.stubs import script, stub_toolkit, write_files

FROM_PYTHON = """\
    import shutil, torch
    assert not torch.cuda.is_available()
    assert not shutil.which("nvcc") and not shutil.which("nvidia-smi")
    assert subprocess.run("command -v nvcc || nvcc --version", shell=True).returncode == 127
    assert not {"CUDA_HOME", "CUDA_PATH", "CUDACXX", "CUDAToolkit_ROOT"} & set(os.environ)
    subprocess.run("generator", check=True)
    torch = """
FROM_CMAKE = """\
include(CheckLanguage)
check_language(CUDA)
find_package(CUDAToolkit)
find_package(CUDA)
find_program(plain nvcc)
find_program(guessed nvcc PATHS /usr/local/cuda/bin /opt/cuda/bin)
foreach(found CMAKE_CUDA_COMPILER CUDAToolkit_BIN_DIR CUDA_NVCC_EXECUTABLE plain guessed)
  if(${found})
    message(FATAL_ERROR "${found} is ${${found}}")
  endif()
endforeach()
find_program(generator generator REQUIRED)
find_package(Beside REQUIRED)
if(NOT OWN_TOOLCHAIN_FILE)
  message(FATAL_ERROR "the user's toolchain file was not read")
endif()
add_library("""


@pytest.fixture
def machine(tmp_path, stub_env):
    """As on Debian, its nvcc lies among programs that a build needs."""
    home = stub_toolkit(tmp_path / "my usr")
    for name in ("generator", "nvidia-smi"):
        script(home / "bin" / name, "exit 0")
    own = {"lib/cmake/Beside/BesideConfig.cmake": "", "own.cmake": "set(OWN_TOOLCHAIN_FILE ON)"}
    return {
        "PATH": f"{write_files(home, own)}/bin:{stub_env['PATH']}",
        "CMAKE_TOOLCHAIN_FILE": home / "own.cmake",
        "CUDACXX": home / "bin/nvcc",
        **dict.fromkeys(["CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT"], home),
    }


def test_a_script_finds_none_with_the_hosts_toolchain(project, machine):
    project.replace("backend.py", "    torch = ", FROM_PYTHON).run("build", **machine)

    assert project.run("build", "--json", **machine).json["builds"][0]["up_to_date"]


@pytest.mark.lengthy
def test_cmake_finds_none_with_the_managed_one_and_keeps_its_objects(tmp_path, stub_env, machine):
    project = managed_project(tmp_path / "project", stub_env, CMAKE)
    project.replace("CMakeLists.txt", "add_library(", FROM_CMAKE).run("build", **machine)
    assert "Building C object" in project.logs()

    project.write({"src/demo/more.py": ""}).run("build", **machine)
    assert "Building C object" not in project.logs()
