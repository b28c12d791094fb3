"""Where in a TOML text a value stands.

TOML libraries give no positions, and those that keep style do not keep every byte. So the
places in question are replaced by numbered marks, and the parser tells where each one lands.
"""

import re
import tomllib
from collections.abc import Iterator, Sequence

from torchwheel.pins.reading.document import Span

Key = tuple[str, ...]

# Digits are valid wherever a version or a name is: in a string, a number, a bare key.
_MARK = "9081726354"


def keys_at(text: str, spans: Sequence[Span]) -> list[Key | None]:
    """The key whose value holds each span; None in a comment or a key. Spans are in order."""
    parts, done = [], 0
    for number, (start, end) in enumerate(spans):
        parts += [text[done:start], f"{_MARK}{number:07}"]
        done = end
    document = tomllib.loads("".join([*parts, text[done:]]), parse_float=str)
    landed = {
        int(number): key
        for key, value in _leaves(document, ())
        for number in re.findall(rf"{_MARK}(\d{{7}})", value)
    }
    return [landed.get(number) for number in range(len(spans))]


def find(text: str, key: Key, value: str) -> list[Span]:
    """Each place where `value` is spelled, as a whole word, within the value of `key`."""
    spelled = re.finditer(rf"(?<![\w.+-]){re.escape(value)}(?![\w.+:-])", text)
    spans = [match.span() for match in spelled]
    return [span for span, found in zip(spans, keys_at(text, spans), strict=True) if found == key]


def _leaves(value: object, key: Key) -> Iterator[tuple[Key, str]]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _leaves(item, (*key, name))
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, key)
    else:
        yield key, str(value)
