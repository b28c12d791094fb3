"""Python source as its logical lines. Unlike a parser, the tokenizer takes a newer Python's."""

import codecs
import contextlib
import io
import tokenize
from collections.abc import Iterator
from typing import NamedTuple

_LAYOUT = {tokenize.ENCODING, tokenize.COMMENT, tokenize.NL, tokenize.INDENT, tokenize.DEDENT}


class Statement(NamedTuple):
    """`text` has a space between any two tokens, and no comment. `line` counts from 1."""

    line: int
    text: str
    is_string: bool


def statements(source: bytes) -> Iterator[Statement]:
    """As far as they can be read."""
    tokens: list[tokenize.TokenInfo] = []
    with contextlib.suppress(tokenize.TokenError, SyntaxError, UnicodeError):
        for token in tokenize.tokenize(io.BytesIO(source).readline):
            if token.type == tokenize.NEWLINE and tokens:
                is_string = all(it.type == tokenize.STRING or it.string in "()" for it in tokens)
                yield Statement(tokens[0].start[0], " ".join(it.string for it in tokens), is_string)
                tokens = []
            elif token.type not in {*_LAYOUT, tokenize.NEWLINE}:
                tokens.append(token)


def with_first_statements(source: bytes, code: str) -> bytes:
    """Put ASCII `code` after only what has to lead: a coding line, a docstring, `__future__`."""
    body = source.removeprefix(codecs.BOM_UTF8)
    lines, newline = io.BytesIO(body).readlines(), b"\r\n" if b"\r\n" in body else b"\n"
    own = (it for it in statements(source) if not (it.is_string or "from __future__ " in it.text))
    place = next((it.line - 1 for it in own), len(lines))
    before, after = b"".join(lines[:place]), b"".join(lines[place:])
    if before and not before.endswith(b"\n"):
        before += newline
    return source.removesuffix(body) + before + code.encode().replace(b"\n", newline) + after
