"""Parsers for configuration values. Each raises ValueError with the remedy in its message."""

import contextlib
import os
import re
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchwheel.findings.rules import parse_waivers
from torchwheel.plan.config import guesses
from torchwheel.variants import PLATFORMS, Accelerator, Cuda, GpuArch, Variant, facts
from torchwheel.variants.mentions import words_in_name
from torchwheel.variants.names import ACCELERATORS, variant_advice
from torchwheel.wording import nearest, redact, suggest

PYPI = Variant("pypi")  # for each release, the variant that PyPI has

# The schema for editors has these too, so JavaScript must read them alike.
RELEASE = r"\d+\.\d+\.\d+((a|b|rc)\d+)?(\.dev\d+)?"
PYTHON = r"3\.(9|[1-9]\d)t?"
URL = r"(https?|file)://\S+"
SUFFIX = r"([-_.][-_.\w]*[^\W_])?"
SIZE = r"([1-9]\d*) ?([KMG])iB"
DURATION = r"(\d{1,6}[hms])+"
VARIABLE = r"[A-Za-z_]\w*"

_FIRST_STABLE_ABI = Version("2.9")
SET_BY_THE_TOOL = {
    "TORCH_CUDA_ARCH_LIST": "archs",
    "CUDAARCHS": "archs",
    "TORCHWHEEL_TORCH_VERSION": "torch",
    "TORCHWHEEL_STABLE_ABI": "stable-abi",
    "TORCHWHEEL_TARGET": "targets",
    "TORCHWHEEL_FLAVOUR": "targets",
}
JOB_VARIABLES = ("MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL")
CHECKS_OF_A_WHEEL = ("audit", "import", "smoke", "tests", "glibc", "floor", "old-cpu", "gpu")


def string(value: object) -> str:
    if not isinstance(value, str) or "\0" in value:
        shown = str(value).lower() if isinstance(value, bool) else repr(value)
        raise ValueError(
            f"expected a string{' in quotes' if type(value) is int else ''}, found {shown}"
        )
    return str(value)


def strings(value: object) -> tuple[str, ...]:
    """A list of strings, or one alone."""
    items = value if isinstance(value, list) else [value]
    return tuple(dict.fromkeys(string(item).strip() for item in items))


def boolean(value: object) -> bool:
    if isinstance(value, bool):
        return value
    raise ValueError(f"expected true or false, without quotes; found {value!r}")


class OneOf:
    """The parser of a word among a few."""

    def __init__(self, *choices: str) -> None:
        self.choices = choices

    def __call__(self, value: object) -> str:
        if (word := string(value).strip().lower()) not in self.choices:
            raise ValueError(f"{value!r} is not known; {suggest(word, self.choices)}")
        return word


def format_version(newest: int) -> Callable[[object], int]:
    def parse(value: object) -> int:
        if type(value) is not int or not 1 <= value <= newest:
            is_later = type(value) is int and value > newest
            advice = "upgrade it" if is_later else guesses.write(newest)
            raise ValueError(f"this torchwheel reads format {newest}, not {value!r}; {advice}")
        return value

    return parse


def torch_release(text: str, among: object = None) -> Version:
    """`among` is the whole value, if the text is one of several."""
    if re.fullmatch(RELEASE, text):
        return Version(text)
    reason = "the target names the variant" if "+" in text else "a patch release can change the ABI"
    advice = guesses.rewritten(among or text, guesses.torch_release) or 'name one, such as "2.13.0"'
    raise ValueError(f"{text!r} is not an exact release ({reason}); {advice}, in quotes")


def torch_releases(value: object) -> tuple[Version, ...]:
    return tuple(dict.fromkeys(torch_release(text, value) for text in _at_least_one(value)))


def pythons(value: object) -> tuple[str, ...]:
    """Oldest first, because an abi3 wheel is built on the oldest Python that it serves."""
    versions = _at_least_one(value)
    for version in versions:
        if not re.fullmatch(PYTHON, version):
            advice = (
                guesses.rewritten(value, guesses.python) or 'list each, such as "3.12" or "3.14t"'
            )
            raise ValueError(f"{version!r} is not a Python from 3.9 on; {advice}")
    return tuple(sorted(versions, key=lambda v: (v.endswith("t"), Version(v.removesuffix("t")))))


