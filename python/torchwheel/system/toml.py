"""Read TOML as editors save it."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any


def read_text(path: Path) -> str:
    """In whichever encoding of Unicode it was saved. Raises ValueError with advice."""
    try:
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8; save the file as UTF-8") from None


def read_toml(path: Path) -> dict[str, Any]:
    """A float stays as it was typed, so `2.10` is not `2.1`. Raises ValueError with advice."""
    text = read_text(path)
    try:
        return tomllib.loads(text, parse_float=str)
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"not valid TOML: {error}{_line_at_fault(text, str(error))}") from None


def value_at(table: object, *key: str) -> Any:  # noqa: ANN401
    """What a dotted key holds, or None."""
    for name in key:
        table = table.get(name) if isinstance(table, dict) else None
    return table


def _line_at_fault(text: str, complaint: str) -> str:
    number = re.search(r"at line (\d+)", complaint)
    line = text.split("\n")[int(number[1]) - 1 if number else -1].strip(" \t\r")
    if re.search("[\u201c\u201d\u2018\u2019]", line):
        return f': `{line}`; use straight quotes (")'
    if "\r" in line:
        return "; its lines end in a bare CR, so save it with LF or CRLF"
    if "\xa0" in line:
        return f": `{line}`; replace its no-break spaces with plain ones"
    if re.search(r"=\s*\[?\s*\d+\.\d+[.+a-z]", line):
        return f": `{line}`; put the version in quotes"
    return f": `{line}`" if line else ""
