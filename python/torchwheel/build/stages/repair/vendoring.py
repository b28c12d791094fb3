"""Which file stands behind each library that a wheel needs, and who is to bring it."""

import functools
import importlib.metadata
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchwheel.audit.linking.policy import system_libraries
from torchwheel.build.stages.repair.linkage import Linkage
from torchwheel.errors import BuildError
from torchwheel.plan import Cell
from torchwheel.system import storage
from torchwheel.toolchain.linker import Links
from torchwheel.variants import Provider, facts


@dataclass(frozen=True)
class Needs:
    """By soname: the files to copy into the wheel, and those that a dependency installs."""

    vendored: dict[str, Path] = field(default_factory=dict)
    places: dict[str, PurePosixPath] = field(default_factory=dict)  # from site-packages
    dependencies: dict[str, str] = field(default_factory=dict)


def never_vendored(cell: Cell) -> list[str]:
    return [
        *(pattern for provider in Provider for pattern in provider.patterns),
        *facts.also_brought(cell.accelerator.family),
        *cell.target.no_vendor,
    ]


@dataclass(frozen=True)
class Finder:
    """`requires` are the wheel's. `folders` are searched for what the linker did not see."""

    cell: Cell
    links: Links
    site_packages: Path
    requires: Sequence[str]
    folders: Sequence[Path]

    def needs_of(self, binaries: Sequence[Linkage]) -> Needs:
        needs, queue, patterns = Needs(), deque(binaries), never_vendored(self.cell)
        present = system_libraries().union(*({b.soname, b.path.name} for b in binaries))
        while queue:
            binary = queue.popleft()
            for name in binary.needed:
                if name in present or "/" in name or any(fnmatchcase(name, p) for p in patterns):
                    continue
                if not (found := next(self._candidates(binary, name), None)):
                    continue  # auditwheel looks on the machine, or says that it is missing
                if owner := self._of_dependencies.get(found.path):
                    needs.dependencies[name], needs.places[name] = owner
                elif name not in needs.vendored:
                    needs.vendored[name] = found.path
                    queue.append(found)
                elif binary in binaries:
                    _refuse_two(name, needs.vendored[name], found.path)
        return needs

    def _candidates(self, binary: Linkage, name: str) -> Iterator[Linkage]:
        """First what the linker took. It may not have opened what a library needs in turn."""
        for linked in map(self._read, self.links.libraries_of(binary.path.name)):
            if linked and linked.soname == name:
                yield linked
        here = binary.path.parent
        own = [Path(re.sub(r"^\$\{?ORIGIN\}?", lambda _: str(here), it)) for it in binary.folders]
        for path in (folder / name for folder in (*own, here, *self.folders)):
            if path.is_absolute() and path.is_file() and (found := self._read(path.resolve())):
                yield found

    @functools.cached_property
    def _read(self) -> "functools._lru_cache_wrapper[Linkage | None]":
        return functools.cache(Linkage.read)

    @functools.cached_property
    def _of_dependencies(self) -> dict[Path, tuple[str, PurePosixPath]]:
        """The libraries of all that the wheel requires, at any depth, each with its owner."""
        installed = importlib.metadata.distributions(path=[str(self.site_packages)])
        by_name = {canonicalize_name(each.name): each for each in installed}
        seen: set[tuple[str, str]] = set()  # of a name and an extra
        owners, pending = {}, [(text, "") for text in self.requires]
        while pending:
            text, chosen = pending.pop()
            wanted = Requirement(text)
            name = canonicalize_name(wanted.name)
            if name not in by_name or not self.cell.platform.needs(
                wanted, self.cell.python, chosen
            ):
                continue
            for extra in {"", *wanted.extras} - {extra for other, extra in seen if other == name}:
                seen.add((name, extra))
                pending += [(further, extra) for further in by_name[name].requires or ()]
        for name in by_name.keys() & {name for name, _ in seen}:
            for file in (file for file in by_name[name].files or () if ".so" in file.name):
                owners[(self.site_packages / file).resolve()] = str(name), PurePosixPath(file)
        return owners


def _refuse_two(name: str, one: Path, other: Path) -> None:
    if storage.sha256_of(one) != storage.sha256_of(other):
        raise BuildError(
            f"the wheel's libraries were linked against two different files for {name}",
            evidence=f"{one}\n{other}",
            cause="a process loads only one library of a name",
            fix="have the whole build link one of them",
        )