def platforms(value: object) -> tuple[str, ...]:
    known = [platform.machine for platform in PLATFORMS]
    names = [text.lower() for text in _at_least_one(value)]
    for name in names:
        if name in known:
            continue
        meant = [*dict.fromkeys(map(guesses.processor, names))]
        advice = guesses.write(meant) if all(meant) else suggest(name, known)
        if re.search("win|mac|osx|musl", name):
            advice = "it builds only for Linux with glibc, so take this one out"
        raise ValueError(f"{name!r} is not a processor that torchwheel builds for; {advice}")
    return tuple(dict.fromkeys(names))


def stable_abi(value: object) -> Version | None:
    if value is False:
        return None
    floor = guesses.minor_release(str(value))
    if floor and Version(floor) < _FIRST_STABLE_ABI:
        first = str(_FIRST_STABLE_ABI)
        raise ValueError(
            f"the stable ABI begins with torch {first}; {guesses.write(first)}, or later"
        )
    if not floor or str(value).strip() not in {floor, f"{floor}.0"}:
        advice = guesses.write(floor) if floor else 'name it, such as "2.10", or write false'
        raise ValueError(f"expected the oldest torch to support, found {value!r}; {advice}")
    return Version(floor)


def archs(value: object, own: Accelerator | None = None) -> tuple[GpuArch, ...]:
    """Those of a target are for its `own` GPUs. At the top, each family's may stand together."""
    texts = strings(_numbers_as_text(value))
    if not (words := GpuArch.words(texts)):
        raise ValueError("names no arch; list some, or remove the key for the default")
    kinds = {word: _kind_of_arch(word) for word in words}
    for word, kind in kinds.items():
        if not kind:
            advice = guesses.arch_advice(texts, type(own) if own else guesses.kind_meant(word))
            raise ValueError(f"{word!r} is not a GPU arch; {advice}")
        if own and not isinstance(own, kind):
            raise ValueError(
                f"{word!r} is an arch for {kind.brand}, and this target is for {own.brand}; "
                f"name archs such as {guesses.examples(type(own))}"
            )
    by_kind = {kind: [it for it in words if kinds[it] is kind] for kind in ACCELERATORS}
    return tuple(arch for kind, its in by_kind.items() for arch in kind.parse_archs(its))


def _kind_of_arch(word: str) -> type[Accelerator] | None:
    for kind in ACCELERATORS:
        with contextlib.suppress(ValueError):
            if kind.parse_archs([word]):
                return kind
    return None


def variant(value: object) -> Variant:
    named = Variant(string(_numbers_as_text(value)).strip().lower())
    if not named.is_supported and named != PYPI:
        raise ValueError(f"{value!r} is not a variant; {variant_advice(named.name)}")
    return named


def variants_by_release(value: object) -> dict[str, Variant]:
    """TOML reads an unquoted 2.17.0 as nested tables."""
    if not isinstance(value, dict):
        raise ValueError(f'expected a table such as {{ "2.17.0" = "cu134" }}, found {value!r}')  # noqa: TRY004
    named = {str(torch_release(key)): variant(it) for key, it in _flatten(value, "")}
    if other := next((it for it in named.values() if not it.accelerator.is_on_pypi), None):
        raise ValueError(f"{other.name!r} is not a CUDA variant; name one, such as cu130")
    return named


def manylinux(value: object) -> str:
    """Without quotes, TOML reads 2_34 as the number 234."""
    known = {glibc.replace(".", "_"): glibc for glibc in facts.table("old-runtimes")}
    found = re.fullmatch(r"(?:manylinux_)?2[._]?(\d+)", str(value).strip().lower())
    if not found or f"2_{found[1]}" not in known:
        choices = ", ".join(f'"{name}"' for name in known)
        raise ValueError(f"{value!r} is not a level that torchwheel builds for; write {choices}")
    return known[f"2_{found[1]}"]


