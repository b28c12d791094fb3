"""What is refused before anything compiles."""

import pytest

from support.stubs import script, stub_toolkit


def refused_early(project, **env):
    text = project.refusal(**env)
    assert "=== compile" not in project.logs()
    return text


def test_a_matching_toolkit_passes_and_is_handed_to_the_build(cuda_project):
    cuda_project.configure(target="cu130", target_keys='archs = ["Ampere", "12.0+PTX"]')
    cuda_project.waive("no-device-code")
    shows = ["TORCHWHEEL_TARGET", "TORCHWHEEL_TORCH_VERSION", "MAX_JOBS"]
    shows += ["TORCH_CUDA_ARCH_LIST", "CUDAARCHS", "CUDA_HOME"]
    line = f"    print('given', *map(os.getenv, {shows}))\n    torch = "
    cuda_project.replace("backend.py", "    torch = ", line)

    cuda_project.run("build", "--jobs", "3", TORCH_CUDA_ARCH_LIST="5.0")

    home = cuda_project.env["CUDA_HOME"]
    assert (
        f"given cu130 2.13.0 3 8.0;8.6;12.0+PTX 80-real;86-real;120 {home}" in cuda_project.logs()
    )


def test_another_cuda_major_is_refused_and_another_minor_noted(cuda_project, tmp_path):
    text = refused_early(cuda_project, CUDA_HOME=stub_toolkit(tmp_path / "12", "12.8"))
    assert "is CUDA 12.8.88, but torch 2.13.0+cu130 has CUDA 13.0" in text
    assert "unset CUDA_HOME" in text

    result = cuda_project.run("build", CUDA_HOME=stub_toolkit(tmp_path / "13", "13.2"))
    assert "nvcc is CUDA 13.2.88, but torch has 13.0" in result.stdout


def test_a_gcc_that_is_too_new_is_refused(cuda_project, tmp_path):
    compiler = script(tmp_path / "g++", 'echo "g++ (Vendor 1.2.3-4) 99.1.0"')

    text = refused_early(cuda_project, CXX=compiler)

    assert "gcc 99.1.0, which is too new for nvcc 13.0.88" in text
    assert "gcc 98 or older" in text


def test_an_arch_that_the_toolkit_lacks_is_refused(cuda_project):
    cuda_project.configure(target="cu130", target_keys='archs = ["7.0", "9.0"]')

    assert "cannot compile for arch 7.0\n" in refused_early(cuda_project)


def test_a_toolkit_without_its_runtime_is_refused(cuda_project, tmp_path):
    (tmp_path / "cuda/lib64/libcudart.so").unlink()

    assert "has no libcudart.so" in refused_early(cuda_project)


def test_an_nvvm_that_is_newer_than_ptxas_is_refused(cuda_project, tmp_path):
    fails = "echo \"ptxas fatal : Unsupported .version 9.5; current version is '9.0'\"; exit 255"

    text = refused_early(cuda_project, CUDA_HOME=stub_toolkit(tmp_path / "odd", compiles=fails))

    assert "Unsupported .version 9.5" in text
    assert "do not match each other" in text


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"CXX": "no-such-g++"}, "no compiler named 'no-such-g++'"),
        ({"CUDA_HOME": "/"}, "no bin/nvcc"),
    ],
)
def test_a_missing_compiler_is_named(cuda_project, env, message):
    assert message in refused_early(cuda_project, **env)
