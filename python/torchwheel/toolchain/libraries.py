"""A target's `libraries`: conda-forge packages, where every kind of build looks for them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from torchwheel.install import Uv
from torchwheel.install.pylock import Lock
from torchwheel.plan import Cell
from torchwheel.system import environ, storage
from torchwheel.toolchain.conda import Packages
from torchwheel.toolchain.cross import system

_LAYOUT = "2"  # raised when an install changes, so that a cached one is made again
_SEARCHED = {
    "CMAKE_PREFIX_PATH": [""],
    "PKG_CONFIG_PATH": ["lib/pkgconfig", "share/pkgconfig"],
    "C_INCLUDE_PATH": ["include"],
    "CPLUS_INCLUDE_PATH": ["include"],
    "LIBRARY_PATH": ["lib"],
}


@dataclass(frozen=True)
class Libraries:
    """A build reaches them through `link`, so that no result depends on where the cache is."""

    link: Path
    packages: tuple[str, ...]

    @classmethod
    def provide(cls, cell: Cell, link: Path, uv: Uv, lock: Lock | None) -> Self | None:
        storage.remove(link)
        if not cell.target.libraries:
            return None
        wanted = packages(cell)
        if lock:
            lock.exactly(wanted.name, wanted.asked)  # unlike the toolchain, these must be in it
        wanted = wanted.held_to(lock)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(system.install_runnable(wanted, cell.platform, uv, _unwrap_pkg_config))
        return cls(link, wanted.installed)

    def applied_to(self, env: dict[str, str]) -> dict[str, str]:
        own = {
            name: environ.search_path(*(self.link / part for part in parts), env.get(name))
            for name, parts in _SEARCHED.items()
        }
        return env | own | {"PATH": environ.search_path(self.link / "bin", env.get("PATH"))}


def _unwrap_pkg_config(prefix: Path) -> None:
    """Conda's script before it fails in a folder with a space, and adds the machine's libraries."""
    script = prefix / "bin" / "pkg-config"
    if script.with_suffix(".bin").exists():
        script.unlink()
        script.symlink_to("pkg-config.bin")


def packages(cell: Cell) -> Packages:
    specs, glibc = sorted(cell.target.libraries), cell.platform.glibc
    # The machine may have none, and its own would offer its libraries. A cross compiler brings one.
    tools = [] if cell.is_cross else ["pkg-config"]
    wanted = Packages(
        "libraries",
        [*specs, *tools],
        _LAYOUT,
        glibc=glibc,
        asked=f"{', '.join(specs)}; glibc={glibc}",
        remedy="they are named in `libraries`",
    )
    return system.made_for(cell.platform, wanted)
