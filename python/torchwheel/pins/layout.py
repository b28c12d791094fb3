"""Just enough of each language's layout to tell what belongs with a line."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from torchwheel.pins.document import Document, Kind

_UP_TO_COMMENT = re.compile(r"""(?:"[^"]*"|'[^']*'|[^#]|(?<=[^\s,;)"'\]\[])#)*+""")
_CASE_ARM = re.compile(r"\s*\(?[^\s()=$]+(\s*\|\s*[^\s()]+)*\)")
_REACH = 20  # lines; a longer arm or list item is about more than one pin


@dataclass(frozen=True)
class Layout:
    """A document's lines, by their index."""

    document: Document

    @functools.cached_property
    def code(self) -> list[str]:
        """Each line without its comment and its end. A README is all code: `#` is a heading."""
        lines = [line.rstrip("\r\n") for line in self.document.lines]
        if self.document.kind is Kind.README:
            return lines
        return [_without_comment(line) if "#" in line else line for line in lines]

    @functools.cached_property
    def statements(self) -> list[range]:
        """For each line, the lines that backslashes join it with."""
        joined: list[range] = []
        for row, line in enumerate(self.code):
            if not line.rstrip().endswith("\\") or row == len(self.code) - 1:
                rows = range(len(joined), row + 1)
                joined += [rows] * len(rows)
        return joined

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
        if self.document.kind not in {Kind.SCRIPT, Kind.WORKFLOW}:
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
        if self.document.kind is not Kind.WORKFLOW:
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
