"""Whether a project keeps to torch's stable ABI, and from which release on."""

import ast
import re
from collections.abc import Iterator

from packaging.version import Version

from torchwheel.init.evidence import Found, Place, Setting
from torchwheel.init.guesses.torch_choice import Choice
from torchwheel.init.reading.build import Build
from torchwheel.init.reading.python_walk import Visit
from torchwheel.init.reading.tree import HEADERS, SOURCES, place_in

_FIRST = Version("2.9")
_STABLE = re.compile(r".torch/csrc/(stable/|inductor/aoti_torch/(c|generated)/)")
_CLASSIC = re.compile(r".(ATen|c10|THC|caffe2|torch(?!/headeronly/|/version\.h))/")
_MACRO = "TORCH_TARGET_VERSION"
_SPELLINGS = (
    (re.compile(r"0x0?(2)([0-9a-f]{2})0{12}", re.IGNORECASE), 16),
    (re.compile(r"(2)[uUlL)\s]*<<\s*56\D[^<]{0,40}?(\d+)[uUlL)\s]*<<\s*48"), 10),
    (re.compile(r"(?:^|[=\s])(2)\.(\d+)(?:\.0)?$"), 10),
)
# A variable that a CMake project computes the macro from, or the helper's.
_CMAKE_VARIABLE = re.compile(r"\w*(TORCH_TARGET|STABLE_ABI)\w*", re.IGNORECASE)


def stable_include(build: Build) -> Place | None:
    """The first stable header, unless any source includes a classic one, even under an `#if`."""
    own, first = set(build.tree.own(*SOURCES, *HEADERS)), None
    for name in sorted(own) + build.tree.own(*SOURCES, *HEADERS, vendored=True):
        if not first and name not in own:
            break
        for header in build.tree.includes(name):
            if _STABLE.match(header.value):
                first = first or header.place
            elif _CLASSIC.match(header.value):
                return None
    return first


def declared_floor(build: Build) -> Found[Version] | None:
    """The newest release that the macro names, in a project that keeps to the stable ABI."""
    if not stable_include(build):
        return None
    floors = []
    for text in _definitions(build):
        for spelling, base in _SPELLINGS:
            if found := spelling.search(text.value):
                floors.append(Found(Version(f"2.{int(found[2][:3], base)}"), text.place))
    return max(floors, key=lambda floor: floor.value, default=None)


def guess(build: Build, torch: Choice) -> Iterator[Setting]:
    if not (included := stable_include(build)):
        return
    own = Version(f"{torch.release.major}.{torch.release.minor}")
    if declared := declared_floor(build):
        floor, reason = declared.value, f"{declared.place} targets {declared.value}"
    else:  # the macro's default is the torch that is compiled against
        floor, reason = own, f"{included} has a stable header, and nothing sets {_MACRO}"
    floor = max(floor, _FIRST)
    while floor < own and not torch.admits(floor):
        floor = Version(f"{floor.major}.{floor.minor + 1}")
    if declared and floor > declared.value:
        reason += ", and the requirement on torch is narrower"
    if floor <= own:
        yield Setting(
            (f"The oldest torch that the wheel runs on. {reason}.",), "stable-abi", str(floor)
        )


def _definitions(build: Build) -> Iterator[Found[str]]:
    yield from (text for text in build.strings if _MACRO in text.value)
    for visit in build.visits:
        match visit.node:
            case ast.Tuple(elts=[ast.Constant(value="TORCH_TARGET_VERSION"), value]):
                text = visit.values.of(value)
                yield Found(f"{text:#018x}" if isinstance(text, int) else str(text), visit.place)
            case ast.JoinedStr() | ast.BinOp() if _MACRO in ast.unparse(visit.node):
                yield from build.texts_behind(Visit(visit.node, visit.values, visit.reach))
    for command in build.commands("set"):
        if command.arguments[1:] and _CMAKE_VARIABLE.fullmatch(command.arguments[0]):
            yield Found(command.arguments[1], command.place)
    for name in build.tree.own(*SOURCES, *HEADERS):
        code = build.tree.code(name)
        for define in re.finditer(rf"define\s+{_MACRO}\b((?:\\\n|.){{0,200}})", code):
            yield Found(define[1], place_in(name, code, define.start()))
