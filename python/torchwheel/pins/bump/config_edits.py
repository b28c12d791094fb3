"""Changes to the configuration's `torch` and `variants`, in the layout that the file has."""

import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from packaging.version import Version

from torchwheel.errors import UsageError
from torchwheel.pins.bump.edits import Edit
from torchwheel.pins.reading import tomlkeys
from torchwheel.pins.reading.document import Document, Span
from torchwheel.pins.reading.inventory import Inventory, config_table, target_keys, target_tables
from torchwheel.plan.config import values
from torchwheel.variants import TorchBuild

# Tells a key that `--target` added, and may take away again, from one that a person wrote.
_ADDED = "  # set by torchwheel bump"
_HEADER = re.compile(r"^[ \t]*\[[^\r\n]*targets[^\r\n]*", re.MULTILINE)
_VARIANTS = re.compile(r"""variants["']?[ \t]*=[ \t]*\{([ \t]*)""")
_COMMA = re.compile(r"[ \t]*,[ \t]*")
_ONLY_A_COMMENT = re.compile(r"[ \t]*,?[ \t]*(#[^\r\n]*)?(?=\r?\n)")

Releases = tuple[Version, ...]


def torch_setting(releases: Sequence[Version]) -> str:
    quoted = ", ".join(f'"{release}"' for release in releases)
    return f"torch = {quoted if len(releases) == 1 else f'[{quoted}]'}"


def variants_entry(torch: TorchBuild) -> str:
    return f'"{torch.release}" = "{torch.variant}"'


def set_torch(inventory: Inventory, name: str | None, releases: Releases) -> list[Edit]:
    """Of a target, or else the top-level key. `releases` differ from its own in one entry."""
    document = inventory.config_document
    table = config_table(inventory.config, document.text)
    if name is None:
        return _relisted(inventory, ("torch",), table["torch"], releases)
    own = target_tables(table)[name]
    if "torch" not in own:
        return [_add_torch(inventory, name, releases)]
    edits = _relisted(inventory, (*target_keys(table)[name], "torch"), own["torch"], releases)
    row = document.row_at(edits[0].span[0])
    line = document.lines[row].rstrip("\r\n")
    is_inherited = "torch" in table and values.torch_releases(table["torch"]) == releases
    if line.endswith(_ADDED) and is_inherited:
        end_above = document.line_starts[row - 1] + len(document.lines[row - 1].rstrip("\r\n"))
        return [Edit(document, (end_above, document.line_starts[row] + len(line)), "")]
    return edits


def add_variant(inventory: Inventory, name: str, torch: TorchBuild) -> Edit:
    """As a new key, or into a table that is inline, dotted or under a header of its own."""
    document, entry = inventory.config_document, variants_entry(torch)
    lines = (f"variants = {{ {entry} }}", f"variants.{entry}", entry)
    attempts = [edit for line in lines for edit in _below_each_header(document, line)]
    for found in _VARIANTS.finditer(document.text):
        at = found.end(), found.end()
        attempts += [Edit(document, at, text) for text in (f"{entry}, ", entry + found[1])]
    if edit := _first(inventory, name, attempts, lambda it: str(torch.release) in it["variants"]):
        return edit
    raise UsageError(
        f"PyPI's torch {torch.release} is the {torch.variant} variant, and {document.name} has no "
        "line to put that under",
        fix=f"give the target {name} the key variants = {{ {entry} }}, and bump again",
    )


def _relisted(
    inventory: Inventory, key: tomlkeys.Key, value: object, releases: Releases
) -> list[Edit]:
    document, listed = inventory.config_document, values.torch_releases(value)
    old = next((it for it in listed if it not in releases), None)
    new = next((it for it in releases if it not in listed), None)
    if old:
        digits, entry = _place_of(inventory, key, value, old)
        return [Edit(document, digits, str(new)) if new else _removal(document, entry)]
    assert new
    position = releases.index(new)
    digits, entry = _place_of(inventory, key, value, listed[max(position - 1, 0)])
    text = document.text
    spelled = f"{text[entry[0] : digits[0]]}{new}{text[digits[1] : entry[1]]}"
    if isinstance(value, list):
        return _insertion(document, entry, spelled, is_first=position == 0)
    both = [text[entry[0] : entry[1]]]
    both.insert(position, spelled)
    return [Edit(document, entry, f"[{', '.join(both)}]")]


