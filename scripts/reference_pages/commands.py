"""The commands, from their parsers."""

import argparse
import importlib

from reference_pages.markdown import described, fenced, section, sentence, table
from torchwheel.cli import COMMANDS
from torchwheel.cli.helping import examples_of


def sections() -> dict[str, str]:
    notes = described("commands")
    overview = [(f"[`{name}`](#{name})", sentence(does)) for name, does in COMMANDS.items()]
    return {
        "overview": table(("command", "does"), overview),
        "commands": "\n\n".join(_entry(name, notes.get(name, {})) for name in COMMANDS),
    }


def arguments_of(command: str) -> dict[str, argparse.Action]:
    """By the long flag, or by the word that stands for a positional one."""
    parser = argparse.ArgumentParser(add_help=False)
    importlib.import_module(f"torchwheel.cli.commands.{command}").add_arguments(parser)
    actions = sorted(parser._actions, key=lambda it: bool(it.option_strings))  # noqa: SLF001
    return {[_value(it), *it.option_strings][-1]: it for it in actions}


def _entry(command: str, notes: dict[str, str]) -> str:
    arguments = arguments_of(command)
    if stale := notes.keys() - arguments.keys() - {"about"}:
        raise LookupError(f"commands.toml describes {stale}, which `{command}` does not take")
    rows = [
        (f"`{_spelling(it)}`", f"{_meaning(it)} {notes.get(name, '')}")
        for name, it in arguments.items()
    ]
    return section(
        f"`{command}`",
        sentence(COMMANDS[command]) + " " + notes.get("about", ""),
        table(("argument", "meaning"), rows),
        fenced("sh", examples_of(command)),
        level=2,
    )


def _value(action: argparse.Action) -> str:
    return str(action.metavar or action.dest.upper())


def _spelling(action: argparse.Action) -> str:
    forms = {0: "", "*": "[{}...]", "+": "{}...", "?": "[{}]", None: "{}"}
    return (
        f"{', '.join(action.option_strings)} {forms[action.nargs].format(_value(action))}".strip()
    )


def _meaning(action: argparse.Action) -> str:
    if not action.help:
        raise LookupError(f"{_spelling(action)} has no help")
    is_repeated = action.option_strings and action.default == []
    return sentence(action.help) + (" May be repeated." if is_repeated else "")
