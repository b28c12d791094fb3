"""Find the configuration and read it, collecting every mistake rather than stopping at one."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchwheel.errors import UsageError
from torchwheel.findings import Finding
from torchwheel.plan.config.accelerators import fitted, stray_archs
from torchwheel.plan.config.bundles import bundling_mistakes, following_pypi
from torchwheel.plan.config.model import Config, Target, keys_of
from torchwheel.plan.config.values import PYPI
from torchwheel.system import read_toml
from torchwheel.variants import Variant
from torchwheel.variants.names import PATTERN, TARGET_NAME, variant_advice
from torchwheel.wording import counted, nearest, suggest

FILE_NAME = "torchwheel.toml"
_TARGET_KEYS = keys_of(Target)
_INHERITED_KEYS = {n: key for n, key in _TARGET_KEYS.items() if "target_only" not in key.metadata}
_PROJECT_KEYS = keys_of(Config)


class ConfigError(UsageError):
    """Every mistake in the configuration, at once."""

    def __init__(self, problems: Iterable[Finding]) -> None:
        # Targets inherit keys and share pyprojects, so one mistake can be found several times.
        self.problems = tuple(dict.fromkeys(problems))
        super().__init__(
            f"the configuration has {counted(len(self.problems), 'problem')}",
            evidence="\n".join(map(str, self.problems)),
        )


def config_problem(file: str, key: str, message: str) -> Finding:
    return Finding("configuration", file, f"{key}: {message}" if key else message)


def read_config(root: Path, problems: list[Finding]) -> Config:
    """Read the configuration in `root`. Mistakes go to `problems`, and their keys are left out."""
    if not (found := find_config(root)):
        raise UsageError(
            f"{root} has no {FILE_NAME}, and no [tool.torchwheel] in a pyproject.toml",
            fix=f'run this in the project\'s folder, or write a {FILE_NAME} with torch = "2.13.0" '
            "and [targets.cpu]",
        )
    file, prefix, table = found
    reader = _Reader(file, prefix, problems)
    reader.refuse_unknown(table, "", [*_INHERITED_KEYS, *_PROJECT_KEYS, "targets"])
    shared: dict[str, Any] = {"source": root} | reader.parse(table, "", _INHERITED_KEYS)
    targets, heirs = [], []
    for written, own in reader.target_tables(table.get("targets")):
        where, name = f"targets.{written}.", _normal(written)
        reader.refuse_unknown(own, where, _TARGET_KEYS)
        # What `archs` means depends on the variant, so `fitted` reads it.
        keys = shared | reader.parse({k: own[k] for k in own if k != "archs"}, where, _TARGET_KEYS)
        target = Target(name, keys.pop("variant", Variant(name)), **keys)
        if target.variant == PYPI:
            target = following_pypi(target)
        for key, message in bundling_mistakes(target).items():
            reader.complain(where + key if key in own else key, message)
        if target.is_flavour and Variant(name).is_supported:
            reader.complain(f"{where}variant", f"{name} is a variant itself; rename the target")
        if "torch" not in own and "torch" not in table:
            reader.complain("torch", 'is missing; name an exact release, such as torch = "2.13.0"')
        if target.variant.is_supported:
            target, mistakes = fitted(target, own)
            targets.append(target)
            heirs += [] if "archs" in own else [target]
            for key, message in mistakes.items():
                reader.complain(where + key, message)
    if stray := stray_archs(shared.get("archs", ()), targets, heirs):
        reader.complain("archs", stray)
    return Config(file, prefix, tuple(targets), **reader.parse(table, "", _PROJECT_KEYS))


def find_config(root: Path) -> tuple[Path, str, dict[str, Any]] | None:
    """The file, what precedes the keys in it, and their table."""
    own = root / FILE_NAME
    if own.exists():
        return own, "", _load(own)
    pyproject = root / "pyproject.toml"
    if pyproject.exists():
        tool = _load(pyproject).get("tool")
        if isinstance(tool, dict) and isinstance(table := tool.get("torchwheel"), dict):
            return pyproject, "tool.torchwheel.", table
    return None


def _load(path: Path) -> dict[str, Any]:
    try:
        return read_toml(path)
    except ValueError as error:
        raise ConfigError([config_problem(path.name, "", str(error))]) from None


@dataclass(frozen=True)
class _Reader:
    file: Path
    prefix: str
    problems: list[Finding]

    def complain(self, key: str, message: str) -> None:
        self.problems.append(config_problem(self.file.name, self.prefix + key, message))

    def refuse_unknown(self, table: Iterable[str], where: str, known: Iterable[str]) -> None:
        for name in table:
            if name in known:
                continue
            meant = nearest(name, [*known, *_TARGET_KEYS, *_PROJECT_KEYS])
            if name == "tool" and not (self.prefix or where):
                advice = (
                    f"is for a pyproject; in {FILE_NAME}, drop `tool.torchwheel` from the tables"
                )
            elif not meant or meant in known:
                advice = f"unknown key; {suggest(name, known)}"
            else:
                advice = "" if meant == name else f"unknown key; did you mean {meant!r}? That "
                advice += (
                    f"belongs in a [{self.prefix}targets.X] table"
                    if meant in _TARGET_KEYS
                    else "holds for all targets; move it above the first table"
                )
            self.complain(where + name, advice)

    def parse(
        self, table: Mapping[str, Any], where: str, keys: Mapping[str, dataclasses.Field[Any]]
    ) -> dict[str, Any]:
        parsed = {}
        for name, value in table.items():
            if key := keys.get(name):
                try:
                    folder = [self.file.parent] if "path" in key.metadata else []
                    parsed[key.name] = key.metadata["parse"](value, *folder)
                except ValueError as error:
                    self.complain(where + name, str(error))
        return parsed

    def target_tables(self, tables: object) -> list[tuple[str, dict[str, Any]]]:
        if not isinstance(tables, dict) or not tables:
            names = [it for it in tables if isinstance(it, str)] if isinstance(tables, list) else []
            names = [tables] if isinstance(tables, str) else names or ["cpu"]
            headers = " and ".join(f"[{self.prefix}targets.{name}]" for name in names)
            self.complain("targets", f"name at least one, each as a table: {headers}")
            return []
        found: list[tuple[str, dict[str, Any]]] = []
        for parts, own in tables_by_key(tables):
            written = ".".join(parts)
            key, name = f"targets.{written}", _normal(written)
            is_flavour = isinstance(own, dict) and "variant" in own
            if not (is_flavour or Variant(name).is_supported or name == PYPI.name):
                self.complain(key, f"is not a variant; {_variant_advice(written)}")
            elif not re.fullmatch(TARGET_NAME, name):
                self.complain(key, "ends up in a wheel's name, so use letters, digits and hyphens")
                continue
            elif any(name == _normal(earlier) for earlier, _ in found):
                self.complain(key, f"repeats the target {name}; merge the two")
                continue
            if isinstance(own, dict):
                found.append((written, own))
            else:
                self.complain(key, f"must be a table: [{self.prefix}targets.{name}]")
        return found


def tables_by_key(
    tables: Mapping[str, Any], stem: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each target's table, after the keys that lead to it, which together are its name.

    TOML reads [targets.rocm7.1] as a table "1" inside "rocm7". No setting begins with a digit.
    """
    for name, own in tables.items():
        items = own.items() if isinstance(own, dict) else ()
        inner = {key: it for key, it in items if key[:1].isdigit() and isinstance(it, dict)}
        if not inner:
            yield (*stem, name), own
        elif rest := {key: it for key, it in items if key not in inner}:
            yield (*stem, name), rest
        yield from tables_by_key(inner, (*stem, name))


def _normal(name: str) -> str:
    return name.strip().lower()


def _variant_advice(name: str) -> str:
    if flavoured := re.match(rf"({PATTERN})[-_]\w", _normal(name)):
        return f'to make it a flavour, add variant = "{flavoured[1]}" to its table'
    return variant_advice(_normal(name))
