"""From a failed command's output to its first real error, the cause and the remedy."""

import contextlib
import itertools
import re
import signal
from pathlib import Path

from torchwheel.errors import BuildError, UsageError
from torchwheel.system import Completed, read_toml, storage

_CONTEXT_LINES = 6


class MachineError(BuildError):
    """The machine or its network failed, and not the project."""


class DiskFullError(MachineError):
    """What was being written may be cut short."""


class ConflictError(BuildError):
    """No set of packages meets the requirements."""


class MissingError(BuildError):
    """A header or library was not found."""


_KINDS = {
    "machine": MachineError,
    "disk-full": DiskFullError,
    "conflict": ConflictError,
    "missing": MissingError,
}
_ANY_ERROR = r"^(E  |FAILED |ERROR\b|error\b|[\w.]+(Error|Exception)\b)|\bfatal\b|what\(\):"


def diagnose(problem: str, done: Completed, *, fix: str = "see the log") -> BuildError:
    """Explain a failed command. `fix` is the remedy if its output shows no better one."""
    cause = f"it exited with status {done.returncode}"
    if done.returncode < 0:
        cause = f"it was ended by signal {-done.returncode} ({signal.strsignal(-done.returncode)})"
    return explain(problem, done.output, cause=cause, fix=fix)


def explain(problem: str, output: str, *, cause: str = "", fix: str) -> BuildError:
    """Explain a failure by what it printed, or else with the given cause and remedy."""
    lines = output.splitlines()
    known = read_toml(Path(__file__).with_name("diagnoses.toml"))["diagnosis"]
    for diagnosis in (*known, {"pattern": _ANY_ERROR, "cause": cause, "fix": fix}):
        for index, line in enumerate(lines):
            if not re.search(diagnosis["pattern"], line):
                continue
            if re.search(diagnosis.get("holding", ""), evidence := _excerpt(lines, index)):
                cause, fix = diagnosis["cause"], diagnosis["fix"]
                error = _KINDS.get(diagnosis.get("kind", ""), BuildError)
                return error(problem, evidence=evidence, cause=cause, fix=fix)
    return BuildError(problem, evidence="\n".join(lines[-_CONTEXT_LINES:]), cause=cause, fix=fix)


def explain_os_error(error: OSError) -> BuildError:
    problem, path = "a file could not be read or written", Path(str(error.filename))
    with contextlib.suppress(UsageError):
        if path.is_relative_to(cache := storage.cache_folder()) or path in cache.parents:
            fix = "set TORCHWHEEL_CACHE_DIR to a folder that you can write to"
            return explain(problem, str(error), cause=f"the cache {cache} cannot be used", fix=fix)
    return explain(problem, str(error), fix="check that path")


def _excerpt(lines: list[str], index: int) -> str:
    """A line, and the indented ones that continue it."""
    following = filter(None, itertools.islice(lines, index + 1, None))
    continued = itertools.takewhile(lambda line: line[0].isspace(), following)
    return "\n".join([lines[index], *itertools.islice(continued, _CONTEXT_LINES)]).strip()
