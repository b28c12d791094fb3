"""A toolkit that torchwheel cannot install, and so takes from the machine."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from packaging.version import Version

from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import diagnose
from torchwheel.install import Uv, Venv
from torchwheel.install.pylock import Lock
from torchwheel.plan import Cell
from torchwheel.system import Runner, environ, storage
from torchwheel.toolchain.model import Toolchain, Toolkit, host_program, host_setting

_DISPENSED_WITH = "this machine has no such compiler, and the target waives no-device-code"


@dataclass(frozen=True)
class InstalledToolkit(Toolkit):
    """`version` is None if it does not tell. `found_by` says in words why this one was taken."""

    home_variables: ClassVar[tuple[str, ...]]
    compiler_variable: ClassVar[str] = ""
    programs: ClassVar[tuple[str, ...]]  # the names of its compiler

    home: Path
    program: Path
    version: Version | None
    found_by: str

    @classmethod
    def provide(cls, cell: Cell, build_env: Venv, _lock: Lock | None) -> Toolkit:
        if not (found := cls.find(cell)):
            build_env.uv.runner.log.note(f"it is built without {cls.name}: {_DISPENSED_WITH}")
            return Toolkit()
        found.match_torch(cell, build_env)
        return found

    @classmethod
    def require(cls, cell: Cell) -> None:
        cls.find(cell)

    @classmethod
    def identity(cls, cell: Cell) -> str:
        return str(cls.find(cell) or "")

    @classmethod
    def source(cls, cell: Cell, _uv: Uv) -> str:
        if not (found := cls.find(cell)):
            return f"none is needed: {_DISPENSED_WITH}"
        place = f"{found.version or 'of no known version'} at {found.program}, {found.found_by}"
        return "; ".join([place, *found.doubts(cell)])

    @classmethod
    def find(cls, cell: Cell) -> Self | None:
        """Raises BuildError if the cell needs one, and there is none that suits its torch."""
        found = cls._named(cell) or cls._in(cls.own_homes(cell)) or cls._on_path(cell)
        if not (found := found or cls._in(cls.usual_homes(cell))):
            if "no-device-code" in cell.target.waive:
                return None
            raise BuildError(
                f"this machine has no {cls.name}, which a build for {cell.target.variant} needs",
                cause=f"{cls.home_variables[0]} is not set, and {cls.name} is neither on the PATH "
                f"nor under {cls.usual_homes(cell)[0]}",
                fix=cls.how_to_get(cell),
            )
        found.match(cell)
        return found

    @classmethod
    def how_to_get(cls, cell: Cell) -> str:
        return (
            f"install {cls.product(cell)}; if it lies elsewhere, set {cls.home_variables[0]} in "
            f"the `env` of [targets.{cell.target.name}]"
        )

    @classmethod
    def product(cls, cell: Cell) -> str:
        """What a user has to install."""
        raise NotImplementedError

    @classmethod
    def own_homes(cls, _cell: Cell) -> list[Path]:
        """Where the very release that the cell wants would be, beside any others."""
        return []

    @classmethod
    def usual_homes(cls, cell: Cell) -> list[Path]:
        raise NotImplementedError

    @classmethod
    def version_of(cls, home: Path, program: Path) -> Version | None:
        raise NotImplementedError

    def match(self, cell: Cell) -> None:
        """Refuse one that cannot build the cell, as far as can be told without a compile."""

    def match_torch(self, cell: Cell, build_env: Venv) -> None:
        """The same, for what only the installed torch tells."""

    def doubts(self, _cell: Cell) -> list[str]:
        """What is amiss, and need not stop a build."""
        return []

    def trial(self, cell: Cell) -> tuple[str, str, Sequence[str]]:
        """The name and the text of a file with an empty kernel, and the options to compile it."""
        raise NotImplementedError

    def refused_archs(self, cell: Cell, output: str) -> BuildError | None:
        """If that is why the trial failed."""
        raise NotImplementedError

    def preflight(self, cell: Cell, toolchain: Toolchain, folder: Path, runner: Runner) -> None:
        for doubt in self.doubts(cell):
            runner.log.note(doubt)
        (name, text, options), folder = self.trial(cell), folder / "preflight"
        passed = storage.digest(repr(toolchain), options)
        if storage.read_stamp(folder / "passed") == passed:
            return
        storage.write_atomically(folder / name, text)
        env = toolchain.applied_to(environ.inherited() | cell.variables)
        done = runner.run([self.program, *options, name], env=env, cwd=folder)
        if not done.ok:
            problem = f"{self.program} cannot compile an empty kernel"
            refused = self.refused_archs(cell, done.output)
            raise refused or diagnose(problem, done, fix=self.how_to_get(cell))
        storage.write_atomically(folder / "passed", passed)

    def first_on_path(self, env: dict[str, str]) -> str:
        """The PATH. If it leads here already, a folder such as /usr/bin must not move up."""
        found = shutil.which(self.program.name, path=env.get("PATH", ""))
        is_there = found and self.program.samefile(found)
        return environ.search_path(None if is_there else self.program.parent, env.get("PATH"))

    def __str__(self) -> str:
        return f"{self.name} {self.version or ''}".strip()

    @classmethod
    def _named(cls, cell: Cell) -> Self | None:
        """A target's own `env` outranks the shell, whichever of the variables each one sets."""
        names = sorted(cls.home_variables, key=lambda name: name not in cell.target.env)
        variable = next((name for name in names if host_setting(cell.target, name)), None)
        home = Path(host_setting(cell.target, variable) or "") if variable else None
        if home and (found := cls._in([home], f"named by {variable}")):
            return found
        if cls.compiler_variable and host_setting(cell.target, cls.compiler_variable):
            program = host_program(cell.target, cls.compiler_variable, "")
            return cls._at(
                home or program.resolve().parents[1], program, f"named by {cls.compiler_variable}"
            )
        if home:
            raise BuildError(
                f"{variable} is {home}, which has no bin/{cls.name}",
                fix=f"correct it, or unset it to have {cls.name} looked for",
            )
        return None

    @classmethod
    def _in(cls, homes: Iterable[Path], found_by: str = "its usual place") -> Self | None:
        places = ((home, home / "bin" / name) for home in homes for name in cls.programs)
        return next((cls._at(*it, found_by) for it in places if it[1].is_file()), None)

    @classmethod
    def _on_path(cls, cell: Cell) -> Self | None:
        path = host_setting(cell.target, "PATH")
        found = next(filter(None, (shutil.which(it, path=path) for it in cls.programs)), None)
        return (
            cls._at(Path(found).resolve().parents[1], Path(found), "on the PATH") if found else None
        )

    @classmethod
    def _at(cls, home: Path, program: Path, found_by: str) -> Self:
        home, program = home.absolute(), program.absolute()
        return cls(home, program, cls.version_of(home, program), found_by)
