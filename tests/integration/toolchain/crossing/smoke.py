"""The smoke script for ops.cpp."""

import demo  # noqa: F401
import torch

ops = torch.ops.crossing


def error_of(kind):
    try:
        return ops.throws(kind)
    except Exception as error:  # noqa: BLE001
        return f"{type(error).__name__}: {error}"


def expect(seen, part):
    assert part in seen, f"{part!r} is not in {seen!r}"


expect(error_of("torch"), "RuntimeError: checked 1.5 42")
expect(error_of("library"), "IndexError: basic_string::substr")
expect(error_of("new"), "cannot get file size")
expect(error_of("kind"), "ValueError: our own kind")
expect(ops.catches("cpu"), "cpu")
expect(ops.catches("cpu:x"), "caught Invalid device string")
expect(ops.grows("abcdefgh"), "aabcdefghdefghcuda:3")
expect(ops.streams("3.14159 1234567"), "1,234,567 1,234,567 3.14")
expect(ops.locales(""), ", has 1,234,567")
expect(ops.prints("one cerr"), "one cerr")
expect(ops.recent("/a/../b"), "0.1/b")
