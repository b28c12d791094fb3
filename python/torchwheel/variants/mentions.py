"""Variants as people write them in scripts, paths and prose."""

import re
from collections.abc import Iterable

from packaging.markers import Marker

from torchwheel.variants.names import Variant

_OTHER_HARDWARE = r"rocm[\d.]*|hip|amd|xpu|npu|tpu|hpu|musa|ascend|neuron|mps|mlx|directml"
# Only in names: a line may well say `sys_platform != "darwin"`.
_OTHER_SYSTEM = re.compile(
    r"(?<![a-z\d])(?:mac(?:osx?)?|osx|darwin|apple|(?<!bare.)metal|win(?:dows|32|64)?"
    r"|s390x|ppc64le)(?![a-z\d])"
)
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
    systems = [] if "linux" in name.lower() else _OTHER_SYSTEM.findall(name.lower())
    return systems or _IN_NAME.findall(name.lower())


def words_in_text(text: str) -> list[str]:
    """The variants that some lines mention, or that a `case` arm such as `13.0)` stands for."""
    arm = _CUDA_ARM.match(text)
    return _IN_TEXT.findall(text) or ([f"cu{arm[1]}{arm[2]}"] if arm else [])


def is_other_hardware(words: Iterable[str]) -> bool:
    """True for what no target could ever be, such as ROCm."""
    return any(re.fullmatch(_OTHER_HARDWARE, word) or _OTHER_SYSTEM.match(word) for word in words)


def marker_excludes_linux(marker: str) -> bool:
    """Whether an environment marker fails on every platform that a target can be built for."""
    linux = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}
    # What it says of anything else, such as the Python, is taken to hold.
    of_platform = re.sub(
        r"""\b(?!sys_platform|platform_system|os_name|platform_machine|not\b)"""
        r"""\w+\s*([=!<>~]=?|\bnot in|\bin)\s*("[^"]*"|'[^']*')""",
        'os_name == "posix"',
        marker,
    )
    try:
        places = (linux | {"platform_machine": machine} for machine in ("x86_64", "aarch64"))
        return bool(marker) and not any(map(Marker(of_platform).evaluate, places))
    except ValueError:
        return False


def variants_meant(words: list[str], variants: Iterable[Variant]) -> frozenset[str]:
    """The names of the variants that some words stand for. A number outranks a bare `cuda`."""
    if any(re.match(r"cu\d{3}|cuda-?\d", word) for word in words):
        words = [word for word in words if word not in {"cuda", "gpu"}]
    stems = tuple("cu" + re.sub(r"\D", "", w) if w.startswith(("cu", "gpu")) else w for w in words)
    return frozenset(variant.name for variant in variants if variant.name.startswith(stems))
