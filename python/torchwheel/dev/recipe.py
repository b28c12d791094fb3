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
    venv: Venv
    built: Sequence[Path]

    def recipe(self, around: Sequence[str]) -> Recipe:
        """It has no steps if something is compiled in a way that cannot be repeated."""
        links = self._links()
        binaries = {it.path: it for it in map(Linkage.read, self.built) if it}
        origins = {path: _origin(path, links) for path in binaries}
        folders = self._library_folders(links)
        products = [
            Product(str(it.path) if it else "", str(path), _run_path(path, binaries, folders))
            for path, it in origins.items()
        ]
        products += self._generated([it for it in self.built if it not in binaries])
        patchelf = shutil.which("patchelf", path=with_own_tools()["PATH"]) or "patchelf"
        if obstacle := next(self._obstacles(origins), None):
            self.venv.uv.runner.log.say(f"{obstacle}, so an edit to C++ will run the backend")
            return Recipe([], products, {}, patchelf, [])
        outcomes = self._outcomes([*filter(None, origins.values())])
        return Recipe(self.journal.steps, products, outcomes, patchelf, [*around])

    @property
    def _work(self) -> Path:
        return self.journal.work

    def _links(self) -> list[_Link]:
        records = (json.loads(it.read_bytes()) for it in Links(self._work).folder.glob("*.json"))
        return [
            _Link(Path(os.path.normpath(it["path"])), it["libraries"], set(it["objects"]))
            for it in records
        ]

    def _obstacles(self, origins: Mapping[Path, _Link | None]) -> Iterator[str]:
        steps = self.journal.steps
        folders = [folder.resolve() for folder in map(build_folder, steps) if folder]
        outputs = {Path(step.output).resolve() for step in steps if step.output}

        def is_covered(path: Path) -> bool:
            return path in outputs or any(map(path.is_relative_to, folders))

        unseen = "is made by a command that cannot be repeated alone"
        places = [(self._work / name).resolve() for name in ("build", "tree", "sources")]
        for file in Compiles(self._work).flags():
            is_kept = (
                file.suffix == ".o" and file.exists() and any(map(file.is_relative_to, places))
            )
            if is_kept and not is_covered(file):
                yield f"{file.name} {unseen}"
        for binary, link in origins.items():
            made = [link.path, *map(Path, link.objects)] if link else []
            if not any(is_covered(it.resolve()) for it in made):
                yield f"{binary.name} {unseen}"
        names = {link.path.name for link in origins.values() if link}
        for program, *words in self.journal.other_commands:
            named = names.intersection(Path(word).name for word in words)
            if named and not program.endswith(("strip", "ldd", "nm", "readelf", "objdump")):
                yield f"{Path(program).name} may alter {min(named)} after its link"

    def _outcomes(self, shipped: Sequence[_Link]) -> dict[str, list[str]]:
        outcomes: dict[str, set[str]] = defaultdict(set)
        for output, inputs in compiled_from(self._work):
            name = str(output.resolve())
            made = [name, *(str(link.path) for link in shipped if name in link.objects)]
            for file in inputs:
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

    def _library_folders(self, links: Sequence[_Link]) -> list[str]:
        """Wherever a library was linked from. Of torch's and CUDA's, the venv has its own."""
        made = {str(link.path.resolve()) for link in links}
        linked = [Path(name) for link in links for name in link.libraries if name not in made]
        gcc, site = (self._work / "toolchain" / "gcc").resolve(), self.venv.site_packages
        own = {it.name: it for depth in (1, 2, 3) for it in site.glob("*/" * depth + "lib*.so*")}
        folders = []
        for path in linked:
            is_stub = "stubs" in path.parts or path.name.startswith("libcuda.so")
            if is_stub or path.is_relative_to(gcc) or str(path).startswith(_OF_THE_SYSTEM):
                continue
            is_twice = not {"site-packages", "nvidia"}.isdisjoint(path.parts)
            folders.append(str((own.get(path.name, path) if is_twice else path).parent))
        return sorted(set(folders), key=lambda it: (not it.startswith(str(site)), it))


def compiled_from(work: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each object that is there, with the staged and generated files that it is known to need."""
    own = tuple(f"{work}/{name}/" for name in ("tree", "sources", "build"))
    logs = (it for name in ("build", "tree") for it in (work / name).rglob(".ninja_deps"))
    needs = [pair for log in logs for pair in ninja_deps.read(log).items()]
    for cwd, words in Compiles(work).calls():
        if "-c" in words and "-o" in words[:-1]:
            sources = [cwd / word for word in words if C_FAMILY.search(word)]
            needs.append((cwd / words[words.index("-o") + 1], sources))
    for output, inputs in needs:
        if output.exists():
            yield output, [it for it in map(os.path.normpath, inputs) if it.startswith(own)]


def _run_path(path: Path, binaries: Mapping[Path, Linkage], elsewhere: Sequence[str]) -> str:
    """Nothing is vendored, so it has to lead to all that the library needs."""
    binary = binaries[path]
    folders = [it for it in binary.folders if ORIGIN.match(it)]
    siblings = (it.parent for it in binaries if it.name in binary.needed)
    folders += [f"$ORIGIN/{posixpath.relpath(it, path.parent)}" for it in siblings]
    return ":".join(dict.fromkeys([*folders, *elsewhere])) if binary.needed else ""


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
