"""The project that `init` makes in an empty folder: shipped, linted, built and released.

Its cpu build is in test_tutorial.py.
"""

import json
import re
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from support import cuda_on_host
from support.index import Index
from support.projects import REPOSITORY, Project, execute
from torchwheel.errors import UsageError
from torchwheel.init.starter.naming import LONGEST, name_from

BIN = Path(sys.executable).parent
# What the CUDA file asks of a GPU, besides running the kernel.
NO_GPU = """
#include <torch/csrc/inductor/aoti_torch/c/shim.h>
AOTITorchError aoti_torch_create_device_guard(int32_t, DeviceGuardHandle*) { return 0; }
AOTITorchError aoti_torch_delete_device_guard(DeviceGuardHandle) { return 0; }
AOTITorchError aoti_torch_get_current_cuda_stream(int32_t, void**) { return 0; }
const char* cudaGetErrorString(cudaError_t) { return ""; }
"""
TAKEN = """
import sys, torch._inductor.compile_fx
from importlib.metadata import packages_distributions
operators = torch._C._dispatch_get_all_op_names()
print(*{name.split("::")[0] for name in operators}, *packages_distributions())
"""


def empty(folder, env):
    folder.mkdir()
    return Project(folder, env)


def build(project, target):
    """With nox, as the README says. Returns the wheel's record."""
    project.run("-s", f"build-{target}", module="nox")
    records = (json.loads(p.read_text()) for p in project.root.glob(".torchwheel/records/*.whl.*"))
    (record,) = (record for record in records if ("_cpu-" in record["file"]) == (target == "cpu"))
    assert "-0.1.0-py3-none-manylinux_" in record["file"]
    assert {"smoke script", "test-command"} <= set(record["checked"])
    return record


def test_the_template_ships_in_the_sdist_and_in_the_wheel_made_from_that(tmp_path, real_env):
    execute(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, REPOSITORY)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    env = real_env | {"PYTHONPATH": str(tmp_path / "site")}
    origin = "import torchwheel; print(torchwheel.__file__)"
    assert execute(sys.executable, "-c", origin, env=env).startswith(str(tmp_path))

    assert "wrote .clang-format" in empty(tmp_path / "demo", env).run("init").stdout


@pytest.mark.parametrize("name", ["a", "z" * LONGEST])
def test_the_sources_pass_ruff_and_clang_format(tmp_path, real_env, name):
    project = empty(tmp_path / name, real_env)
    project.run("init")
    project.run("check", "--extend-select=E,W,I,B,UP,PT", module="ruff")
    project.run("format", "--check", module="ruff")
    execute(BIN / "clang-format", "--dry-run", "--Werror", *project.root.glob("csrc/*"))


@pytest.mark.real_torch
@pytest.mark.lengthy
def test_it_is_released_without_git_and_under_a_keyword_of_cpp(tmp_path, real_env):
    project = empty(tmp_path / "int", real_env).write({".env": "SECRET=1", "LICENSE": "Mine"})
    project.run("init")
    with Index(tmp_path / "index") as index:
        project.run("release", "cpu", "--check-url", index.environ()["UV_DEFAULT_INDEX"])

    with tarfile.open(project.root / "dist/int_cpu-0.1.0.tar.gz") as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    assert {"LICENSE", "csrc/swiglu_cuda.cu"} <= names
    assert ".env" not in names


@pytest.mark.real_torch
@pytest.mark.lengthy
def test_a_commit_builds_for_cuda_and_the_kernel_runs_on_the_host(tmp_path, real_env):
    project = empty(tmp_path / "demo", real_env)
    project.run("init")
    record = build(project.commit(), "cu130")
    assert record["operators"] == {"demo::swiglu": ["cpu", "cuda", "meta"]}
    assert "torch sees no GPU" in project.logs() or shutil.which("nvidia-smi")
    assert not project.git("status", "--porcelain")

    venv = project.work("smoke-env")
    for name in execute(venv / "bin/python", "-c", TAKEN).split():
        if re.fullmatch(r"[a-z]\w*", name) and name != "demo":
            with pytest.raises(UsageError):
                pytest.fail(f"taken.toml lacks {name_from(name)}")

    put_the_cuda_kernel_behind_cpu_tensors(project, tmp_path)
    execute(venv / "bin/pytest", "-k", "cpu", cwd=project.root, env=project.env)


def put_the_cuda_kernel_behind_cpu_tensors(project, scratch):
    """The simulator cuts the grid to two blocks, so the kernel's loop goes round."""
    source = (project.root / "csrc/swiglu_cuda.cu").read_text().replace(", CUDA, ", ", CPU, ")
    launch = r"simulator::launch<std::function<void()>>([](auto f) { f(); }, \2, [&] { \1(\3); })"
    (scratch / "cuda.cpp").write_text(re.sub(r"(\w+)<<<(.*)>>>\((.*)\)", launch, source) + NO_GPU)
    toolchain, site = project.work("toolchain"), project.work("smoke-env/lib/python*/site-packages")
    (library := site / "demo/_C.so").unlink()
    execute(
        toolchain / "bin/g++",
        *cuda_on_host.FLAGS,
        *("-std=c++20", "-DUSE_CUDA", "-DTORCH_TARGET_VERSION=0x020a000000000000"),
        *("-Icsrc", f"-I{site}/torch/include", f"-I{toolchain}/cuda/include"),
        *("-include", "cuda_runtime.h", "-include", cuda_on_host.HERE / "simulator.h"),
        *("csrc/ops.cpp", scratch / "cuda.cpp", "-shared", "-Wl,-Bsymbolic", "-o", library),
        *(f"-L{site}/torch/lib", "-ltorch_cpu"),
        cwd=project.root,
        env=project.env | {"CCACHE_DISABLE": "1"},
    )
