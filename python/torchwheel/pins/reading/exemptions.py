"""The lines and files that `check` and `bump` are told to leave alone."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from torchwheel.pins.reading.layout import Layout

_COMMENT = r"(?:#|<!--|^\s*\.\.)\s*torchwheel:\s*ignore"
_LINE = re.compile(rf"{_COMMENT}(?![\w-])")
_ALONE = re.compile(rf"\s*{_LINE.pattern}")
# On a line of its own, so that a README can quote it in a sentence.
_FILE = re.compile(rf"\s*{_COMMENT}-file\b")


@dataclass(frozen=True)
class Exemptions:
    """Each pattern is a path's glob, or `GLOB:TEXT` for only the lines that hold TEXT."""

    patterns: Sequence[str] = ()

    def covers_path(self, name: str) -> bool:
        return any(":" not in pattern and _matches(name, pattern) for pattern in self.patterns)

    def covers_file(self, layout: Layout) -> bool:
        document = layout.document
        marked = "ignore-file" in document.text and any(map(_FILE.match, document.lines))
        return marked or self.covers_path(document.name)

    def rows(self, layout: Layout) -> set[int]:
        """The exempt lines. A comment covers its own statement, or the next if it stands alone."""
        name, lines = layout.document.name, layout.document.lines
        parts = (pattern.partition(":") for pattern in self.patterns)
        texts = [text for glob, colon, text in parts if colon and _matches(name, glob)]
        exempt: set[int] = set()
        for row, line in enumerate(lines):
            if any(text in line for text in texts):
                exempt.add(row)
            if "torchwheel:" in line and _LINE.search(line):
                if _ALONE.match(line) and row + 1 < len(lines):
                    exempt.update(range(row + 1, layout.statements[row + 1].stop))
                else:
                    exempt.update(layout.statements[row])
        return exempt


def _matches(name: str, glob: str) -> bool:
    """`*` also matches `/`, and a folder stands for all that is in it."""
    glob = glob.removeprefix("./").strip("/")
    globs = {glob, glob.removeprefix("**/"), glob.replace("/**/", "/")}
    return any(fnmatchcase(name, g) or fnmatchcase(name, f"{g}/*") for g in globs)
