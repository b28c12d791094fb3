"""Parse other people's Python, without running it."""

import ast
import warnings


def parse_or_empty(source: str | bytes) -> ast.Module:
    """Empty if this Python cannot parse it: it may be meant for a newer one."""
    try:
        with warnings.catch_warnings(action="ignore"):  # such as those about escape sequences
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.Module([], [])
