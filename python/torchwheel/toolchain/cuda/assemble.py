"""A CUDA toolkit put together in the cache: nvcc, and the very libraries that torch brings."""

import importlib.metadata
import re
import shutil
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from torchwheel.errors import BuildError
from torchwheel.install import Uv, Venv
from torchwheel.system import locks, storage
from torchwheel.toolchain.conda import Packages, availability, toolchains_folder
from torchwheel.variants import RUNNING_PYTHON, host

_FIRST_NVCC_ON_PYPI = 13
_PROFILE = Path(__file__).with_name("nvcc.profile").read_text(encoding="utf-8")


def requirements(cuda: Version) -> list[str]:
    if cuda.major < _FIRST_NVCC_ON_PYPI:
        return list(_conda_packages(cuda).specs)
    # Only this package keeps the parts in step: nvidia-cuda-nvcc alone takes the newest nvvm.
    return [f"cuda-toolkit[nvcc,cccl,cudart,crt,nvvm]=={cuda}.*"]


def source_of(cuda: Version, uv: Uv) -> str:
    """Raises if there is no such nvcc, without downloading one."""
    if cuda.major < _FIRST_NVCC_ON_PYPI:
        return availability(uv, _conda_packages(cuda))
    if uv.resolve(requirements(cuda), RUNNING_PYTHON) is None:
        raise BuildError(
            f"the package index has no toolkit for CUDA {cuda}",
            cause=f"nothing satisfies {requirements(cuda)[0]}",
            fix='check the name of the target, or set toolchain = "host" and name a CUDA_HOME',
        )
    return "from the default index"


def install(cuda: Version, build_env: Venv) -> Path:
    """Returns the toolkit's home."""
    libraries, uv = _nvidia_pins(build_env), build_env.uv
    key = storage.digest(requirements(cuda), libraries, _PROFILE)
    folder = toolchains_folder() / f"cuda-{cuda}-{key}"
    home = folder / "nvidia" / f"cu{cuda.major}"

    def fill(_: Path) -> None:
        pip = ["pip", "install", "--python", str(build_env.python), "--target", str(folder)]
        problem = f"the CUDA {cuda} toolkit could not be installed"
        if cuda.major < _FIRST_NVCC_ON_PYPI:
            _rearrange(_conda_packages(cuda).install(uv), home)
        else:
            uv.runner.log.say(f"installing nvcc {cuda} {source_of(cuda, uv)} into {folder}")
            uv.check(problem, [*pip, *requirements(cuda)])
        if libraries:
            uv.check(problem, [*pip, "--no-deps", *libraries])
        _complete(home, folder / "nvidia")

    locks.fill_once(folder, fill, uv.runner.stop_if_cancelled)
    return home


def _conda_packages(cuda: Version) -> Packages:
    return Packages.pinned("nvcc", host(), version=cuda)


def _rearrange(prefix: Path, home: Path) -> None:
    """Lay conda's toolkit out as the wheels are, with one folder that build tools call its home."""
    (target,) = (prefix / "targets").iterdir()
    for part in (prefix / "bin", prefix / "nvvm", target / "include", target / "lib"):
        shutil.copytree(part, home / part.name, symlinks=True, copy_function=storage.link_or_copy)
    storage.write_atomically(home / "bin" / "nvcc.profile", _PROFILE)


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
