"""Two kinds of project: with stubs on a loopback index, and with a real torch."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.arm import project_for_arm
from support.index import Index
from support.projects import CMAKE, QUICK, REPOSITORY, Project
from support.stubs import stub_toolkit, stub_torch
from torchwheel.indexes.settings import DEFAULT_TORCH_INDEX, IndexSettings
from torchwheel.system import locks, storage
from torchwheel.system.git import Checkout

BUILD_TOOLS = [
    "cmake",
    "ninja",
    "pytest",
    "scikit-build-core",
    "setuptools",
    "setuptools-scm",
    "wheel",
]
# Left in, these would let the machine's own settings decide a test.
NOT_INHERITED = ("PIP_", "UV_", "TORCHWHEEL_", "CUDA", "MAX_JOBS", "CC", "CXX")
for _name in ("FORCE_COLOR", "NO_COLOR", "TTY_COMPATIBLE", "COLUMNS", "GITHUB_ACTIONS"):
    os.environ.pop(_name, None)  # they change what is printed, in this process too


@pytest.fixture(scope="session")
def build_tools():
    """Real wheels for the loopback index, downloaded once for each machine."""

    def download(folder):
        command = [sys.executable, "-m", "pip", "download", "--only-binary=:all:", "--quiet"]
        subprocess.run([*command, "--dest", folder, *BUILD_TOOLS], check=True)

    name = storage.digest(BUILD_TOOLS, sys.version_info[:2])
    return locks.fill_once(storage.cache_folder() / "test-wheels" / name, download)


@pytest.fixture
def index(tmp_path, build_tools):
    """A default index with the build tools, and a PyTorch index with torch 2.13.0+cpu."""
    with Index(tmp_path / "index") as server:
        server.default.mkdir(parents=True)
        for wheel in build_tools.glob("*.whl"):
            (server.default / wheel.name).symlink_to(wheel)
        stub_torch(server.variant("cpu"))
        yield server


@pytest.fixture(scope="session")
def bytecode(tmp_path_factory):
    """The one part of the cache that tests share: each would compile the build tools again."""
    return tmp_path_factory.mktemp("bytecode")


@pytest.fixture
def stub_env(index, tmp_path, bytecode):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/bytecode").symlink_to(bytecode)
    env = {name: value for name, value in os.environ.items() if not name.startswith(NOT_INHERITED)}
    own = {
        "TORCHWHEEL_CACHE_DIR": str(tmp_path / "cache"),
        "UV_CACHE_DIR": str(tmp_path / "uv-cache"),
        "UV_PYTHON_DOWNLOADS": "never",
        "UV_HTTP_RETRIES": "0",
        "NO_PROXY": "127.0.0.1",
        "PIP_CONFIG_FILE": os.devnull,
        "TORCHWHEEL_EMULATOR": "",  # the tests of `old-cpu` unset it
    }
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # or every command compiles its imports again
    return env | own | index.environ()


@pytest.fixture
def project(tmp_path, stub_env):
    """Builds in a second or two. For the tool's logic."""
    return Project(tmp_path / "project", stub_env).write(QUICK)


@pytest.fixture
def cuda_project(project, index, tmp_path):
    """The same for cu130, with a toolkit that only answers questions."""
    stub_torch(index.variant("cu130"), variant="cu130")
    project.env["CUDA_HOME"] = str(stub_toolkit(tmp_path / "cuda"))
    return project.configure(target="cu130").waive("no-device-code")


@pytest.fixture
def cmake_project(tmp_path, stub_env):
    """The same through scikit-build-core, CMake and ninja."""
    return Project(tmp_path / "project", stub_env).write(CMAKE)


@pytest.fixture
def for_arm(tmp_path, stub_env, index):
    """Makes the same for aarch64, given a backend and more keys."""
    return functools.partial(project_for_arm, tmp_path / "mon projet", stub_env, index)


@pytest.fixture(scope="session")
def real_env():
    """The user's caches and mirror. PyTorch's index is named only if nothing else has a torch."""
    wheelhouses = IndexSettings.from_environment().wheelhouses
    has_cpu_torch = any(any(Path(house).glob("torch-2.13.0+cpu-*")) for house in wheelhouses)
    index = os.environ.get("TORCHWHEEL_TORCH_INDEX")
    env = {name: value for name, value in os.environ.items() if not name.startswith("CUDA")}
    return env | {
        "TORCHWHEEL_TORCH_INDEX": index or ("pypi" if has_cpu_torch else DEFAULT_TORCH_INDEX),
        "UV_PYTHON_DOWNLOADS": "never",
        "TORCHWHEEL_EMULATOR": "",
    }


@pytest.fixture
def clone(tmp_path, real_env):
    """The working tree as it is now, committed or not."""
    project = Project(tmp_path / "mon dépôt", real_env)
    for name in Checkout.scan(REPOSITORY, REPOSITORY).files:
        (project.root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPOSITORY / name, project.root / name, follow_symlinks=False)
    return project.commit()
