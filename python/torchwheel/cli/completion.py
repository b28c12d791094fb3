"""Shell completion, through argcomplete. It is imported only when a shell asks."""

import argparse
import os
from collections.abc import Callable, Iterable
from pathlib import Path

import argcomplete
from argcomplete.completers import DirectoriesCompleter, FilesCompleter, SuppressCompleter

from torchwheel.errors import TorchwheelError


def script_for(shell: str) -> str:
    """What makes that shell ask us."""
    return argcomplete.shellcode(["torchwheel"], shell=shell)


def command_being_typed() -> str | None:
    words = os.environ.get("COMP_LINE", "").split()
    return words[1] if words[1:] else None


def complete(parser: argparse.ArgumentParser) -> None:
    """Answer the shell, and exit."""
    _offer_values(parser)
    argcomplete.autocomplete(
        parser, always_complete_options=False, default_completer=SuppressCompleter()
    )


def _offer_values(parser: argparse.ArgumentParser) -> None:
    for action in parser._actions:  # noqa: SLF001 - argparse lists them nowhere else
        if isinstance(action.choices, dict):
            for command in action.choices.values():
                _offer_values(command)
        elif completer := _COMPLETERS.get(str(action.metavar or action.dest.upper())):
            action.completer = completer  # type: ignore[attr-defined]


def _cells(action: argparse.Action, **_context: object) -> list[str]:
    """The targets, and the cells too unless it is for a flag such as `bump --target`."""
    from torchwheel.plan import load_plan

    try:
        cells = load_plan(Path.cwd()).cells
    except (TorchwheelError, OSError):  # the command itself will say what is wrong
        return []
    targets = dict.fromkeys(cell.target.name for cell in cells)
    return [*targets, *(cell.id for cell in cells if not action.option_strings)]


def _rules(**_context: object) -> Iterable[str]:
    from torchwheel.findings.rules import RULES

    return list(RULES)


# By the word that stands for the value in `--help`.
_COMPLETERS: dict[str, Callable[..., object]] = {
    "CELL": _cells,
    "TARGET": _cells,
    "RULE[:MEMBERS]": _rules,
    "WHEEL": FilesCompleter(["whl"]),
    "FOLDER": DirectoriesCompleter(),
}
