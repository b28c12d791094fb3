"""Which of the processor's instructions the compiler was allowed, in what the wheel ships."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchwheel.toolchain.linker import Link

_NATIVE = re.compile(r"-m(arch|cpu)=native\S*|-x(Host|HOST)")
# What the oldest processor that torch runs on lacks.
_NEWER = re.compile(
    r"-march=(?!(x86-64(-v2)?|nocona|core2|nehalem|corei7|k8|armv8-a)$).+|-x[A-Z].+"
    r"|-mcpu=(?!(generic|cortex-a(35|53|57|72|73))$).+"
    r"|-m(avx|amx|fma|f16c|bmi|lzcnt|abm|movbe|aes|vaes|pclmul|vpclmul|sha|adx|gfni|sse4a|xop).*"
)
# An object that runs when it is loaded, or whose code is not there to be seen yet.
_RUNS_UNASKED = re.compile(rb"\.init_array|\.ctors|PyInit_|\.gnu\.lto_|\ABC\xc0\xde")


@dataclass(frozen=True)
class Instructions:
    """`is_doubtful` says that newer ones may run before anything has looked at the processor."""

    native_flag: str | None
    is_doubtful: bool


def review(
    links: Sequence[Link], compiled: Mapping[Path, list[str]], work: Path, env: Mapping[str, str]
) -> Instructions:
    native, is_doubtful, has_unseen = [], False, not links
    for link in links:
        objects = {it: _in_force(flags) for it, flags in compiled.items() if link.has(it)}
        native += [flag for flags in objects.values() for flag in flags if _NATIVE.fullmatch(flag)]
        newer = [it for it, flags in objects.items() if any(map(_NEWER.fullmatch, flags))]
        # Without one object for any processor, there is no code that could choose.
        is_all = objects.keys() - {link.path} <= set(newer)
        is_doubtful |= bool(newer) and (is_all or any(map(_runs_unasked, newer)))
        has_unseen |= any(it.is_relative_to(work) and it not in compiled for it in link.objects)
    if has_unseen:  # a compiler cache of the project's own answers without a compiler
        native += _declared(work / "build", env)
    return Instructions(next(iter(native), None), is_doubtful or bool(native))


def _in_force(flags: Iterable[str]) -> list[str]:
    """The last -march is the one that counts."""
    return list({flag.partition("=")[0]: flag for flag in flags}.values())


def _runs_unasked(file: Path) -> bool:
    return not file.is_file() or bool(_RUNS_UNASKED.search(file.read_bytes()))


def _declared(build_folder: Path, env: Mapping[str, str]) -> list[str]:
    records = [
        *build_folder.rglob("compile_commands.json"),
        *build_folder.glob("objects/build.ninja"),
    ]
    texts = [path.read_text(encoding="utf-8", errors="replace") for path in records]
    texts += [value for name, value in env.items() if name.endswith("FLAGS")]
    return list(filter(_NATIVE.fullmatch, re.split(r"""[,\s"'\\]+|=(?=-)""", " ".join(texts))))
