"""Changes to the text of files."""

from collections.abc import Iterable
from dataclasses import dataclass

from torchwheel.pins.reading.document import Document, Span


@dataclass(frozen=True)
class Edit:
    """New text for a span of a document."""

    document: Document
    span: Span
    text: str


def applied(edits: Iterable[Edit]) -> dict[Document, str]:
    """The new text of each document that the edits make different. Edits do not overlap."""
    by_document: dict[Document, list[Edit]] = {}
    for edit in sorted(edits, key=lambda edit: (edit.document.name, edit.span)):
        by_document.setdefault(edit.document, []).append(edit)
    texts = {}
    for document, own in by_document.items():
        parts, done = [], 0
        for edit in own:
            parts += [document.text[done : edit.span[0]], edit.text]
            done = edit.span[1]
        if (text := "".join([*parts, document.text[done:]])) != document.text:
            texts[document] = text
    return texts
