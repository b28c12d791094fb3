"""A CUDA toolkit put together in the cache: nvcc, and the very libraries that torch brings."""

import importlib.metadata
import re
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from torchwheel import storage
from torchwheel.errors import BuildError
from torchwheel.install.venv import Venv
from torchwheel.job import Job
from torchwheel.toolchain.model import Toolkit

_FIRST_NVCC_ON_PYPI = 13


def install_toolkit(job: Job, build_env: Venv) -> Toolkit:
    cuda = job.cell.torch.variant.cuda
    assert cuda
    if cuda.major < _FIRST_NVCC_ON_PYPI:
        raise BuildError(
            f"the package index has no nvcc for CUDA {cuda}",
            fix=f"set CUDA_HOME to a CUDA {cuda} toolkit",
        )
    libraries = _nvidia_pins(build_env)
    folder = storage.cache_folder() / "toolchains" / f"cuda-{cuda}-{storage.digest(libraries)}"
    home = folder / "nvidia" / f"cu{cuda.major}"

    def fill(_: Path) -> None:
        job.say(f"installing nvcc {cuda} into {folder}")
        install = ["pip", "install", "--python", str(build_env.python), "--target", str(folder)]
        problem = f"the CUDA {cuda} toolkit could not be installed"
        job.uv.check(problem, [*install, _compiler_requirement(cuda)])
        if libraries:
            job.uv.check(problem, [*install, "--no-deps", *libraries])
        _complete(home, folder / "nvidia")

    storage.fill_once(folder, fill, job.stop_if_cancelled)
    return Toolkit.at(home, home / "bin" / "nvcc")


def _compiler_requirement(cuda: Version) -> str:
    # Only this package keeps the parts in step: nvidia-cuda-nvcc alone takes the newest nvvm.
    return f"cuda-toolkit[nvcc,cccl,cudart,crt,nvvm]=={cuda}.*"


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
