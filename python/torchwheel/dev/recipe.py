"""Work out from one run of the backend how to do without it after an edit to a C++ file."""

import hashlib
import json
import os
import posixpath
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from elftools.elf.elffile import ELFFile

from torchwheel.build.stages.compile import ninja_deps
from torchwheel.build.stages.repair.linkage import ORIGIN, Linkage
from torchwheel.dev.journal import Journal, build_folder
from torchwheel.dev.place import C_FAMILY
from torchwheel.dev.replay import Product, Recipe
from torchwheel.install import Venv
from torchwheel.install.uv import with_own_tools
from torchwheel.system import storage
from torchwheel.toolchain.compiles import Compiles
from torchwheel.toolchain.linker import Links

# Neither `strip` nor a change of the RPATH touches these.
_SECTIONS = (".text", ".rodata", ".nv_fatbin")
_OF_THE_SYSTEM = ("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/")


@dataclass(frozen=True)
class _Link:
    path: Path
    libraries: Sequence[str]
    objects: Collection[str]


@dataclass(frozen=True)
class Deduction:
    """`built` are the files in `venv` that are no copies of the checkout's."""

    journal: Journal
    build_env: Venv
    venv: Venv
    built: Sequence[Path]

    def recipe(self, around: Sequence[str]) -> Recipe:
        """It has no steps if something is compiled in a way that cannot be repeated."""
        links = self._links()
        binaries = {it.path: it for it in map(Linkage.read, self.built) if it}
        origins = {path: _origin(path, links) for path in binaries}
        products = [
            Product(str(link.path) if link else "", str(path), run_path)
            for path, link in origins.items()
            for run_path in [self._run_path(binaries[path], binaries, links)]
        ]
        products += self._generated([it for it in self.built if it not in binaries])
        is_whole = all(origins.values()) and self._is_repeatable([*filter(None, origins.values())])
        patchelf = shutil.which("patchelf", path=with_own_tools()["PATH"]) or "patchelf"
        steps = self.journal.steps if is_whole else []
        outcomes = self._outcomes([*filter(None, origins.values())]) if steps else {}
        return Recipe(steps, products, outcomes, patchelf, [*around])

    @property
    def _work(self) -> Path:
        return self.journal.work

    def _links(self) -> list[_Link]:
        records = (json.loads(it.read_bytes()) for it in Links(self._work).folder.glob("*.json"))
        return [
            _Link(Path(os.path.normpath(it["path"])), it["libraries"], set(it["objects"]))
            for it in records
        ]

    def _is_repeatable(self, shipped: Sequence[_Link]) -> bool:
        """Not if `make` or a script has compiled a part, or has altered a library afterwards."""
        steps = self.journal.steps
        folders = [folder.resolve() for folder in map(build_folder, steps) if folder]
        outputs = {Path(step.output).resolve() for step in steps if step.output}

        def is_covered(path: Path) -> bool:
            return path in outputs or any(map(path.is_relative_to, folders))

        objects = (it for it in Compiles(self._work).flags() if it.suffix == ".o" and it.exists())
        if not all(is_covered(it) for it in objects if it.is_relative_to(self._work.resolve())):
            return False
        for link in shipped:
            if not any(is_covered(it.resolve()) for it in (link.path, *map(Path, link.objects))):
                return False
        names = {link.path.name for link in shipped}
        others = (it for it in self.journal.other_commands if not it[0].endswith("strip"))
        return not any(Path(word).name in names for command in others for word in command)

    def _outcomes(self, shipped: Sequence[_Link]) -> dict[str, list[str]]:
        outcomes: dict[str, set[str]] = defaultdict(set)
        staged = (f"{self._work}/tree/", f"{self._work}/sources/")
        logs = (it for name in ("build", "tree") for it in (self._work / name).rglob(".ninja_deps"))
        needs = [pair for log in logs for pair in ninja_deps.read(log).items()]
        for cwd, words in Compiles(self._work).calls():
            if "-c" in words and "-o" in words[:-1]:
                sources = [cwd / word for word in words if C_FAMILY.search(word)]
                needs.append((cwd / words[words.index("-o") + 1], sources))
        for output, inputs in needs:
            if output.exists():
                name = str(output.resolve())
                made = [name, *(str(link.path) for link in shipped if name in link.objects)]
                for file in map(os.path.normpath, inputs):
                    if file.startswith(staged):
                        outcomes[file].update(made)
        return {file: sorted(made) for file, made in outcomes.items()}

    def _generated(self, files: Sequence[Path]) -> Iterator[Product]:
        """Those that the build tool writes, and may write again."""
        by_name = defaultdict(list)
        for file in files:
            by_name[file.name].append(file)
        for folder in {*filter(None, map(build_folder, self.journal.steps))}:
            for made in (it for it in folder.rglob("*") if it.name in by_name and it.is_file()):
                alike = [it for it in by_name[made.name] if it.read_bytes() == made.read_bytes()]
                if len(alike) == 1:
                    yield Product(str(made), str(alike[0]))

    def _run_path(self, binary: Linkage, binaries: Collection[Path], links: Sequence[_Link]) -> str:
        """Nothing is vendored, so it leads to the siblings and to wherever a library was linked."""
        if not binary.needed:
            return ""
        folders = [it for it in binary.folders if ORIGIN.match(it)]
        siblings = (it.parent for it in binaries if it.name in binary.needed)
        folders += [f"$ORIGIN/{posixpath.relpath(it, binary.path.parent)}" for it in siblings]
        made = {str(link.path.resolve()) for link in links}
        linked = (name for link in links for name in link.libraries if name not in made)
        moved = {str(self.build_env.site_packages.resolve()): str(self.venv.site_packages)}
        folders += [_moved(str(Path(it).parent), moved) for it in linked if self._is_run_time(it)]
        return ":".join(dict.fromkeys(folders))

    def _is_run_time(self, library: str) -> bool:
        """The compiler's own libraries and the driver's stub are there only to link against."""
        path, gcc = Path(library), (self._work / "toolchain" / "gcc").resolve()
        is_stub = "stubs" in path.parts or path.name.startswith("libcuda.so")
        return not (is_stub or path.is_relative_to(gcc) or library.startswith(_OF_THE_SYSTEM))


def _moved(folder: str, places: Mapping[str, str]) -> str:
    """One process must not load a library from both venvs."""
    for old, new in places.items():
        if folder.startswith(old) and Path(other := new + folder.removeprefix(old)).is_dir():
            return other
    return folder


def _origin(binary: Path, links: Sequence[_Link]) -> _Link | None:
    """The link that made it, under whichever name."""
    wanted = _code(binary)
    present = (link for link in links if link.path.is_file())
    likeliest = sorted(present, key=lambda it: _unlikeness(it.path, binary))
    return next((link for link in likeliest if _code(link.path) == wanted), None)


def _unlikeness(one: Path, other: Path) -> list[bool]:
    return [a != b for a, b in zip(reversed(one.parts), reversed(other.parts), strict=False)]


def _code(binary: Path) -> str:
    with binary.open("rb") as file:
        sections = filter(None, map(ELFFile(file).get_section_by_name, _SECTIONS))
        return storage.digest([hashlib.sha256(it.data()).hexdigest() for it in sections])
