"""Read a project once: its targets, the files that can hold pins, and whose each pin is."""

import functools
import itertools
import re
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.version import Version

from torchwheel.findings import Finding
from torchwheel.pins.reading import files, owners, tomlkeys
from torchwheel.pins.reading.document import Document, FileKind
from torchwheel.pins.reading.exemptions import Exemptions
from torchwheel.pins.reading.layout import Layout
from torchwheel.pins.reading.spellings import Form, Pin, find_pins
from torchwheel.plan import Cell, Config, Target, read_cells
from torchwheel.plan.config.reader import ConfigError, config_problem, read_config, tables_by_key
from torchwheel.plan.project import variant_pyprojects
from torchwheel.system.storage import name_from
from torchwheel.variants import mentions

_LONGEST_MARKER = 400
_COMPARISON = r"""\w+\s*(?:[=!<>~]=?|not in|in)\s*(?:"[^"]*"|'[^']*')"""
_MARKER = re.compile(rf"[\w.*+,<>=! -]*;((?:[\s(]*+(?:(?:and|or)[\s(]++)?{_COMPARISON}[\s)]*+)++)")


@dataclass(frozen=True)
class OwnedPin:
    """A pin, and what its surroundings say of it. `key` is empty outside TOML.

    `is_foreign` is for a pin that is plainly for macOS, or for a kind of GPU that no target is
    for, and so not worth a word.
    """

    pin: Pin
    layout: Layout
    claim: owners.Ownership
    key: tomlkeys.Key
    is_foreign: bool
    marker: str

    @property
    def statement(self) -> range:
        return self.layout.statements[self.pin.row]


@dataclass(frozen=True)
class PinFile:
    """One file. `exempt` holds the indexes of the lines that are not to be judged or changed."""

    layout: Layout
    exempt: frozenset[int]
    pins: tuple[OwnedPin, ...]


@dataclass(frozen=True)
class Inventory:
    """`pin_files` are by real path. An exempt file has none, unless it is the configuration."""

    config: Config
    cells: Sequence[Cell]  # one for each target and pyproject
    every_cell: Sequence[Cell]
    pin_files: dict[Path, PinFile]
    unreadable: Sequence[Finding] = ()

    @functools.cached_property
    def pins(self) -> list[OwnedPin]:
        """Those that are not exempt."""
        return [
            found
            for pin_file in self.pin_files.values()
            for found in pin_file.pins
            if found.pin.row not in pin_file.exempt
        ]

    @functools.cached_property
    def built(self) -> list[Cell]:
        return [cell for cell in self.every_cell if not cell.is_excluded]

    @property
    def config_document(self) -> Document:
        return self.pin_files[self.config.file.resolve()].layout.document

    def targets_of(self, found: OwnedPin) -> list[Target]:
        """Only a CUDA torch requires triton by that name, so no other has a say in it."""
        own = [target for target in self.config.targets if target.name in found.claim.targets]
        return [t for t in own if found.pin.package != "triton" or t.variant.accelerator.is_on_pypi]

    def releases_of(self, found: OwnedPin) -> list[Version]:
        return sorted(
            {
                release
                for target in self.targets_of(found)
                for release in found.claim.releases(target)
            }
        )

    def listed_with(self, found: OwnedPin) -> list[Pin]:
        """All the values that its file gives to its variable, as the matrix of a workflow does."""
        if found.pin.clauses:
            return []
        others = self.pin_files[found.pin.document.path].pins
        alike = (it for it in others if (it.pin.hint, it.claim) == (found.pin.hint, found.claim))
        return [it.pin for it in alike if not it.pin.clauses]

    def setting(self, found: OwnedPin) -> str | None:
        """The configuration's key that a pin is in, if it is in one."""
        is_config = found.layout.document is self.config_document
        return _setting(self.config, found.key)[1] if is_config else None


def read_inventory(root: Path) -> Inventory:
    """Raises ConfigError with every mistake in the configuration, or every broken TOML file.

    The plan is not used: it refuses a stale pin, which is the very thing to be found here.
    """
    problems: list[Finding] = []
    config = read_config(root, problems)
    every_cell = read_cells(config, problems)
    cells = [*{(it.target.name, it.accelerator.family): it for it in every_cell}.values()]
    if problems:
        raise ConfigError(problems)
    reader = _Reader(config, cells)
    pin_files, unreadable = {}, []
    for document in reader.documents():
        if isinstance(document, Finding):
            unreadable.append(document)
            continue
        try:
            if pin_file := reader.pin_file(document):
                pin_files[document.path] = pin_file
        except tomllib.TOMLDecodeError as error:
            advice = f"not valid TOML: {error}; fix it, or name it in `ignore-pins`"
            problems.append(config_problem(document.name, "", advice))
    if problems:
        raise ConfigError(problems)
    return Inventory(config, cells, every_cell, pin_files, unreadable)


def config_table(config: Config, text: str) -> dict[str, Any]:
    """The configuration as it is written, before targets inherit."""
    table = tomllib.loads(text)
    return dict(table["tool"]["torchwheel"]) if config.prefix else table


