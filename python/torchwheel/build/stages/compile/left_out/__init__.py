"""Why a build that has ended well left an extension out."""

import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from torchwheel.build.stages.compile.left_out import scripts, settings
from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import diagnoses, explain, known
from torchwheel.findings.first_error import excerpt
from torchwheel.install import Venv
from torchwheel.plan import Cell
from torchwheel.plan.project import PARENTS
from torchwheel.wording import abridged

_COMPILER = ("missing-header", "compile-error")  # diagnoses, whose patterns know such a line
_LINKER = ("missing-library", "defined-twice", "link-error")
_PLACE = re.compile(r"(.+?)(:\d+|\(\d+\))[:\d]* ")
# A script's own remark on it, as in "Warning: could not compile the extension".
_SUBJECT = re.compile(r"(?i)extension|(?<!byte-)compil|native|cython|c\+\+|cuda|kernel")
_GIVING_UP = re.compile(r"(?i)\b(skip|not |fail|without|disabl|fall\w* ?back|unable|pure)")
_SHOWN = 3


@dataclass(frozen=True)
class EndedBuild:
    """A build of the `staged` tree: what it printed, and the environment that it had."""

    cell: Cell
    staged: Path
    venv: Venv
    env: Mapping[str, str]
    output: str

    def note(self) -> str | None:
        """For a wheel that has libraries, but may lack an optional one."""
        if line := next(self._rejected_sources(), None):
            return f"the build went on after a compile had failed: {line}"
        return None

    def error(self, wheel: str, *, has_linked: bool) -> BuildError | None:
        """For a wheel that has none. None if the library has merely not been put into it."""
        problem = f"{wheel} holds no compiled library"
        if line := next(self._rejected_sources(), None):
            return self._swallowed(problem, line)
        if has_linked:
            return None
        if line := next(self._lines_of(_LINKER), None):
            return self._swallowed(problem, line)
        return self._by_a_condition(problem) or self._given_up(problem)

    def _by_a_condition(self, problem: str) -> BuildError | None:
        cell, conditions = self.cell, scripts.conditions(self.staged)
        switches = [*conditions.switches, *settings.switches(self.staged, cell.project)]
        off = {it.title: it for it in switches if it.is_off(self.env, cell.target.config_settings)}
        usable = [it for it in off.values() if cell.accelerator.has_gpu or not it.is_for_a_gpu]
        usable.sort(key=lambda it: not it.is_telling)
        module = next(filter(self._lacks, conditions.imports), None)
        if module and not any(it.is_telling for it in usable):
            problem += f", as the build skips the extension if it cannot import {module}"
            return explain(problem, f"ModuleNotFoundError: No module named '{module}'", fix="")
        words = {"target": cell.target.name, "evidence": self._script_remarks()}
        if usable:
            first, *others = usable
            rest = f" (or on {abridged([it.title for it in others], _SHOWN)})" if others else ""
            words |= {"file": first.file, "switch": first.title + rest, "line": first.line}
            return known("extension-switched-off", problem, **words)
        if not cell.accelerator.has_gpu and (off or conditions.ask_for_a_gpu):
            return known("extension-for-gpus-alone", problem, **words)
        return None

    def _given_up(self, problem: str) -> BuildError | None:
        """The error may be that of a script's trial compile, which it then acts on."""
        if line := next(self._lines_of(_COMPILER), None):
            return self._swallowed(problem, line)
        remarks = self._script_remarks()
        return known("no-library", problem, evidence=remarks) if remarks else None

    def _swallowed(self, problem: str, line: str) -> BuildError:
        lines = self.output.splitlines()
        problem += ", as the build went on after this error"
        return explain(problem, excerpt(lines, lines.index(line)), fix="correct it")

    def _lines_of(self, names: tuple[str, ...]) -> Iterator[str]:
        pattern = "|".join(it for name in names for it in diagnoses()[name].patterns)
        return filter(re.compile(pattern).search, self.output.splitlines())

    def _rejected_sources(self) -> Iterator[str]:
        """A trial compile is meant to fail at times, but its source is gone by now."""
        for line in self._lines_of(_COMPILER):
            if (place := _PLACE.match(line)) and (self.staged / place[1]).is_file():
                yield line

    def _script_remarks(self) -> str:
        lines = (line.strip() for line in self.output.splitlines())
        said = [line for line in lines if _SUBJECT.search(line) and _GIVING_UP.search(line)]
        return "\n".join(said[-_SHOWN:])

    def _lacks(self, module: str) -> bool:
        places = [self.venv.site_packages, *(self.staged / parent for parent in PARENTS)]
        has = any((it / module).is_dir() or any(it.glob(f"{module}.*")) for it in places)
        return not has and module not in {*sys.stdlib_module_names, "distutils"}
