"""The Python to build for: one that the project admits, and that torch has wheels for."""

import re
from collections.abc import Iterator

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from torchwheel.init import tables
from torchwheel.init.evidence import Caution, Found, Setting
from torchwheel.init.reading.declared import Declared, name_of
from torchwheel.plan.project import admits_python
from torchwheel.variants import RUNNING_PYTHON, facts, host

_KNOWN = [f"3.{minor}" for minor in range(9, 20)]


def preferred(declared: Declared) -> str:
    """The running one if the project admits it, or else the nearest that it admits."""
    return next(iter(_admitted(declared)), RUNNING_PYTHON)


def possible(declared: Declared, release: Version) -> list[str]:
    """The best first."""
    oldest, newest = facts.for_version("pythons", release)
    with_wheels = f">={oldest},<={newest}.99"
    return [python for python in _admitted(declared) if admits_python(with_wheels, python)]


def guess(declared: Declared, release: Version) -> Iterator[Setting | Caution]:
    python = next(iter(possible(declared, release)), preferred(declared))
    limits = list(_limits(declared))
    span = " to ".join(facts.for_version("pythons", release))
    of_torch = f"torch {release} has wheels for Python {span}"
    if limits and not (possible(declared, release) and admits_python(limits[0].value[0], python)):
        problem = f"{limits[0].value[1]}, but {of_torch}"
        yield Caution(limits[0].place, problem, "widen that, or choose another `torch`")
    if python == RUNNING_PYTHON:
        comment = "The Pythons to build for. By default, the one that runs torchwheel."
        yield Setting((comment,), "python", [python], is_live=False)
        return
    excluding = [it for it in limits if not admits_python(it.value[0], RUNNING_PYTHON)]
    reason = f"{excluding[0].place} {excluding[0].value[1]}" if excluding else of_torch
    yield Setting((f"The Pythons to build for. {reason}.",), "python", [python])


def _admitted(declared: Declared) -> list[str]:
    """A limit that would leave none is passed over."""
    running = Version(RUNNING_PYTHON.removesuffix("t")).minor
    by_distance = sorted(_KNOWN, key=lambda python: abs(Version(python).minor - running))
    pythons = list(dict.fromkeys([RUNNING_PYTHON, *by_distance]))
    for limit in _limits(declared):
        pythons = [it for it in pythons if admits_python(limit.value[0], it)] or pythons
    return pythons


def _limits(declared: Declared) -> Iterator[Found[tuple[str, str]]]:
    """Each as specifiers, and in words."""
    if stated := declared.pythons:
        yield Found((str(stated.value), f"asks for Python {stated.value}"), stated.place)
    for visit in declared.build.given_as("py_limited_api"):
        if tag := re.fullmatch(r"cp3(\d\d)", visit.values.text(visit.node) or ""):
            yield Found((f">=3.{tag[1]}", f"tags the wheel {tag[0]}"), visit.place)
    for found in (*declared.to_build, *declared.to_run):
        is_numpy = name_of(found) == "numpy" and host().needs(found.value, RUNNING_PYTHON)
        if is_numpy and (python := _last_python_of_numpy(found.value.specifier)):
            words = f"asks for {found.value}, which has no wheel after Python {python}"
            yield Found((f"<={python}.99", words), found.place)


def _last_python_of_numpy(specifiers: SpecifierSet) -> str | None:
    rows = tables.table("numpy-pythons")
    releases = [f"1.{minor}.0" for minor in range(27)] + [f"2.{minor}.0" for minor in range(30)]
    releases += [it.version.removesuffix(".*") for it in specifiers if it.operator != "==="]
    newest = max(map(Version, specifiers.filter(releases)), default=None)
    return next((rows[last] for last in rows if newest and newest <= Version(last)), None)
