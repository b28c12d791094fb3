"""Requirements that a resolver wrote. Their pins hold only together, so none is edited alone."""

import itertools
import re

from torchwheel.pins.reading.document import Document, FileKind

_BY_A_TOOL = re.compile(r"(?i)(auto-?|@)generated\b")
_COMMAND = re.compile(r"(?i)(?:following command|to update, run):[\s#]*([^\s#].*)")
_ANNOTATION = re.compile(r"(?m)^\s+# via(?: -[rc])?(?: \S+)?\r?$")  # what is left with --no-header


def how_to_regenerate(document: Document) -> str | None:
    """None for a file that a person keeps."""
    if document.kind is not FileKind.REQUIREMENTS or not document.name.lower().endswith(".txt"):
        return None
    header = "".join(itertools.takewhile(lambda line: re.match(r"\s*(#|$)", line), document.lines))
    if _BY_A_TOOL.search(header) and (command := _COMMAND.search(header)):
        return f"it is generated; write it again with: {command[1].strip()}"
    if _BY_A_TOOL.search(header) or len(_ANNOTATION.findall(document.text)) > 1:
        return "it is generated; write it again with the tool that made it"
    return None
