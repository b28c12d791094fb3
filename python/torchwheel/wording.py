"""What all text for people shares."""

import difflib
import re
from collections.abc import Iterable

# The first form admits a password with a slash that the user forgot to escape.
_CREDENTIALS = re.compile(r"(?<=://)(?:[^\s/@:]*:\S*|[^\s/]+)@")


def redact(text: str) -> str:
    """Mask the user and password of every URL in `text`. A user name alone can be a token."""
    return _CREDENTIALS.sub("****@", text)


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if number == 1 else f"{number} {plural or noun + 's'}"


def suggest(word: str, choices: Iterable[str]) -> str:
    """Offer the choice nearest to a mistyped word, or all of them if none is near."""
    choices = list(choices)
    if near := difflib.get_close_matches(word.lower(), choices, n=1):
        return f"did you mean {near[0]!r}?"
    return f"choose from {', '.join(choices)}"
