"""Parsers for configuration values. Each raises ValueError with the remedy in its message."""

import re
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchwheel.findings.rules import parse_waivers
from torchwheel.variants import Arch, Variant, facts, parse_archs
from torchwheel.variants.names import variant_advice
from torchwheel.wording import redact, suggest

_FIRST_STABLE_ABI = Version("2.9")
_SET_BY_THE_TOOL = {
    "TORCH_CUDA_ARCH_LIST": "archs",
    "CUDAARCHS": "archs",
    "TORCHWHEEL_TORCH_VERSION": "torch",
    "TORCHWHEEL_STABLE_ABI": "stable-abi",
    "TORCHWHEEL_TARGET": "targets",
    "TORCHWHEEL_FLAVOUR": "targets",
}
JOB_VARIABLES = ("MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL")
_SECONDS = {"h": 3600, "m": 60, "s": 1}
_CHECKS_OF_A_WHEEL = ("audit", "import", "smoke", "tests", "glibc", "floor", "old-cpu", "gpu")


def string(value: object) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise ValueError(f"expected a string in quotes, found {value!r}")
    return str(value)


def strings(value: object) -> tuple[str, ...]:
    """A list of strings, or one alone."""
    items = value if isinstance(value, list) else [value]
    return tuple(dict.fromkeys(string(item).strip() for item in items))


def boolean(value: object) -> bool:
    if isinstance(value, bool):
        return value
    raise ValueError(f"expected true or false, without quotes; found {value!r}")


