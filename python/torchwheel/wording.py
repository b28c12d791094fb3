"""What all text for people shares."""

import difflib
import re
from collections.abc import Iterable

# The first form admits a password with a slash that the user forgot to escape.
_CREDENTIALS = re.compile(r"(?<=://)(?:[^\s/@:]*:(?!\d+/)\S*|[^\s/]+)@")
# What follows /t/ or token=, or a long run of letters and digits that is no word.
_TOKEN = re.compile(
    r"(?<=/t/)[\w-]{8,}|[\w-]*(?=[a-zA-Z]*\d)(?=\d*[a-zA-Z])[a-zA-Z\d]{16}[\w-]*"
    r"|(?<=token=)[^&#]+|(?=[a-z]*[A-Z])(?=[A-Z]*[a-z])[a-zA-Z]{16,}"
)
_tokens: set[str] = set()


def conceal_tokens_in(index: str) -> None:
    """Some hosts put the credential in the path. Only in an index's URL is that worth a guess."""
    if found := re.match(r"https?://[^/]*(/.*)", index):
        _tokens.update(_TOKEN.findall(found[1]))


def redact(text: str) -> str:
    """Mask the user and password of every URL in `text`. A user name alone can be a token."""
    for token in tuple(_tokens):
        text = text.replace(token, "****")
    return _CREDENTIALS.sub("****@", text)


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if number == 1 else f"{number} {plural or noun + 's'}"


def abridged(names: Iterable[str], most: int) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that a word is a slip for, or that it holds. Looser likeness is chance."""
    known = {choice.lower(): choice for choice in choices}
    near = difflib.get_close_matches(word.lower(), known, n=1, cutoff=0.75)
    held = [part for part in re.split(r"[-_ ]", word.lower()) if part in known]
    return known[(near or held)[0]] if near or len(held) == 1 else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """Offer the choice nearest to a mistyped word, or all of them if none is near."""
    choices = list(choices)
    if near := nearest(word, choices):
        return f"did you mean {near!r}?"
    return f"choose from {', '.join(choices)}"
