"""A linker in front of the real one, which gcc and clang both find through `COMPILER_PATH`.

Only the linker knows which file stood behind `-lfoo`. A search afterwards could find another.
"""

import json
import os
import shlex
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchwheel.system import environ
from torchwheel.toolchain.compiles import Compiles
from torchwheel.toolchain.wrappers import Wrappers

LINK = Path(__file__).parent / "scripts" / "link.py"

_LINKERS = ("ld", "ld.bfd", "ld.gold", "ld.lld", "ld.mold")
# A gcc can have an `ld` in a folder that it searches earlier, as conda's has. But it prefers a
# `real-ld` anywhere, even to the linker that -fuse-ld names, so that one reads the option itself.
_CHOSEN_BY_GCC = """\
case "$COLLECT_GCC_OPTIONS" in
  *-fuse-ld=*) name=${COLLECT_GCC_OPTIONS##*-fuse-ld=}; name=ld.${name%%\\'*} ;;
  *) name=ld ;;
esac"""


@dataclass(frozen=True)
class Registering:
    """An object that registers operators. `archive` is empty if it was linked directly."""

    archive: str
    name: str
    registrations: Sequence[str]
    is_linked: bool

    @property
    def identity(self) -> tuple[str, ...]:
        return self.name, *self.registrations


@dataclass(frozen=True)
class Link:
    """What went into one shared library. `members` are the names of those taken from archives."""

    path: Path
    libraries: Collection[Path]
    objects: Collection[Path]
    members: Collection[str]
    registering: Sequence[Registering]

    def has(self, compiled: Path) -> bool:
        """A call that compiles and links at once has the library for its output."""
        return compiled == self.path or compiled in self.objects or compiled.name in self.members


@dataclass(frozen=True)
class Links:
    """The records of a build's links. Each build links all anew, and starts without any."""

    work: Path

    @property
    def folder(self) -> Path:
        return Wrappers(self.work).folder / "links"

    def libraries_of(self, output: str) -> list[Path]:
        """The shared libraries that went into a file of that name, then those of all the others."""
        newest_first = sorted(self.folder.glob("*.json"), key=lambda path: -path.stat().st_mtime_ns)
        records = [json.loads(path.read_bytes()) for path in newest_first]
        records.sort(key=lambda record: record["output"] != output)
        files = dict.fromkeys(Path(name) for record in records for name in record["libraries"])
        return list(filter(Path.is_file, files))

    def behind(self, shipped: Collection[str]) -> list[Link]:
        """Those that made the libraries of these names, and so no trial and no test program."""
        records = (json.loads(path.read_bytes()) for path in sorted(self.folder.glob("*.json")))
        every = [
            Link(
                Path(it["path"]).resolve(),
                {Path(name).resolve() for name in it["libraries"]},
                {Path(name).resolve() for name in it["objects"]},
                set(it["members"]),
                [Registering(**each) for each in it["registering"]],
            )
            for it in records
            if it["is_library"]
        ]
        wanted = set(map(_stem, shipped))
        is_renamed = bool(wanted.difference(_stem(link.path.name) for link in every))
        own = [
            it for it in every if _stem(it.path.name) in wanted or (is_renamed and it.path.exists())
        ]
        for link in own:  # and what those need, which is vendored later
            own += [it for it in every if it.path in link.libraries and it not in own]
        return own

    def has_library(self) -> bool:
        """Whether one was linked in the work folder. A script's trials are elsewhere."""
        records = (json.loads(path.read_bytes()) for path in self.folder.glob("*.json"))
        paths = (Path(it["path"]).resolve() for it in records if it["is_library"])
        own = (it for it in paths if it.is_relative_to(self.work.resolve()))
        return any("meson-private" not in it.parts for it in own)

    def unstripped(self) -> list[Path]:
        return sorted(self.folder.glob("*.unstripped"))


def _stem(name: str) -> str:
    return name.partition(".")[0]


def intercept(
    wrappers: Wrappers, compiler: Path, own_path: str, run_path: Path | None, *, keep: bool
) -> dict[str, str]:
    """Returns the variables that lead there. `own_path` is the user's `COMPILER_PATH`."""
    folder = wrappers.folder / "linkers"
    folder.mkdir()
    script = [sys.executable, "-I", "-S", LINK, Links(wrappers.work).folder]
    command = shlex.join(map(str, [*script, "keep" if keep else "", run_path or ""]))
    restore = f"COMPILER_PATH={shlex.quote(own_path)}" if own_path else "unset COMPILER_PATH"
    real = f'"$({shlex.quote(os.fspath(compiler))} -print-prog-name="$name")"'
    choices = {name: f"name={name}" for name in _LINKERS} | {"real-ld": _CHOSEN_BY_GCC}
    for name, choice in choices.items():
        wrappers.write(folder / name, f'{choice}\n{restore}\nexec {command} {real} "$@"')
    # gcc tells its assembler the options that it was given, with any response file read.
    noting = Compiles(wrappers.work).noting("$COLLECT_GCC_OPTIONS")
    caller = f'[ -n "$COLLECT_GCC" ] || COLLECT_GCC={shlex.quote(os.fspath(compiler))}'
    assembler = '"$("$COLLECT_GCC" -print-prog-name=as)"'
    wrappers.write(folder / "as", f'{noting}\n{caller}\n{restore}\nexec {assembler} "$@"')
    return {"COMPILER_PATH": environ.search_path(folder, own_path)}