def target_tables(table: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {_name(key): own for key, own in tables_by_key(table["targets"])}


def target_keys(table: dict[str, Any]) -> dict[str, tomlkeys.Key]:
    """Where each target's table is, as it is written."""
    return {_name(key): ("targets", *key) for key, _ in tables_by_key(table["targets"])}


def _name(key: Iterable[str]) -> str:
    return ".".join(key).strip().lower()


def _setting(config: Config, key: tomlkeys.Key) -> tuple[str | None, str | None]:
    """The target and the setting that a key of the configuration's file names, where it does."""
    prefix = tuple(config.prefix.split(".")[:-1])
    match key[len(prefix) :] if key[: len(prefix)] == prefix else ():
        case ("targets", first, *rest) if rest:
            more = [*itertools.takewhile(lambda part: part[:1].isdigit(), rest[:-1])]
            return _name([first, *more]), rest[len(more)]
        case (name, *_):
            return None, name
    return None, None


class _Reader:
    def __init__(self, config: Config, cells: Sequence[Cell]) -> None:
        self.config, self.config_path = config, config.file.resolve()
        self.exemptions = Exemptions(config.ignore_pins)
        projects = [project for cell in cells for project in cell.projects]
        self.folders = sorted({p.folder.resolve() for p in projects}, reverse=True)  # deepest first
        names = " ".join(project.name or "" for project in projects)
        self.own_words = set(re.findall(r"[a-z\d]+", names.lower()))
        self.users: dict[Path, frozenset[str]] = {}  # the targets that each pyproject is built for
        for cell in cells:
            for path in cell.pyprojects:
                self.users[path] = self.users.get(path, frozenset()) | {cell.target.name}

    def documents(self) -> Iterator[Document | Finding]:
        root = self.config.root.resolve()
        twins = (path.resolve() for folder in self.folders for path in variant_pyprojects(folder))
        needed = {self.config_path, *self.users, *twins}
        kinds = dict(files.candidates(root, self.folders)) | dict.fromkeys(needed, FileKind.TOML)
        for path, kind in sorted(kinds.items(), key=lambda item: item[0].as_posix()):
            is_exempt = self.config.ignore_pins and self.exemptions.covers_path(
                name_from(root, path)
            )
            if path == self.config_path or not is_exempt:
                yield from filter(None, [files.read_document(path, kind, root, needed)])

    def pin_file(self, document: Document) -> PinFile | None:
        layout = Layout(document)
        if self.exemptions.covers_file(layout):
            everything = frozenset(range(len(document.lines)))
            return PinFile(layout, everything, ()) if document.path == self.config_path else None
        pins = find_pins(layout, self.own_words)
        keys: Sequence[tomlkeys.Key | None] = [()] * len(pins)
        if document.kind is FileKind.TOML:
            tomllib.loads(document.text)  # so that an error tells of the file as it is
            keys = tomlkeys.keys_at(document.text, [pin.span for pin in pins])
        words = functools.cache(lambda rows: mentions.words_in_text(layout.joined(rows)))
        found = []
        for pin, key in zip(pins, keys, strict=True):
            if key is None or (users := self._users_of(document, key)) == frozenset():
                continue
            if pin.form is Form.RANGE and key == ("project", "description"):  # prose
                continue
            row = pin.row
            far = [
                [] if users else mentions.words_in_name(self._own_part(document)),
                mentions.words_in_name(layout.sections[row]),
            ]
            beside = [words(layout.statements[row]), words(range(row, row + 1))]
            is_shell = document.kind in {FileKind.SCRIPT, FileKind.WORKFLOW}
            near = [
                mentions.words_in_text(layout.command(pin.span[0])) if is_shell else beside[1],
                mentions.words_in_name(key[-1] if _is_group(key) else layout.list_around(row)[1]),
                mentions.words_in_name(pin.hint),
            ]
            clues = [*far, words(layout.block(row)), *beside, *near]
            claim = owners.claim(users, clues, self.config.targets)
            # Another command's talk of ROCm may or may not be about this pin.
            is_other = functools.partial(mentions.is_other_hardware, variants=self.config.variants)
            is_hearsay = is_other(beside[0]) and not any(map(is_other, [*far, *near]))
            is_foreign = is_other(claim.words) and not is_hearsay
            is_foreign |= mentions.marker_excludes_linux(marker := _marker_of(pin, layout))
            found.append(OwnedPin(pin, layout, claim, key, is_foreign, marker))
        return PinFile(layout, frozenset(self.exemptions.rows(layout)), tuple(found))

    def _users_of(self, document: Document, key: tomlkeys.Key) -> frozenset[str] | None:
        """The targets that are known to use a key: none if it is no pin, None if it is unknown."""
        target, name = (
            _setting(self.config, key) if document.path == self.config_path else (None, None)
        )
        if name is None:
            return self.users.get(document.path)
        if name in {"torch", "ignore-pins"}:
            return frozenset()
        if target:
            return frozenset([target])
        tables = target_tables(config_table(self.config, document.text))
        return frozenset(target for target, own in tables.items() if name not in own)

    def _own_part(self, document: Document) -> str:
        """The path, less the project's folder: all of `cuda-ops/` is not for CUDA alone."""
        path = document.path.as_posix()
        folder = next(
            (f for f in map(Path.as_posix, self.folders) if path.startswith(f"{f}/")), None
        )
        return path.removeprefix(folder) if folder else document.name


def _marker_of(pin: Pin, layout: Layout) -> str:
    rest = layout.code[pin.row][pin.span[1] - pin.document.line_starts[pin.row] :][:_LONGEST_MARKER]
    found = _MARKER.match(rest.replace('\\"', '"'))
    return found[1] if found else ""


def _is_group(key: tomlkeys.Key) -> bool:
    return "optional-dependencies" in key or "dependency-groups" in key
