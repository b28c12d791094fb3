"""A `-march=native` that no switch drops gives a wheel that crashes on older processors."""

import re
from collections.abc import Iterator

from torchwheel.init.evidence import Caution, Place, Setting
from torchwheel.init.guesses.switches import native_flags
from torchwheel.init.reading.build import Build
from torchwheel.init.reading.tree import place_in

_OLDEST = "x86-64-v2"  # what torch itself needs
_AVX = re.compile(r"\b_mm(256|512)_\w+\s*\(")
_CHOOSES = re.compile(r"__AVX|\btarget\s*\(")


def guess(build: Build) -> Iterator[Setting | Caution]:
    if not (flags := native_flags(build)):
        return
    flag = flags[0]
    verb = "compiles" if flag.is_sure else "may compile"
    problem = f"{verb} for this machine's processor, so the wheel can crash on another"
    if not any("-march=native" in it.value for it in flags):
        yield Caution(flag.place, problem, "remove that flag before you publish it")
    elif place := _needs_avx(build):
        fix = (
            f'{place} needs AVX, so set march-native = "x86-64-v3" or "x86-64-v4", and list the '
            "library in `skip-imports` if it cannot load on older processors"
        )
        yield Caution(flag.place, problem, fix)
    else:
        comment = f"{flag.place} has -march=native. This replaces it, to suit any processor."
        yield Setting((comment,), "march-native", _OLDEST)


def _needs_avx(build: Build) -> Place | None:
    for name in build.tree.native_code(gpu=False):
        text = build.tree.code(name)
        if (found := _AVX.search(text)) and not _CHOOSES.search(text):
            return place_in(name, text, found.start())
    return None
