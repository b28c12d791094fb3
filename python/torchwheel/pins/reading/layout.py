"""Just enough of each language's layout to tell what belongs with a line."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from torchwheel.pins.reading.document import Document, FileKind

_UP_TO_COMMENT = re.compile(r"""(?:"[^"]*"|'[^']*'|[^#]|(?<=[^\s,;)"'\]\[])#)*+""")
_CASE_ARM = re.compile(r"\s*\(?[^\s()=$]+(\s*\|\s*[^\s()]+)*\)")
# Pasted from a web page. The last is Latin-1's non-breaking space, which is not decoded.
_ODD_SPACE = re.compile("[\u00a0\u2000-\u200b\u202f\u3000\udca0]")
_BETWEEN_COMMANDS = re.compile(r"&&|\|\||;")
_STAGE = re.compile(r"FROM\s(?:.*\sAS\s+(\S+))?", re.IGNORECASE)
_OTHER_RUNNER = re.compile(r"""\s+runs-on:\s*["']?(macos|windows)""")
_OPENS_A_LIST = re.compile(
    r"""(?:^|(?<=[\s"'(]))([\w-]++)["'\]]*+\s*+[=:](?!=)\s*(?:\[|$|(?<= )\w)"""
)
_LONGEST_LIST = 100  # lines
_REACH = 20  # lines; a longer arm or list item is about more than one pin
_WIDTH = 300  # characters; likewise for a command


@dataclass(frozen=True)
class Layout:
    """A document's lines, by their index."""

    document: Document

    @functools.cached_property
    def code(self) -> list[str]:
        """Each line without its comment and its end. A README is all code: `#` is a heading."""
        lines = [_ODD_SPACE.sub(" ", line.rstrip("\r\n")) for line in self.document.lines]
        if self.document.kind is FileKind.README:
            return lines
        return [_without_comment(line) if "#" in line else line for line in lines]

    @functools.cached_property
    def statements(self) -> list[range]:
        """For each line, the lines that backslashes join it with."""
        joined: list[range] = []
        for row, line in enumerate(self.code):
            # Docker reads on past a comment in the middle of an instruction.
            is_aside = row > len(joined) and not line.strip() and "#" in self.document.lines[row]
            if not (line.rstrip().endswith("\\") or is_aside) or row == len(self.code) - 1:
                rows = range(len(joined), row + 1)
                joined += [rows] * len(rows)
        return joined

    @functools.cached_property
    def sections(self) -> list[str]:
        """For each line, the name of its workflow's job or its Dockerfile's stage, if any."""
        names, name, in_jobs, job_depth = [], "", False, 0
        runners: dict[str, str] = {}
        for line in self.code:
            if self.document.kind is FileKind.SCRIPT and (stage := _STAGE.match(line)):
                name = stage[1] or ""
            elif self.document.kind is FileKind.WORKFLOW and line.strip():
                if not (depth := _depth(line, " ")):
                    name, in_jobs, job_depth = "", line.startswith("jobs:"), 0
                elif in_jobs and job_depth in {0, depth}:
                    name, job_depth = line.partition(":")[0], depth
            names.append(name)
            if runner := _OTHER_RUNNER.match(line):
                runners[name] = f"{name} {runner[1]}"
        return [runners.get(name, name) for name in names]

    def list_around(self, row: int) -> tuple[int, str]:
        """In a setup.py or setup.cfg, the line and the name of the list that a line is in."""
        if self.document.path.name.lower() in {"setup.py", "setup.cfg"}:
            for first in range(row, max(row - _LONGEST_LIST, -1), -1):
                if names := _OPENS_A_LIST.findall(self.code[first][:_WIDTH]):
                    return first, names[0] if len(names) == 1 else ""
        return 0, ""

    def command(self, offset: int) -> str:
        """The part of a statement, between `&&`, `||` or `;`, that holds an offset."""
        row = self.document.row_at(offset)
        rows, column = self.statements[row], offset - self.document.line_starts[row]
        above = self.code[max(rows.start, row - _REACH) : row]
        below = self.code[row + 1 : min(rows.stop, row + _REACH)]
        before = "\n".join([*above, self.code[row][max(0, column - _WIDTH) : column]])
        after = "\n".join([self.code[row][column : column + _WIDTH], *below])
        return _BETWEEN_COMMANDS.split(before)[-1] + _BETWEEN_COMMANDS.split(after)[0]

    def bracketed(self, row: int) -> range:
        """The lines after this one, up to that which closes the bracket that it left open."""
        closing = (n for n in self._after(row + 1) if re.search(r"[])]", self.code[n]))
        return range(row + 1, next(closing, row) + 1)

    def joined(self, rows: range) -> str:
        return "\n".join(self.code[rows.start : rows.stop])

    def below(self, row: int) -> Iterator[int]:
        """The lines that YAML puts under the key on this one."""
        depth = _depth(self.code[row], " -")
        for later in range(row + 1, len(self.code)):
            if line := self.code[later].strip():
                indent = _depth(self.code[later], " ")
                if indent < depth or (indent == depth and not line.startswith("- ")):
                    return
                yield later

    def block(self, row: int) -> range:
        """The `case` arm or the YAML list item that a line is in, or else no lines."""
        if self.document.kind not in {FileKind.SCRIPT, FileKind.WORKFLOW}:
            return range(0)
        return self._arm(row) or self._item(row)

    def _arm(self, row: int) -> range:
        for first in range(row, max(row - _REACH, -1), -1):
            if first < row and ";;" in self.code[first]:
                break
            if _CASE_ARM.match(self.code[first]):
                ends = (
                    n for n in self._after(row) if ";;" in self.code[n] or "esac" in self.code[n]
                )
                last = next(ends, None)
                return range(0) if last is None else range(first, last + 1)
        return range(0)

    def _item(self, row: int) -> range:
        depth = _depth(self.code[row], " -")
        if self.document.kind is not FileKind.WORKFLOW:
            return range(0)
        for first in range(row, max(row - _REACH, -1), -1):
            line = self.code[first]
            if line.strip() and _depth(line, " ") < depth:
                if not line.lstrip().startswith("- ") or _depth(line, " -") != depth:
                    break
                ends = (
                    n
                    for n in self._after(row + 1)
                    if self.code[n].strip() and _depth(self.code[n], " ") < depth
                )
                return range(first, next(ends, self._after(row).stop))
        return range(0)

    def _after(self, row: int) -> range:
        return range(row, min(row + _REACH, len(self.code)))


def _without_comment(line: str) -> str:
    code = _UP_TO_COMMENT.match(line)
    return code[0] if code else line


def _depth(line: str, indentation: str) -> int:
    return len(line) - len(line.lstrip(indentation))