def one_of(*choices: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        if (word := string(value).strip().lower()) not in choices:
            raise ValueError(f"{value!r} is not known; {suggest(word, choices)}")
        return word

    return parse


def format_version(newest: int) -> Callable[[object], int]:
    def parse(value: object) -> int:
        if type(value) is not int or not 1 <= value <= newest:
            raise ValueError(f"this torchwheel reads format {newest}, not {value!r}; upgrade it")
        return value

    return parse


def torch_release(text: str) -> Version:
    if re.fullmatch(r"\d+\.\d+\.\d+((a|b|rc)\d+)?(\.dev\d+)?", text):
        return Version(text)
    numbers = re.search(r"(\d+\.\d+)(\.\d+)?", text)
    example = f"{numbers[1]}{numbers[2] or '.0'}" if numbers else "2.13.0"
    reason = "the target names the variant" if "+" in text else "a patch release can change the ABI"
    raise ValueError(f'{text!r} is not an exact release ({reason}); write "{example}", in quotes')


def torch_releases(value: object) -> tuple[Version, ...]:
    return tuple(dict.fromkeys(map(torch_release, _at_least_one(value))))


def pythons(value: object) -> tuple[str, ...]:
    """Oldest first, because an abi3 wheel is built on the oldest Python that it serves."""
    versions = _at_least_one(value)
    for version in versions:
        if not re.fullmatch(r"3\.(9|[1-9]\d)t?", version):
            raise ValueError(f'{version!r} is not a Python from 3.9 on, such as "3.12" or "3.14t"')
    return tuple(sorted(versions, key=lambda v: (v.endswith("t"), Version(v.removesuffix("t")))))


def stable_abi(value: object) -> Version | None:
    if value is False:
        return None
    floor = re.fullmatch(r"(\d+\.\d+)(\.0)?", value.strip()) if isinstance(value, str) else None
    if not floor:
        raise ValueError(f'expected the oldest torch to support, such as "2.10"; found {value!r}')
    if Version(floor[1]) < _FIRST_STABLE_ABI:
        raise ValueError(f'the stable ABI begins with torch {_FIRST_STABLE_ABI}; write "2.10"')
    return Version(floor[1])


def archs(value: object) -> tuple[Arch, ...]:
    if parsed := parse_archs(strings(value)):
        return parsed
    raise ValueError("names no arch; list some, or remove the key for the default")


def variant(value: object) -> Variant:
    if not (named := Variant(string(value).strip().lower())).is_supported:
        raise ValueError(f"{value!r} is not a variant; {variant_advice(named.name)}")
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
            example = '"libnuma" or "suitesparse >=7"'
            raise ValueError(f"{redact(text)!r} is not a conda-forge package such as {example}")
    return tuple(text.lower() for text in texts)


def relative_patterns(value: object) -> tuple[str, ...]:
    for text in (texts := strings(value)):
        if not text.strip("./") or text.startswith(("/", "~", "!")) or "\\" in text:
            example = '"src/ops/_generated.py" or "third_party/**/*.h"'
            raise ValueError(f"{text!r} is not a pattern from this file's folder, like {example}")
        if any("**" in part and part != "**" for part in text.split("/")):
            raise ValueError(f"in {text!r}, ** must stand alone between slashes: **/*.py")
    return texts


def address(value: object) -> str:
    if not re.fullmatch(r"(https?|file)://\S+", text := string(value).strip()):
        shown = redact(text) if "://" in text else text.rpartition("@")[2]
        raise ValueError(
            f"{shown!r} is not a URL; start it with https://, and write a space as %20"
        )
    return text


def addresses(value: object) -> tuple[str, ...]:
    return tuple(map(address, strings(value)))


def torch_index(value: object) -> str:
    return "pypi" if string(value).strip().lower() == "pypi" else address(value)


def check_ids(value: object) -> tuple[str, ...]:
    return tuple(map(one_of(*_CHECKS_OF_A_WHEEL), strings(value)))


def waivers(value: object) -> tuple[str, ...]:
    return parse_waivers(strings(value))


def suffix(value: object) -> str:
    if not re.fullmatch(r"([-_.][-_.\w]*[^\W_])?", text := string(value), re.ASCII):
        raise ValueError(f'{text!r} cannot end a distribution name; write "" or the like of "-gpu"')
    return text


def size(value: object) -> int:
    if not (found := re.fullmatch(r"([1-9]\d*) ?([KMG])iB", str(value).strip())):
        raise ValueError(f'expected a size such as "250 MiB", in KiB, MiB or GiB; found {value!r}')
    return int(found[1]) << {"K": 10, "M": 20, "G": 30}[found[2]]


def duration(value: object) -> int:
    """In seconds."""
    text = str(value).lower().replace(" ", "")
    parts = re.findall(r"(\d+)([hms])", text) if re.fullmatch(r"(\d{1,6}[hms])+", text) else []
    if seconds := sum(int(number) * _SECONDS[unit] for number, unit in parts):
        return seconds
    raise ValueError(f'expected a time such as "90s", "20m" or "1h30m"; found {value!r}')


def folder(path: Path) -> Path:
    if not path.is_dir():
        raise ValueError(f"there is no folder {path}{_near_path(path)}")
    return path


def file(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"there is no file {path}{_near_path(path)}")
    return path


def requirements(value: object) -> tuple[str, ...]:
    for text in (texts := strings(value)):
        try:
            Requirement(text)
        except InvalidRequirement:
            raise ValueError(f'{text!r} is not a requirement such as "pytest>=8"') from None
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
            raise ValueError(f"runs without a shell, so {word!r} has no meaning; use a script")
    return tuple(words)


def environment(value: object) -> dict[str, str]:
    variables = {name: _scalar(item, ("0", "1")) for name, item in _table(value).items()}
    for name, text in variables.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise ValueError(f"{name!r} is not the name of an environment variable")
        if name in _SET_BY_THE_TOOL:
            raise ValueError(f"torchwheel sets {name}; use the `{_SET_BY_THE_TOOL[name]}` key")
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
    if items := strings(value):
        return items
    raise ValueError("the list is empty; name at least one")


def _near_path(path: Path) -> str:
    siblings = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
    advice = suggest(path.name, siblings)
    return f"; {advice}" if advice.endswith("?") else ""