def conda_specs(value: object) -> tuple[str, ...]:
    for text in (texts := strings(value)):
        if not re.fullmatch(r"\w[\w.+-]*(\s*[\s<>=!~][\w\s.*,|<>=!~+]+)?", text, re.ASCII):
            advice = 'name one, such as "libnuma" or "suitesparse >=7"'
            if text.startswith("conda-forge::"):
                advice = guesses.write([it.removeprefix("conda-forge::") for it in texts])
            raise ValueError(f"{redact(text)!r} is not a conda-forge package; {advice}")
    return tuple(text.lower() for text in texts)


def relative_patterns(value: object) -> tuple[str, ...]:
    for text in (texts := strings(value)):
        if not text.strip("./") or text.startswith(("/", "~", "!")) or "\\" in text:
            example = '"src/ops/_generated.py" or "third_party/**/*.h"'
            raise ValueError(f"{text!r} is not a pattern from this file's folder, like {example}")
        if any("**" in part and part != "**" for part in text.split("/")):
            advice = guesses.write([*map(guesses.recursive_pattern, texts)])
            raise ValueError(f"in {text!r}, ** must stand alone between slashes; {advice}")
    return texts


def address(value: object) -> str:
    if not re.fullmatch(URL, text := string(value).strip()):
        shown = redact(text) if "://" in text else text.rpartition("@")[2]
        advice = "start it with https://, and write a space as %20"
        if text.startswith("/"):
            advice = f"for a folder or file of this machine, use {Path(text).as_uri()!r}"
        elif "://" not in text and not re.match(r"[\w-]+[.:]\w|localhost", shown):
            advice = "give the whole of one, with https:// or file://"
        raise ValueError(f"{shown!r} is not a URL; {advice}")
    return text


def addresses(value: object) -> tuple[str, ...]:
    return tuple(map(address, strings(value)))


def torch_index(value: object) -> str:
    return "pypi" if string(value).strip().lower() == "pypi" else address(value)


def check_ids(value: object) -> tuple[str, ...]:
    return tuple(map(OneOf(*CHECKS_OF_A_WHEEL), strings(value)))


def waivers(value: object) -> tuple[str, ...]:
    return parse_waivers(strings(value))


def suffix(value: object) -> str:
    text = str(value)
    if not isinstance(value, str) or not re.fullmatch(SUFFIX, text, re.ASCII):
        meant = {"False": "", "True": None}.get(text, guesses.suffix(text))
        advice = "remove the key for the target's name" if meant is None else guesses.write(meant)
        raise ValueError(f"{value!r} cannot end a distribution name; {advice}")
    return text


def size(value: object) -> int:
    if not (found := re.fullmatch(SIZE, str(value).strip())):
        meant = guesses.size(str(value))
        advice = guesses.write(meant) if meant else 'give a number and a unit, such as "250 MiB"'
        raise ValueError(f"expected a size in KiB, MiB or GiB, found {value!r}; {advice}")
    return int(found[1]) << {"K": 10, "M": 20, "G": 30}[found[2]]


def duration(value: object) -> int:
    """In seconds."""
    text = str(value).lower().replace(" ", "")
    parts = re.findall(r"(\d+)([hms])", text) if re.fullmatch(DURATION, text) else []
    if seconds := sum(int(number) * guesses.SECONDS[unit] for number, unit in parts):
        return seconds
    meant = guesses.duration(str(value))
    advice = guesses.write(meant) if meant else 'give its unit, such as "90s", "20m" or "1h30m"'
    raise ValueError(f"expected a time, found {value!r}; {advice}")


def folder(value: object, root: Path) -> Path:
    return _path(value, root, "folder", Path.is_dir)


def file(value: object, root: Path) -> Path:
    return _path(value, root, "file", Path.is_file)


def requirements(value: object) -> tuple[str, ...]:
    for text in (texts := strings(value)):
        try:
            Requirement(text)
        except InvalidRequirement:
            advice = 'give each a string of its own, such as "pytest>=8"'
            raise ValueError(f"{text!r} is not a requirement; {advice}") from None
    return texts


