"""The pieces of a page, and the descriptions that are kept in this folder."""

import re
import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any


def described(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))


def section(title: str, *blocks: str, level: int = 3) -> str:
    return "\n\n".join([f"{'#' * level} {title}", *filter(None, map(str.strip, blocks))])


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(one_line(it).replace("|", r"\|") for it in cells) + " |"

    lines = [*map(line, rows)]
    return "\n".join([line(header), "|---" * len(header) + "|", *lines]) if lines else ""


def fenced(language: str, code: str) -> str:
    return f"```{language}\n{code}\n```"


def one_line(text: str) -> str:
    return " ".join(text.split())


def sentence(message: str) -> str:
    """A phrase from the command line, where nothing but backticks is markup."""
    pieces = message.split("`")
    pieces[::2] = [re.sub(r"[*<$\[]|\b_", r"\\\g<0>", it) for it in pieces[::2]]
    text = "`".join(pieces)
    return text[:1].upper() + text[1:] + "."


def without_links(text: str) -> str:
    return re.sub(r"\[((?:`[^`]*`|[^\[\]])+)\]\([^)]*\)", r"\1", text)
