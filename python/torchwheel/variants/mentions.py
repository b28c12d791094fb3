"""Variants as people write them in scripts, paths and prose."""

import operator
import re
from collections.abc import Iterable

from packaging.markers import Marker

from torchwheel.variants.cuda import Cuda
from torchwheel.variants.names import Variant
from torchwheel.variants.rocm import Rocm

_ROCM = r"rocm(?:[-_]?\d+(?:[._]\d{1,2}(?!\d)){0,2})?|hip|amd"
_OTHER_HARDWARE = rf"{_ROCM}|xpu|npu|tpu|hpu|musa|ascend|neuron|mps|mlx|directml"
# Only in names: a line may well say `sys_platform != "darwin"`.
_OTHER_SYSTEM = re.compile(
    r"(?<![a-z\d])(?:mac(?:osx?)?|osx|darwin|apple|(?<!bare.)metal|win(?:dows|32|64)?"
    r"|s390x|ppc64le)(?![a-z\d])"
)
_NUMBERED = r"cu\d{3}|cuda-?\d\d\.?\d|cu(?:da)?-?1\d"
_IN_NAME = re.compile(rf"(?<![a-z\d])(?:{_NUMBERED}|cpu|cuda|gpu|{_OTHER_HARDWARE})(?![a-z\d])")
# A line also names other packages, and faiss-cpu or nvidia-cudnn-cu12 say nothing of torch.
_IN_TEXT = re.compile(
    r"(?<![a-zA-Z\d])(?:cu\d{3}|rocm\d+(?:\.\d+)*)(?![a-z\d])"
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


def is_other_hardware(words: Iterable[str], variants: Iterable[Variant]) -> bool:
    """True for what is of another kind than all those variants, such as ROCm beside CUDA."""
    own = {variant.accelerator.family for variant in variants}
    return any(
        _OTHER_SYSTEM.match(word)
        or (re.fullmatch(_OTHER_HARDWARE, word) and _family_of(word) not in own)
        for word in words
    )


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
    numbered = {_family_of(word) for word in words if re.search(r"\d", word)}
    is_particular = numbered or any(_family_of(word) in {"rocm", "xpu"} for word in words)
    words = [
        word
        for word in words
        if re.search(r"\d", word) or _family_of(word) not in numbered
        if word != "gpu" or not is_particular
    ]
    return frozenset(it.name for it in variants if any(_stands_for(word, it) for word in words))


def _family_of(word: str) -> str:
    if word.startswith("rocm") or word in {"hip", "amd"}:
        return "rocm"
    return "cuda" if word.startswith("cu") else word


def _stands_for(word: str, variant: Variant) -> bool:
    own = variant.accelerator
    if word == "gpu":
        return own.has_gpu
    if _family_of(word) != own.family:
        return False
    if isinstance(own, Rocm) and own.version and (named := Rocm.parse(word).version):
        # An image of rocm7.1.1 is for rocm7.1, which has nothing to do with rocm7.14.
        return all(map(operator.eq, named.release, own.version.release))
    return not isinstance(own, Cuda) or variant.name.startswith("cu" + re.sub(r"\D", "", word))