def _place_of(
    inventory: Inventory, key: tomlkeys.Key, value: object, release: Version
) -> tuple[Span, Span]:
    """Where an entry's digits are, and the whole of it with its quotes."""
    document, prefix = inventory.config_document, inventory.config.prefix
    written = next(text for text in values.strings(value) if Version(text) == release)
    spans = tomlkeys.find(document.text, (*prefix.split(".")[:-1], *key), written)
    if len(spans) == 1:
        start, end = spans[0]
        opening = re.search(r"""["']+\s*\Z""", document.text[:start])
        closing = re.match(r"""\s*["']+""", document.text[end:])
        if opening and closing:
            return spans[0], (opening.start(), end + closing.end())
    raise UsageError(
        f"{document.name}: {prefix}{'.'.join(key)} does not spell {release} plainly, and once",
        fix=f'write it as "{release}"',
    )


def _insertion(document: Document, beside: Span, entry: str, *, is_first: bool) -> list[Edit]:
    """A neighbour that has a line to itself keeps it, with its comment."""
    (start, end), line = beside, _own_line(document, beside)
    indent = document.text[line[0] : start] if line else ""
    if is_first:
        gap = _line_end(document) + indent if line else " "
        return [Edit(document, (start, start), f"{entry},{gap}")]
    if not line:
        return [Edit(document, (end, end), f", {entry}")]
    comma = "," if re.match(r"(\s|#.*)*+,", document.text[end:]) else ""
    if comma and not _COMMA.match(document.text, end):  # the commas lead their lines
        return [Edit(document, (end, end), f", {entry}")]
    below = Edit(document, (line[1], line[1]), f"{_line_end(document)}{indent}{entry}{comma}")
    return [below] if comma else [Edit(document, (end, end), ","), below]


def _removal(document: Document, entry: Span) -> Edit:
    text, (start, end) = document.text, entry
    comma = _COMMA.match(text, end)
    is_last = re.match(r"(\s|#.*)*+\]", text[end:])
    if (line := _own_line(document, entry)) and (comma or is_last):
        return Edit(document, (line[0], text.index("\n", line[1]) + 1), "")
    if before := re.search(r",[ \t]*\Z", text[:start]):
        return Edit(document, (before.start(), end), "")
    after = re.match(r"(\s|#.*)*+(,[ \t]*)?", text[end:])
    return Edit(document, (start, end + len(after[0] if after else "")), "")


def _own_line(document: Document, entry: Span) -> Span | None:
    """Its line without the end, if that holds nothing else but a comma and a comment."""
    start = document.line_starts[document.row_at(entry[0])]
    rest = _ONLY_A_COMMENT.match(document.text, entry[1])
    return (start, rest.end()) if rest and not document.text[start : entry[0]].strip() else None


def _add_torch(inventory: Inventory, name: str, releases: Releases) -> Edit:
    document = inventory.config_document
    attempts = _below_each_header(document, torch_setting(releases) + _ADDED)
    if edit := _first(inventory, name, attempts, lambda own: "torch" in own):
        return edit
    table_name = f"{inventory.config.prefix}targets.{name}"
    raise UsageError(
        f"{document.name} has no line [{table_name}] to put `torch` under",
        fix="give that target a `torch` key with the release that it has now, and bump again",
    )


def _below_each_header(document: Document, line: str) -> Iterator[Edit]:
    for header in _HEADER.finditer(document.text):
        yield Edit(document, (header.end(), header.end()), _line_end(document) + line)


def _first(
    inventory: Inventory,
    name: str,
    attempts: Iterable[Edit],
    has_landed: Callable[[dict[str, Any]], bool],
) -> Edit | None:
    """The parser tells which insertion reaches the target's table, and is in no string."""
    for edit in attempts:
        text, at = edit.document.text, edit.span[0]
        try:
            table = config_table(inventory.config, text[:at] + edit.text + text[at:])
            if has_landed(target_tables(table)[name]):
                return edit
        except (tomllib.TOMLDecodeError, KeyError):
            continue
    return None


def _line_end(document: Document) -> str:
    return "\r\n" if "\r\n" in document.text else "\n"
