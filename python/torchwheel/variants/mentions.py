"""Variants as people write them in scripts, paths and prose."""

import re
from collections.abc import Iterable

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


def words_in_name(name: str) -> list[str]:
    """The variants that a path, a key or a variable is named after."""
    return _IN_NAME.findall(name.lower())


def words_in_text(text: str) -> list[str]:
    """The variants that some lines mention, or that a `case` arm such as `13.0)` stands for."""
    arm = _CUDA_ARM.match(text)
    return _IN_TEXT.findall(text) or ([f"cu{arm[1]}{arm[2]}"] if arm else [])


def is_other_hardware(words: Iterable[str]) -> bool:
    """True for what no target could ever be, such as ROCm."""
    return any(re.fullmatch(_OTHER_HARDWARE, word) for word in words)


def variants_meant(words: list[str], variants: Iterable[Variant]) -> frozenset[str]:
    """The names of the variants that some words stand for. A number outranks a bare `cuda`."""
    if any(re.match(r"cu\d{3}|cuda-?\d", word) for word in words):
        words = [word for word in words if word not in {"cuda", "gpu"}]
    stems = tuple("cu" + re.sub(r"\D", "", w) if w.startswith(("cu", "gpu")) else w for w in words)
    return frozenset(variant.name for variant in variants if variant.name.startswith(stems))
