"""A CUDA toolkit put together in the cache: nvcc, and the very libraries that torch brings."""

import importlib.metadata
import os
import re
import shutil
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from torchwheel.build.job import Job
from torchwheel.errors import BuildError
from torchwheel.install.uv import Uv
from torchwheel.install.venv import Venv
from torchwheel.plan.config.values import RUNNING_PYTHON
from torchwheel.system import storage
from torchwheel.toolchain.conda import Packages, toolchains_folder
from torchwheel.toolchain.model import Toolkit

_FIRST_NVCC_ON_PYPI = 13
_PROFILE = """\
TOP = $(_HERE_)/..
CICC_PATH = $(TOP)/nvvm/bin
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
PATH += $(CICC_PATH):$(_HERE_):
INCLUDES += "-I$(TOP)/include" $(_SPACE_)
LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib/stubs" "-L$(TOP)/lib"
"""


def conda_packages(cuda: Version) -> Packages | None:
    """None if the package index has this nvcc."""
    return Packages.pinned("nvcc", cuda=cuda) if cuda.major < _FIRST_NVCC_ON_PYPI else None


def requirements(cuda: Version) -> list[str]:
    if packages := conda_packages(cuda):
        return list(packages.specs)
    # Only this package keeps the parts in step: nvidia-cuda-nvcc alone takes the newest nvvm.
    return [f"cuda-toolkit[nvcc,cccl,cudart,crt,nvvm]=={cuda}.*"]


def install_toolkit(job: Job, build_env: Venv) -> Toolkit:
    cuda = job.cell.torch.variant.cuda
    assert cuda
    libraries, packages = _nvidia_pins(build_env), conda_packages(cuda)
    key = storage.digest(requirements(cuda), libraries, _PROFILE)
    folder = toolchains_folder() / f"cuda-{cuda}-{key}"
    home = folder / "nvidia" / f"cu{cuda.major}"

    def fill(_: Path) -> None:
        install = ["pip", "install", "--python", str(build_env.python), "--target", str(folder)]
        problem = f"the CUDA {cuda} toolkit could not be installed"
        if packages:
            _rearrange(packages.install(job), home)
        else:
            check_on_index(cuda, job.uv)
            job.say(f"installing nvcc {cuda} into {folder}")
            job.uv.check(problem, [*install, *requirements(cuda)])
        if libraries:
            job.uv.check(problem, [*install, "--no-deps", *libraries])
        _complete(home, folder / "nvidia")

    storage.fill_once(folder, fill, job.stop_if_cancelled)
    return Toolkit.at(home, home / "bin" / "nvcc")


def check_on_index(cuda: Version, uv: Uv) -> None:
    """Raise if the package index has no such nvcc, without downloading one."""
    if uv.resolve(requirements(cuda), RUNNING_PYTHON) is None:
        raise BuildError(
            f"the package index has no toolkit for CUDA {cuda}",
            cause=f"nothing satisfies {requirements(cuda)[0]}",
            fix='check the name of the target, or set toolchain = "host" and name a CUDA_HOME',
        )


def _rearrange(prefix: Path, home: Path) -> None:
    """Lay conda's toolkit out as the wheels are, with one folder that build tools call its home."""
    (target,) = (prefix / "targets").iterdir()
    for part in (prefix / "bin", prefix / "nvvm", target / "include", target / "lib"):
        shutil.copytree(part, home / part.name, symlinks=True, copy_function=_share)
    storage.write_atomically(home / "bin" / "nvcc.profile", _PROFILE)


def _share(file: str, copy: str) -> None:
    try:
        os.link(file, copy)
    except OSError:  # a file system without hard links
        shutil.copy2(file, copy)


def _nvidia_pins(venv: Venv) -> list[str]:
    """They are in uv's cache already, so installing them again costs no download and no space."""
    installed = importlib.metadata.distributions(path=[str(venv.site_packages)])
    pins = (f"{canonicalize_name(each.name)}=={each.version}" for each in installed)
    return sorted(pin for pin in pins if re.match(r"nvidia-(cu|n[cv])", pin))


def _complete(home: Path, components: Path) -> None:
    """Add what NVIDIA's installer has and its wheels lack: one folder, and names to link by."""
    for kind in ("include", "lib"):
        for path in sorted(components.glob(f"*/{kind}/*")):
            _link(home / kind / path.name, path)
    for library in sorted((home / "lib").glob("lib*.so.*")):
        _link(library.with_name(library.name.partition(".so.")[0] + ".so"), Path(library.name))
    _link(home / "lib64", Path("lib"))


def _link(link: Path, target: Path) -> None:
    if not link.exists():
        link.symlink_to(target)
