"""Whose pin it is: the targets that its file, its block, its line and its own name point to."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from torchwheel.variants.names import Variant

_OTHER_HARDWARE = r"rocm[\d.]*|hip|amd|xpu|npu|tpu|hpu|musa|ascend|neuron"
_NUMBERED = r"cu\d{3}|cuda-?\d\d\.?\d|cu(?:da)?-?1\d"
_IN_NAME = re.compile(rf"(?<![a-z\d])(?:{_NUMBERED}|cpu|cuda|gpu|{_OTHER_HARDWARE})(?![a-z\d])")
# A line also names other packages, and faiss-cpu or nvidia-cudnn-cu12 say nothing of torch.
_IN_TEXT = re.compile(
    r"(?<![a-zA-Z\d])(?:cu\d{3}|rocm\d[\d.]*)(?![a-z\d])"
    rf"|(?<![\w.-])(?<!-\s)(?:cpu|cuda|{_OTHER_HARDWARE})(?![\w.:-])"
)
_CUDA_ARM = re.compile(r"""^\s*"?(1\d)\.(\d)[.\d*]*"?\)""")


@dataclass(frozen=True)
class Ownership:
    """The targets that a pin serves. If it serves none, `words` are what it is for instead."""

    targets: frozenset[str]
    words: tuple[str, ...] = ()


def words_in_name(name: str) -> list[str]:
    """The variants that a path, a key or a variable is named after."""
    return _IN_NAME.findall(name.lower())


def words_in_text(text: str) -> list[str]:
    """The variants that some lines mention, or that a `case` arm such as `13.0)` stands for."""
    arm = _CUDA_ARM.match(text)
    return _IN_TEXT.findall(text) or ([f"cu{arm[1]}{arm[2]}"] if arm else [])


def claim(
    file: frozenset[str] | None, clues: Iterable[list[str]], variants: Sequence[Variant]
) -> Ownership:
    """`file` holds the targets that are known to use the file. `clues` go from far to near.

    Each clue narrows the one before. Where they contradict, the nearer wins, except that nothing
    hands a pin in one target's own file to another target.
    """
    found = Ownership(file if file is not None else frozenset(v.name for v in variants))
    for words in filter(None, clues):
        if any(re.match(r"cu\d{3}|cuda-?\d", word) for word in words):
            words = [word for word in words if word not in {"cuda", "gpu"}]  # noqa: PLW2901
        named = frozenset(v.name for v in variants if any(_means(word, v) for word in words))
        if not named:
            found = Ownership(named, tuple(dict.fromkeys(words)))
        elif found.targets:  # a file for ROCm may well install a CPU torch, of its own choosing
            found = Ownership(named & found.targets or (found.targets if file else named))
    return found


def is_other_hardware(words: Iterable[str]) -> bool:
    """True for what no target could ever be, such as ROCm."""
    return any(re.fullmatch(_OTHER_HARDWARE, word) for word in words)


def _means(word: str, variant: Variant) -> bool:
    if word == "cpu" or not variant.cuda:
        return word == variant.name
    if word == "gpu" or word.startswith("cu"):
        return variant.name.startswith("cu" + re.sub(r"\D", "", word))
    return False
