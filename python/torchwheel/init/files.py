"""The files that a project is given, and how they are created without overwriting any."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from torchwheel import helpers
from torchwheel.errors import UsageError
from torchwheel.plan import Project, package_named
from torchwheel.plan.project import only_package
from torchwheel.system import storage

_HELPERS = Path(helpers.__file__).parent
_SESSIONS = """\
from torchwheel.nox import register_sessions

register_sessions()  # build-cpu, build-cu130, ...: one session a target
"""


@dataclass(frozen=True)
class NewFile:
    """A file to create, and what to tell the user once it is written, or if another is there."""

    path: Path
    content: bytes
    if_written: str = ""
    if_different: str = ""

    def create(self) -> bool:
        """False if something has that name already, even a link that leads nowhere."""
        if os.path.lexists(self.path):
            return False
        storage.write_atomically(self.path, self.content)
        return True

    @property
    def is_in_place(self) -> bool:
        return self.path.is_file() and self.path.read_bytes() == self.content


def noxfile(root: Path) -> NewFile:
    path = root / "noxfile.py"
    registers = path.is_file() and b"torchwheel.nox" in path.read_bytes()
    advice = "" if registers else f"add these lines to it:\n\n{_SESSIONS}"
    return NewFile(path, _SESSIONS.encode(), if_different=advice)


def helper_files(project: Project) -> Iterator[NewFile]:
    """The CMake helper, if CMake builds the project, and the loader."""
    if project.uses_cmake:
        use = "in CMakeLists.txt, after project(): include(cmake/TorchWheel.cmake)"
        yield _helper(project.folder / "cmake", "TorchWheel.cmake", use)
    use = "in __init__.py: from ._loader import load_library"
    yield _helper(_package_of(project), "_loader.py", use)


def _helper(folder: Path, name: str, use: str) -> NewFile:
    advice = "it is not this torchwheel's copy; to replace it, delete it and run this again"
    return NewFile(folder / name, (_HELPERS / name).read_bytes(), use, advice)


def _package_of(project: Project) -> Path:
    named = package_named(project.folder, project.name) if project.name else None
    declared = _wheel_packages(project)
    # Of several packages in a wheel, the one with the distribution's name has the extension.
    is_shipped = named and (not declared or named in declared)
    package = named if is_shipped else next(iter(declared), None) or only_package(project.folder)
    if not package:
        raise UsageError(
            f"cannot tell which package in {project.folder} should get the loader",
            fix=f"run this without --helpers, and copy what you need from {_HELPERS}",
        )
    return project.folder / package


def _wheel_packages(project: Project) -> list[Path]:
    value = project.wheel_packages  # a list of folders, or a table of them by name
    names = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [Path(n) for n in names if isinstance(n, str) and (project.folder / n).is_dir()]
