"""Which targets a bump moves, from which release, and what that does to the configuration."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from packaging.version import Version

from torchwheel.errors import UsageError
from torchwheel.pins import tomlkeys
from torchwheel.pins.edits import Edit
from torchwheel.pins.inventory import Inventory, config_table, target_keys, target_tables
from torchwheel.plan import Target
from torchwheel.plan.config import values
from torchwheel.wording import suggest

# Tells a key that `--target` added, and may take away again, from one that a person wrote.
_ADDED = "  # set by torchwheel bump"
_HEADER = re.compile(r"^[ \t]*\[[^\r\n]*targets[^\r\n]*", re.MULTILINE)


@dataclass(frozen=True)
class Move:
    """`old` has the release that each moving target leaves, by the target's name."""

    new: Version
    old: dict[str, Version]
    edits: list[Edit]

    def leaving(self, targets: Sequence[Target]) -> set[Version]:
        return {self.old[target.name] for target in targets if target.name in self.old}

    def staying(self, targets: Sequence[Target]) -> set[Version]:
        return {r for target in targets for r in target.torch if r != self.old.get(target.name)}


def plan_move(
    inventory: Inventory, new: Version, names: Sequence[str], old: Version | None
) -> Move:
    """Move the named targets, or else the top-level `torch` and the targets that inherit it."""
    config, document = inventory.config, inventory.config_document
    table = config_table(config, document.text)
    tables = target_tables(table)
    if names:
        targets = _named(inventory, names)
    else:
        targets = [target for target in config.targets if "torch" not in tables[target.name]]
    if not targets:
        raise UsageError(
            f"every target in {document.name} has a `torch` of its own",
            fix=f"say which to move, such as --target {config.targets[0].name}",
        )
    leaving = {target.name: _leaving(target, new, old) for target in targets}
    if names:
        edits = [
            edit
            for target in targets
            for edit in _move_target(inventory, table, target, leaving[target.name], new)
        ]
    else:
        edits = [_replace(inventory, ("torch",), table["torch"], leaving[targets[0].name], new)]
    return Move(new, leaving, edits)


def torch_setting(releases: Sequence[Version]) -> str:
    quoted = ", ".join(f'"{release}"' for release in releases)
    return f"torch = {quoted if len(releases) == 1 else f'[{quoted}]'}"


def _named(inventory: Inventory, names: Sequence[str]) -> list[Target]:
    known = {target.name: target for target in inventory.config.targets}
    for name in names:
        if name.lower() not in known:
            problem = f"{inventory.config.file.name} has no target {name!r}"
            raise UsageError(problem, fix=suggest(name, known))
    return [target for name, target in known.items() if name in map(str.lower, names)]


def _leaving(target: Target, new: Version, old: Version | None) -> Version:
    has = f"{target.name} has torch {', '.join(map(str, target.torch))}"
    if old is None and len(target.torch) > 1:
        raise UsageError(has, fix=f"say which to move, such as --from {max(target.torch)}")
    if old is not None and old not in target.torch:
        raise UsageError(f"{has}, not {old}", fix="give --from a release that it has")
    old = old or target.torch[0]
    if new != old and new in target.torch:
        raise UsageError(f"{has} already", fix=f"to drop {old}, take it out of the list")
    if target.stable_abi and Version(new.base_version) < target.stable_abi:
        raise UsageError(
            f"torch {new} is older than the stable-ABI floor of {target.name}, {target.stable_abi}",
            fix="lower `stable-abi` first; a bump never moves it",
        )
    return old


def _move_target(
    inventory: Inventory, table: dict[str, Any], target: Target, old: Version, new: Version
) -> Iterator[Edit]:
    if old == new:
        return
    document = inventory.config_document
    own, key = target_tables(table)[target.name], target_keys(table)[target.name]
    releases = tuple(new if release == old else release for release in target.torch)
    if "torch" not in own:
        yield _add_key(inventory, target.name, releases)
        return
    edit = _replace(inventory, (*key, "torch"), own["torch"], old, new)
    row = document.row_at(edit.span[0])
    line = document.lines[row].rstrip("\r\n")
    if (
        line.endswith(_ADDED)
        and "torch" in table
        and values.torch_releases(table["torch"]) == releases
    ):
        end_above = document.line_starts[row - 1] + len(document.lines[row - 1].rstrip("\r\n"))
        edit = Edit(document, (end_above, document.line_starts[row] + len(line)), "")
    yield edit


def _replace(
    inventory: Inventory, key: tomlkeys.Key, value: object, old: Version, new: Version
) -> Edit:
    document, prefix = inventory.config_document, inventory.config.prefix
    written = next(text for text in values.strings(value) if Version(text) == old)
    spans = tomlkeys.find(document.text, (*prefix.split(".")[:-1], *key), written)
    if len(spans) != 1:
        raise UsageError(
            f"{document.name}: {prefix}{'.'.join(key)} does not spell {old} plainly, and once",
            fix=f'write it as "{old}"',
        )
    return Edit(document, spans[0], written if old == new else str(new))


def _add_key(inventory: Inventory, name: str, releases: Sequence[Version]) -> Edit:
    """Below the target's header, which the parser tells from one in a string."""
    document, text = inventory.config_document, inventory.config_document.text
    line = ("\r\n" if "\r\n" in text else "\n") + torch_setting(releases) + _ADDED
    for end in (header.end() for header in _HEADER.finditer(text)):
        try:
            table = config_table(inventory.config, text[:end] + line + text[end:])
        except tomllib.TOMLDecodeError:  # that target has a `torch` already
            continue
        if "torch" in target_tables(table)[name]:
            return Edit(document, (end, end), line)
    table_name = f"{inventory.config.prefix}targets.{name}"
    raise UsageError(
        f"{document.name} has no line [{table_name}] to put `torch` under",
        fix="give that target a `torch` key with the release that it has now, and bump again",
    )
