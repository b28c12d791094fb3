"""Which of a wheel's libraries stand in for each other, so that the package loads only one.

Their paths tell: they are the same but for words that name a GPU, an instruction set, an
accelerator or a torch release, as `sm90a/_ops.so` and `_ops.so`, or `libq_cuda128.so` and
`libq_cpu.so`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

_WORD = re.compile(
    r"""(?ax) (?<![a-z\d]) (?:
        (?:py)?torch [-_]? (?P<release> \d{1,2} [._] \d{1,3} (?:[._]\d{1,2})? | [12]\d{1,3} )
      | (?P<family> cuda | cu(?=[-_]?\d) | rocm | hip | xpu | sycl | cpu )
        (?P<version> [-_]? \d{1,4} (?:[._]\d{1,2})? x? )?
      | (?P<machine> sm_?\d{2,3}[af]? | gfx[\da-f]{3,4} | gfx[\d-]{1,4}-generic
          | volta | turing | ampere | ada | hopper
          | blackwell | avx (?:[-_]?(?:512|10|2))? (?:_?(?:bf16|vnni|vbmi|fp16|spr|bw|f))* | amx
          | sse \d? (?:_?\d)? | fma | x86[-_]64[-_]v\d | neon | sve2? )
      | generic | baseline | default | fallback | portable | scalar | noavx | nocublaslt
      | cxx(?:11|98) (?:abi(?:true|false))?
    ) (?![a-z\d])"""
)
_SUFFIX = re.compile(r"(\.(cp(ython-|3)[\w-]+|abi3))?\.(so(\.\d+)*|pyd|dll|dylib)$")
_FAMILIES = {"cu": "cuda", "hip": "rocm", "sycl": "xpu"}
_RELEASE_FOLDER = re.compile(r"torch[-_]?(\d{1,2}[._]\d{1,3}(?:[._]\d{1,2})?)")
_HIGHEST_MINOR = 40  # so `torch210` is 2.10, and `torch291` is 2.9.1


@dataclass(frozen=True)
class Purpose:
    """What a library's path says that it is for. `key` is the rest of the path."""

    key: tuple[str, ...]
    release: tuple[int, ...] = ()  # of torch
    family: str = ""  # cpu, cuda, rocm or xpu
    is_versioned: bool = False  # the family comes with a version
    machine: str = ""  # a GPU or an instruction set
    is_plain: bool = False  # it has no such word at all


def purpose_of(path: PurePosixPath) -> Purpose:
    # A module's suffix names a Python and a platform, and a library's its own version.
    text = _SUFFIX.sub("", str(path).lower())
    words = list(_WORD.finditer(text))
    release = next((_numbers(word["release"]) for word in words if word["release"]), ())
    named = next((word for word in reversed(words) if word["family"]), None)
    family = named["family"] if named else ""
    return Purpose(
        tuple(re.findall(r"[^-_./]+", _WORD.sub("", text))),
        release,
        _FAMILIES.get(family, family),
        bool(named and named["version"]),
        "_".join(word["machine"] for word in words if word["machine"]),
        is_plain=not words,
    )


def groups_of(libraries: Iterable[PurePosixPath]) -> list[dict[PurePosixPath, Purpose]]:
    """Each has two libraries or more, which are not all for the same purpose."""
    groups: defaultdict[tuple[str, ...], dict[PurePosixPath, Purpose]] = defaultdict(dict)
    for path in libraries:
        purpose = purpose_of(path)
        groups[purpose.key][path] = purpose
    return [group for group in groups.values() if len({*map(_words, group)}) > 1]


def releases_of(libraries: Iterable[PurePosixPath]) -> dict[PurePosixPath, tuple[int, ...]]:
    """The torch release that each is reserved for: by a folder, or by its name among others."""
    libraries = list(libraries)
    releases = {
        path: purpose.release
        for group in groups_of(libraries)
        for path, purpose in group.items()
        if purpose.release
    }
    for path in libraries:
        if folder := next(filter(None, map(_RELEASE_FOLDER.fullmatch, path.parent.parts)), None):
            releases[path] = _numbers(folder[1])
    return releases


def _words(path: PurePosixPath) -> tuple[str, ...]:
    return tuple(word[0] for word in _WORD.finditer(str(path).lower()))


def _numbers(text: str) -> tuple[int, ...]:
    if not text.isdigit():
        return tuple(map(int, re.split(r"[._]", text)))
    cut = 3 if int(text[1:3]) <= _HIGHEST_MINOR else 2
    return tuple(int(part) for part in (text[0], text[1:cut], text[cut:]) if part)
