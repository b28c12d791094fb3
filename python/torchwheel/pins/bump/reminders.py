"""What a bump cannot decide, and a person should look at again."""

import re
from collections.abc import Iterator, Sequence

from packaging.requirements import Requirement

from torchwheel.findings import Finding
from torchwheel.install.pylock import lock_path
from torchwheel.pins import binding
from torchwheel.pins.bump.move import Move
from torchwheel.pins.reading import tomlkeys
from torchwheel.pins.reading.document import FileKind
from torchwheel.pins.reading.inventory import (
    Inventory,
    OwnedPin,
    PinFile,
    config_table,
    target_keys,
    target_tables,
)
from torchwheel.plan import Cell, Config
from torchwheel.variants.mentions import is_other_hardware, words_in_name

_GIT_PIN = re.compile(
    r"""\bGIT_TAG\b\s*"?(?P<tag>[^\s")]*)|\bCPMAddPackage\s*\(\s*"(?P<short>[^"]+[@#][^"]+)\""""
)
_REPOSITORY = re.compile(r"""\bGIT(?:HUB|LAB)?_REPOSITORY\s+"?([^\s")]+)""")
# Torch as a word, but not as a part of another project's name: pytorch-lightning, torch_scatter.
_TORCH_BEFORE = re.compile(
    r"(?<![a-z])(?:py|lib)?torch(?:[-_](?:ver|version|cpu|cuda|rocm|xpu|release|cxx11|shared)[\w-]*)?"
    r"(?:[^a-z\d]+v?)?$"
)
_WHEEL_OR_IMAGE = re.compile(r"/(?:py)?torch[-:]$")
_OWN_TRITON = re.compile(r"(?i)(?:pytorch[-_])?triton[-_](rocm|xpu)\s*==\s*[\w.+]+")
_OTHER_PACKAGE = re.compile(r"[a-z][-_](?:py)?torch\s*[=<>~!]=\s*$")


def overrides(inventory: Inventory, move: Move) -> Iterator[Finding]:
    """Each was chosen against what the old torch asked for."""
    config, document = inventory.config, inventory.config_document
    written = config_table(config, document.text)
    tables, keys = target_tables(written), target_keys(written)
    for target in move.gaining(config.targets):
        old = move.old.get(target.name) or ", ".join(map(str, target.torch))
        table = keys[target.name] if "overrides" in tables[target.name] else ()
        key = (*config.prefix.split(".")[:-1], *table, "overrides")
        for text in target.overrides:
            spans = tomlkeys.find(document.text, key, Requirement(text).name)
            message = f"the override {text} was chosen for torch {old}"
            yield document.finding(spans[0][0] if spans else 0, message)


def locks(config: Config, cells: Sequence[Cell]) -> Iterator[Finding]:
    """`cells` are those of the new release."""
    lacking = [cell for cell in cells if not lock_path(config.root, cell).exists()]
    if lacking and any(lock_path(config.root, lacking[0]).parent.glob("pylock.*.toml")):
        names = dict.fromkeys(f"{it.target.name}-torch{it.torch.release}" for it in lacking)
        message = f"the new cells have no lock; run `torchwheel lock {' '.join(names)}`"
        yield Finding("pin", "locks", message)


def recompiled(inventory: Inventory, changed: Sequence[OwnedPin]) -> Iterator[Finding]:
    """A bundle's parts outlast a change to the requirements on torch that a build replaces."""
    bundles = [cell for cell in inventory.cells if cell.target.bundle]
    own = {cell.project.pyproject.resolve() for cell in bundles if cell.project.pyproject}
    for found in changed if bundles else ():
        pin, is_replaced = found.pin, found.key in {binding.AT_RUN_TIME, binding.TO_BUILD}
        if not (pin.package == "torch" and is_replaced and pin.document.path in own):
            yield pin.finding(f"{pin.quote} had to change, so every release is built again")


def git_pins(pin_file: PinFile) -> Iterator[Finding]:
    """Such a dependency is compiled against torch's headers, at a commit that knew the old ones."""
    document = pin_file.layout.document
    if document.kind is not FileKind.CMAKE:
        return
    repository = ""
    for row, line in enumerate(pin_file.layout.code):
        if named := _REPOSITORY.search(line):
            repository = named[1].removesuffix(".git").rstrip("/").rpartition("/")[2]
        if (pin := _GIT_PIN.search(line)) and row not in pin_file.exempt:
            what = pin["short"] or f"{repository or 'a dependency'} at {pin['tag'] or 'a git tag'}"
            yield document.finding(document.line_starts[row], f"CMake fetches {what}")
        if ")" in line:
            repository = ""


def own_tritons(pin_file: PinFile, move: Move, config: Config) -> Iterator[Finding]:
    """ROCm's and XPU's have releases of their own, and have changed their names."""
    moving = move.gaining(config.targets)
    families, document = {it.variant.accelerator.family for it in moving}, pin_file.layout.document
    for row, line in enumerate(pin_file.layout.code):
        found = _OWN_TRITON.search(line)
        if found and found[1].lower() in families and row not in pin_file.exempt:
            message = f"{found[0]}: torch {move.new} requires its own; drop the pin, or repeat that"
            yield document.finding(document.line_starts[row] + found.start(), message)


def mentions(pin_file: PinFile, move: Move, config: Config) -> Iterator[Finding]:
    """The old release in what is not a known pin: an image's tag, a wheel's URL, a comparison."""
    document = pin_file.layout.document

    def is_foreign(text: str) -> bool:
        return is_other_hardware(words_in_name(text), config.variants)

    if is_foreign(document.name):
        return
    # In these, a bare number is prose or the matrix itself.
    lead = _WHEEL_OR_IMAGE if document.kind in {FileKind.README, FileKind.TOML} else _TORCH_BEFORE
    pinned = {found.pin.span[0] for found in pin_file.pins}
    for release in set(move.old.values()) - {move.new}:
        for match in re.finditer(rf"(?<![\d.]){re.escape(str(release))}(?!\.?\d)", document.text):
            if (
                match.start() in pinned
                or (row := document.row_at(match.start())) in pin_file.exempt
            ):
                continue
            line, column = pin_file.layout.code[row], match.start() - document.line_starts[row]
            before = line[max(0, column - 60) : column].lower()
            is_torch = lead.search(before) and not _OTHER_PACKAGE.search(before)
            around = line[max(0, column - 200) : column + 200]
            if column < len(line) and is_torch and not is_foreign(around):
                message = f"names {release}, in a way that may or may not be a pin on torch"
                yield document.finding(match.start(), message)
