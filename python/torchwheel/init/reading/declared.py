"""The requirements that a project declares, wherever they stand."""

import contextlib
import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from torchwheel.init.evidence import Found, Place, Reach
from torchwheel.init.reading import poetry
from torchwheel.init.reading.build import Build, table_in, texts_in
from torchwheel.init.reading.python_walk import Visit
from torchwheel.init.reading.tree import beside
from torchwheel.system import value_at

Requirements = list[Found[Requirement]]
_MOST_FILES = 50
_LONGEST = 1000  # the parser of markers recurses


def name_of(found: Found[Requirement]) -> str:
    return canonicalize_name(found.value.name)


class Declared:
    """Markers are not evaluated here, since the Python is yet to be chosen."""

    def __init__(self, build: Build) -> None:
        self.build, self.tree, self.project = build, build.tree, build.project

    @cached_property
    def to_build(self) -> Requirements:
        return self._listed(self.project.build_requires)

    @cached_property
    def setup_requires(self) -> Requirements:
        """What the backend asks for once it runs."""
        found = self._for_setuptools("setup_requires")
        for values in self.build.python.files.values():
            if hook := values.script.definitions.get("get_requires_for_build_wheel"):
                found += self._computed(Visit(hook, values, Reach.ALWAYS))
        return found

    @cached_property
    def to_run(self) -> Requirements:
        found = self._listed(self.project.dependencies)
        found += self._poetry(self.build.tool("poetry", "dependencies"))
        for name in texts_in(self.build.tool("setuptools", "dynamic", "dependencies")):
            found += self.in_file(name)
        if "install-requires" in self.build.traits:
            found += self._for_setuptools("install_requires")
        return found

    @cached_property
    def ignored(self) -> Requirements:
        """An `install_requires` that setuptools drops, as the pyproject has a `[project]` table."""
        is_used = "install-requires" in self.build.traits
        return [] if is_used else self._for_setuptools("install_requires")

    @cached_property
    def optional(self) -> dict[str, Requirements]:
        """Extras and groups, by name."""
        document, groups = self.build.pyproject, {}
        for key in (("dependency-groups",), ("project", "optional-dependencies")):
            for name, items in table_in(value_at(document, *key)).items():
                listed = items if isinstance(items, list) else []
                groups[name] = self._listed(it for it in listed if isinstance(it, str))
        for name, group in table_in(self.build.tool("poetry", "group")).items():
            groups[name] = self._poetry(value_at(group, "dependencies"))
        for extras in self.build.given_as("extras_require"):
            behind = set(extras.script.sources_of(extras.node))
            for name in ("test", "tests", "testing", "dev", "torch"):
                for visit in self.build.given_as(name):
                    if visit.node in behind:
                        groups[name] = self._computed(visit)
        settings = self.tree.ini("setup.cfg")
        if settings.has_section("options.extras_require"):
            for name, text in settings.items("options.extras_require"):
                groups[name] = self._in_setup_cfg(text)
        return groups

    @cached_property
    def pythons(self) -> Found[SpecifierSet] | None:
        """The first statement of the Pythons that the project runs on."""
        place, file = self.tree.place_of, self.build.pyproject_name
        stated = [Found(self.project.requires_python, place(file, "requires-python"))]
        if isinstance(text := self.build.tool("poetry", "dependencies", "python"), str):
            stated.append(Found(poetry.specifiers(text), place(file, "python", text)))
        given = self.build.given_as("python_requires")
        stated += [Found(it.values.text(it.node) or "", it.place) for it in given]
        text = self.tree.ini("setup.cfg").get("options", "python_requires", fallback="")
        stated.append(
            Found(text.partition(";")[0].strip("\"' "), place("setup.cfg", "python_requires"))
        )
        for found in stated:
            with contextlib.suppress(InvalidSpecifier):
                if specifiers := SpecifierSet(found.value):
                    return Found(specifiers, found.place)
        return None

    def in_file(self, first: str) -> Requirements:
        """A file in pip's format, and those that it includes."""
        names = [posixpath.normpath(first)]
        found: Requirements = []
        for name in names:
            for number, line in enumerate(self.tree.text(name).split("\n"), 1):
                if included := re.match(r"\s*(?:-r\s*|--requirement[\s=]+)(\S+)", line):
                    other = beside(name, included[1])
                    names += [other] if other not in names and len(names) < _MOST_FILES else []
                found += _parsed(Found(_bare(line), Place(name, number)))
        return found

    def _listed(self, texts: Iterable[str]) -> Requirements:
        places = (Found(it, self.tree.place_of(self.build.pyproject_name, it)) for it in texts)
        return [requirement for found in places for requirement in _parsed(found)]

    def _poetry(self, table: object) -> Requirements:
        file = self.build.pyproject_name
        found: Requirements = []
        for name, text in poetry.requirements(table):
            if name != "python":
                found += _parsed(Found(text, self.tree.place_of(file, f"{name} =")))
        return found

    def _for_setuptools(self, key: str) -> Requirements:
        found = self._in_setup_cfg(self.tree.ini("setup.cfg").get("options", key, fallback=""))
        for visit in self.build.given_as(key):
            found += self._computed(visit)
        return found

    def _in_setup_cfg(self, text: str) -> Requirements:
        found = []
        if text.strip().startswith("file:"):
            for name in text.strip().removeprefix("file:").split(","):
                found += self.in_file(name.strip())
        for line in filter(None, map(_bare, text.split("\n"))):
            found += _parsed(Found(line, self.tree.place_of("setup.cfg", line)))
        return found

    def _computed(self, visit: Visit) -> Requirements:
        """Each string that goes into the value is a requirement, or names a file of them."""
        found = []
        for text in self.build.texts_behind(visit):
            if text.value.endswith((".txt", ".in")):
                ending = "/" + text.value.lstrip("./")
                names = [name for name in self.tree.files if f"/{name}".endswith(ending)]
                found += self.in_file(min(names, key=len)) if names else []
            else:
                for line in text.value.split("\n"):
                    found += _parsed(Found(_bare(line), text.place, text.reach))
        return found


def _bare(line: str) -> str:
    """Without the comments and options of pip's format."""
    return re.split(r"(?:^|\s)(?:#|--)", line)[0].strip(" \t\\")


def _parsed(text: Found[str]) -> Iterator[Found[Requirement]]:
    if 0 < len(text.value) <= _LONGEST:
        with contextlib.suppress(InvalidRequirement, RecursionError):
            yield Found(Requirement(text.value), text.place, text.reach)
