"""The first real error in a log, among the lines that only say that something has failed."""

import itertools
import re
from collections.abc import Sequence

_CONTEXT_LINES = 6

_TRACEBACK = "Traceback (most recent call last):"
_FRAME = re.compile(r'  File "(?!<frozen )')
# What a driver prints about a command of its own, whose output has the reason.
_NINJA_STEP, _MAKE_STEP = re.compile(r"FAILED: "), re.compile(r"g?make\S*: \*\*\* \[")
_ECHO = re.compile(
    r"ninja: build stopped|g?make\S*: (\*\*\* (\[|Waiting)|Entering|Leaving)|\[ *\d+(/\d+|%)\] "
    r"|error: command .* failed with exit|\*\*\* CMake \w+ failed"
)
_COMMAND_FAILED = re.compile(r"CalledProcessError|CompileError|LinkError|ExecError|Error compiling")
_PYTEST_FAILURE = re.compile(r"E   ")
_PYTEST_PLACE = re.compile(r"\S+:\d+:( |$)")
# A word such as `error.o` or `-Werror=format:` in a command line is none.
_ERROR = re.compile(
    r"(^|^\S.*: )(fatal |internal compiler )?(error|ERROR|Error|fatal|FATAL)( ?\[\w+\])? *:"
    r"|^(error in .* setup command|ERROR\b|FAILED |[\w.]+(Error|Exception)\b|\w+ +(fatal|error) +:)"
    r"|^g?make\S*: \*\*\* |: \*\*\* .*Stop\.$|what\(\):|^\S*sh: .*: (command )?not found$"
)


def excerpt(lines: Sequence[str], index: int) -> str:
    """A line, and the indented ones that continue it."""
    following = filter(None, itertools.islice(lines, index + 1, None))
    continued = itertools.takewhile(lambda line: line[0].isspace(), following)
    return "\n".join([lines[index], *itertools.islice(continued, _CONTEXT_LINES)]).strip()


def first_error(lines: Sequence[str]) -> str:
    """The last lines, if nothing looks like an error."""
    # What came before a failed step or test did not stop the run, whatever it calls itself.
    for index, line in enumerate(lines):
        if _PYTEST_FAILURE.match(line):
            return _failed_test(lines, index)
        if _NINJA_STEP.match(line):
            own = list(itertools.takewhile(_is_no_echo, lines[index + 2 :]))  # after its command
            return "\n".join([line.strip(), *filter(None, [_among(own) or _last(own)])])
        if _MAKE_STEP.match(line):
            before = itertools.dropwhile(_ECHO.match, reversed(lines[:index]))
            own = list(itertools.takewhile(_is_no_echo, before))[::-1]
            return "\n".join([*filter(None, [_among(own) or _last(own)]), line])
    return _closing_exception(lines) or _among(lines) or _last(lines)


def _closing_exception(lines: Sequence[str]) -> str:
    """The one that ended the run, unless it only tells that a command has failed."""
    starts = [at for at, line in enumerate(lines) if line == _TRACEBACK]
    while len(starts) > 1 and "above exception" in "".join(lines[starts[-1] - 2 : starts[-1]]):
        starts.pop()
    after = lines[starts[-1] + 1 :] if starts else []
    raised = [line for line in after if line[:1].strip()]
    if not raised or any(map(_COMMAND_FAILED.search, raised)) or any(map(_ECHO.match, raised)):
        return ""
    return _exception(after)


def _is_no_echo(line: str) -> bool:
    return not _ECHO.match(line)


def _last(lines: Sequence[str]) -> str:
    return "\n".join([line for line in lines if line.strip()][-_CONTEXT_LINES:])


def _among(lines: Sequence[str]) -> str:
    for index, line in enumerate(lines):
        if line == _TRACEBACK:
            return _exception(lines[index + 1 :])
        if _ERROR.search(line) and _is_no_echo(line):
            return excerpt(lines, index)
    return ""


def _exception(lines: Sequence[str]) -> str:
    """Of the lines after a traceback's first: where it was raised, and what."""
    end = next((at for at, line in enumerate(lines) if line[:1].strip()), None)
    if end is None:
        return _last(lines)
    place = max((at for at in range(end) if _FRAME.match(lines[at])), default=end)
    shown = [line.removeprefix("  ") for line in lines[place : min(place + 2, end)]]
    shown.append(excerpt(lines, end))
    # The first of a chain is the root cause, and the next may be the one that explains it.
    later = [line for line in lines[end + 1 :] if line.strip()]
    for at, (link, start) in enumerate(itertools.pairwise(later[:_CONTEXT_LINES])):
        if start == _TRACEBACK and "above exception" in link:
            return "\n".join([*shown, _exception(later[at + 2 :])])
    return "\n".join(shown)


def _failed_test(lines: Sequence[str], index: int) -> str:
    """The first failure, and its place, which only the long style puts last."""
    said = list(itertools.takewhile(lambda line: line.startswith("E "), lines[index:]))
    end = index + len(said)
    is_long = lines[end : end + 1] == [""]
    near = lines[end : end + 2] if is_long else reversed(lines[max(index - 3, 0) : index])
    place = [line for line in near if _PYTEST_PLACE.match(line)]
    return "\n".join([*said[:_CONTEXT_LINES], *place[:1]])
