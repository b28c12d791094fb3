"""A CUDA toolkit put together in the cache: nvcc, and the very libraries that torch brings."""

import importlib.metadata
import re
import shutil
import sys
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from torchwheel.errors import BuildError
from torchwheel.install import Uv, Venv
from torchwheel.install.pylock import Lock, Pinned, with_hashes
from torchwheel.install.uv import resolving_for
from torchwheel.system import locks, storage
from torchwheel.toolchain.conda import NoSuchPackageError, Packages, availability, toolchains_folder
from torchwheel.variants import RUNNING_PYTHON, Platform, host

_FIRST_NVCC_ON_PYPI = 13
_LAYOUT = 2  # raised when `_complete` changes, so that a cached toolkit is made again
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
        raise _no_toolkit(cuda)
    return "from the default index"


def pin(cuda: Version, platform: Platform, uv: Uv) -> dict[str, Pinned]:
    stub = _stub_packages(cuda, platform)
    if cuda.major < _FIRST_NVCC_ON_PYPI:
        return {each.name: each.pin(uv) for each in (_conda_packages(cuda), stub)}
    if (packages := uv.lock(requirements(cuda), RUNNING_PYTHON)) is None:
        raise _no_toolkit(cuda)
    pins = {"nvcc": Pinned(str(cuda), tuple(map(with_hashes, packages)))}
    try:
        return pins | {stub.name: stub.pin(uv)}
    except NoSuchPackageError:  # a build goes on without it
        return pins


def install(cuda: Version, build_env: Venv, lock: Lock | None) -> Path:
    """Returns the toolkit's home."""
    libraries, uv = _nvidia_pins(build_env), build_env.uv
    locked = lock.others.get("nvcc") if lock else None
    platform = build_env.platform
    stub, other = driver_stub(cuda, platform, uv, lock), resolving_for(platform)
    key = storage.digest(requirements(cuda), locked, libraries, stub, _PROFILE, _LAYOUT, *other)
    folder = toolchains_folder() / f"cuda-{cuda}-{key}"
    home = folder / "nvidia" / f"cu{cuda.major}"

    def fill(_: Path) -> None:
        pip = ["pip", "install", "--python", sys.executable, "--target", str(folder)]
        problem = f"the CUDA {cuda} toolkit could not be installed"
        if cuda.major < _FIRST_NVCC_ON_PYPI:
            _rearrange(_conda_packages(cuda).held_to(lock).install(uv), home)
        elif lock and locked:
            storage.write_atomically(
                folder / "pins.txt", "\n".join(lock.exactly("nvcc", str(cuda)))
            )
            pins = ["--directory", str(folder), "--require-hashes", "--no-deps", "-r", "pins.txt"]
            uv.check(problem, [*pip, *pins])
        else:
            uv.runner.log.say(f"installing nvcc {cuda} {source_of(cuda, uv)} into {folder}")
            uv.check(problem, [*pip, *requirements(cuda)])
        if libraries:  # in a cross build, the runtime among them replaces the one that nvcc brought
            uv.check(problem, [*pip, *other, "--no-deps", *libraries])
        _complete(home, folder / "nvidia")
        if stub:
            (home / "lib" / "stubs").mkdir(exist_ok=True)
            _link(home / "lib" / "stubs" / stub.name, stub)

    locks.fill_once(folder, fill, uv.runner.stop_if_cancelled)
    return home


def driver_stub(cuda: Version, platform: Platform, uv: Uv, lock: Lock | None) -> Path | None:
    """Most builds do without it, so they go on if it cannot be had."""
    packages = _stub_packages(cuda, platform).held_to(lock)
    try:
        return next(packages.install(uv).glob("targets/*/lib/stubs/libcuda.so"))
    except BuildError as error:
        uv.runner.log.say(f"{error.problem}, so nothing can link the driver: {error.cause}")
        return None


def _no_toolkit(cuda: Version) -> BuildError:
    return BuildError(
        f"the package index has no toolkit for CUDA {cuda}",
        cause=f"nothing satisfies {requirements(cuda)[0]}",
        fix='check the name of the target, or set toolchain = "host" and name a CUDA_HOME',
    )


def _stub_packages(cuda: Version, platform: Platform) -> Packages:
    limits = {"major": cuda.major, "next_minor": f"{cuda.major}.{cuda.minor + 1}"}
    return Packages.pinned("driver-stub", platform, "", **limits)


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
    _link(home / "nvvm" / "lib64", Path("../lib"))  # for `nvlink -dlto`, which torch's dlink runs


def _link(link: Path, target: Path) -> None:
    if not link.exists():
        link.symlink_to(target)
