"""Keep a build from finding the machine's tools for an accelerator that is not its own.

Scripts take the mere presence of such a tool for an order to use it, so a stub would not do.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from torchwheel.system import environ, storage
from torchwheel.toolchain.cmake import literal, with_toolchain_file

# CMake looks for programs under these whatever the PATH says: see its Platform/UnixPaths.cmake.
_CMAKE_PREFIXES = tuple(map(Path, ("/usr/local", "/usr", "/", "/usr/pkg", "/opt")))


@dataclass(frozen=True)
class Traces:
    """What gives a toolkit away. `homes` are patterns, from the root, of where tools guess it."""

    programs: tuple[str, ...]
    variables: str
    homes: tuple[str, ...]
    yields_to_env: bool = False  # a target whose `env` names the toolkit wants to see it

    def is_asked_for(self, env: Iterable[str]) -> bool:
        return self.yields_to_env and any(re.fullmatch(self.variables, name) for name in env)

    def __or__(self, other: "Traces") -> "Traces":
        """Hidden one by one, each would come back in the other's twin of a folder that has both."""
        variables = f"{self.variables}|{other.variables}"
        return Traces(self.programs + other.programs, variables, self.homes + other.homes)


@dataclass(frozen=True)
class Hidden:
    """`folder` gets a twin of each folder that holds one of the programs, with all the others."""

    traces: Traces
    folder: Path

    def applied_to(self, given: Mapping[str, str]) -> dict[str, str]:
        env = {k: v for k, v in given.items() if not re.fullmatch(self.traces.variables, k)}
        on_path = _folders(env, "PATH")
        places = dict.fromkeys([*on_path, *self._searched_by_cmake(env)])
        twins = {place: self._twin(place) for place in places if self._holds_a_program(place)}
        if not twins:
            return env
        env["PATH"] = environ.search_path(*(twins.get(place, place) for place in on_path))
        homes = list(self._homes())
        settings = {
            # FindCUDAToolkit is content with a version file in a home, too.
            "IGNORE": [*twins, *homes],
            # CMake must still find the other programs, and packages beside the PATH's folders.
            "PROGRAM": [twin for place, twin in twins.items() if place.parent not in homes],
            "PREFIX": [it.parent for it in twins if it in on_path and it.parent not in homes],
        }
        lines = [
            f"list(APPEND CMAKE_SYSTEM_{kind}_PATH {literal(path)})"
            for kind, paths in settings.items()
            for path in paths
        ]
        return with_toolchain_file(env, self.folder / "hide.cmake", lines)

    def _homes(self) -> Iterator[Path]:
        for pattern in self.traces.homes:
            yield from sorted(Path("/").glob(pattern))

    def _searched_by_cmake(self, env: Mapping[str, str]) -> Iterator[Path]:
        yield from _folders(env, "CMAKE_PROGRAM_PATH")
        for prefix in (*_folders(env, "CMAKE_PREFIX_PATH"), *_CMAKE_PREFIXES, *self._homes()):
            yield prefix / "bin"

    def _holds_a_program(self, place: Path) -> bool:
        return any(os.path.lexists(place / name) for name in self.traces.programs)

    def _twin(self, place: Path) -> Path:
        """Its name is the same in every build, since CMake may put it into a command."""
        twin = self.folder / storage.digest(place.resolve())
        if not twin.exists():
            twin.mkdir(parents=True)
            for program in place.iterdir() if os.access(place, os.R_OK) else ():
                if program.name not in self.traces.programs:
                    (twin / program.name).symlink_to(program)
        return twin


def _folders(env: Mapping[str, str], name: str) -> list[Path]:
    return [Path(entry) for entry in env.get(name, "").split(os.pathsep) if entry]