def requirements_besides_torch(value: object) -> tuple[str, ...]:
    if any(canonicalize_name(Requirement(text).name) == "torch" for text in requirements(value)):
        raise ValueError("cannot name torch itself; give the target a `torch` key")
    return strings(value)


def command(value: object) -> tuple[str, ...]:
    """Split as a shell would. No shell runs it, so a path with spaces stays one argument."""
    if isinstance(value, list):
        return tuple(map(string, value))
    try:
        words = shlex.split(string(value))
    except ValueError as error:
        raise ValueError(f"cannot be split into arguments: {error}") from None
    for position, word in enumerate(words):
        is_assignment = position == 0 and re.match(r"\w+=", word)
        if is_assignment or word in {"&&", "||", ";", "|", "&", ">", ">>", "<", "2>&1"}:
            advice = f"use a script, or {guesses.write(['sh', '-c', value])}"
            raise ValueError(f"runs without a shell, so {word!r} has no meaning; {advice}")
    return tuple(words)


def environment(value: object) -> dict[str, str]:
    variables = {name: _scalar(item, ("0", "1")) for name, item in _table(value).items()}
    for name, text in variables.items():
        if not re.fullmatch(VARIABLE, name, re.ASCII):
            raise ValueError(f"{name!r} is not the name of an environment variable")
        if name in SET_BY_THE_TOOL:
            key = SET_BY_THE_TOOL[name]
            further = (
                f": {guesses.arch_advice([guesses.with_cmakes_ptx(name, text)], Cuda)}"
                if key == "archs"
                else ""
            )
            raise ValueError(f"torchwheel sets {name}; use the `{key}` key{further}")
        if name in JOB_VARIABLES and not re.fullmatch(r"[1-9][0-9]*", text):
            raise ValueError(f"{name} is {text!r}; give a number of compiles, from 1")
    return variables


def config_settings(value: object) -> dict[str, str | list[str]]:
    return dict(_flatten(_table(value), ""))


def _flatten(table: dict[str, object], prefix: str) -> Iterator[tuple[str, str | list[str]]]:
    """TOML reads an unquoted `cmake.define.X` as nested tables; a backend wants it whole."""
    for name, item in table.items():
        if isinstance(item, dict):
            yield from _flatten(item, f"{prefix}{name}.")
        elif isinstance(item, list):
            yield prefix + name, list(map(string, item))
        else:
            yield prefix + name, _scalar(item, ("false", "true"))


def _scalar(value: object, booleans: tuple[str, str]) -> str:
    if isinstance(value, bool):
        return booleans[value]
    return str(value) if isinstance(value, int) else string(value)


def _table(value: object) -> dict[str, object]:
    if isinstance(value, dict):
        return value
    raise ValueError(f'expected a table such as {{ NAME = "value" }}, found {value!r}')


def _at_least_one(value: object) -> tuple[str, ...]:
    if items := strings(_numbers_as_text(value)):
        return items
    raise ValueError("the list is empty; name at least one")


def _numbers_as_text(value: object) -> object:
    """For a key that no whole number suits, so that quotes are not the advice."""
    if isinstance(value, list):
        return [*map(_numbers_as_text, value)]
    return str(value) if type(value) is int else value


def _path(value: object, root: Path, kind: str, is_one: Callable[[Path], bool]) -> Path:
    if is_one(path := Path(os.path.normpath(root / string(value)))):
        return path
    siblings = filter(is_one, path.parent.iterdir()) if path.parent.is_dir() else ()
    # The pyproject of another variant is spelt much alike, and is not what was meant.
    own = words_in_name(path.name)
    names = [it.name for it in siblings if not own or words_in_name(it.name) == own]
    near = nearest(path.name, names)
    advice = f"; did you mean {os.path.relpath(path.with_name(near), root)!r}?" if near else ""
    raise ValueError(f"there is no {kind} {path}{advice}")
