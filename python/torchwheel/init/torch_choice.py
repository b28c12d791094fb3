"""Choose the torch release for a project from the requirements that it declares."""

import ast
import configparser
import contextlib
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from torchwheel.errors import UsageError
from torchwheel.plan import Project, is_torch
from torchwheel.plan.config.values import torch_release
from torchwheel.system import read_text
from torchwheel.variants import RUNNING_PYTHON, Variant, facts, host
from torchwheel.variants.names import PATTERN

# For a project that admits it: the release that torchwheel's own tests build against.
DEFAULT_RELEASE = Version("2.13.0")


@dataclass(frozen=True)
class Choice:
    """A release, why it was chosen, and the variant if the project's pin names one."""

    release: Version
    reason: str
    variant: Variant | None = None

    @property
    def on_pypi(self) -> Variant:
        """The CUDA variant that `pip install torch` gives for this release."""
        last_patch = Version(f"{self.release.major}.{self.release.minor}.99")
        return Variant(facts.for_version("pypi-variant", last_patch))


def choose_torch(project: Project) -> Choice:
    """The first file that bounds torch decides. Raises UsageError if no release fits it."""
    for file, texts in _declarations(project):
        if specifiers := [s for requirement in _on_torch(texts) for s in requirement.specifier]:
            return _within(SpecifierSet(",".join(map(str, specifiers))), file)
    return Choice(DEFAULT_RELEASE, "The project does not name one")


def _within(declared: SpecifierSet, file: str) -> Choice:
    # A target supplies the local version, so "==2.9.1+cu128" has to admit 2.9.1.
    public = SpecifierSet(re.sub(r"\+[^,]*", "", str(declared)).replace("===", "=="))
    known = sorted(map(Version, facts.table("pypi-variant")), reverse=True)
    for release in (DEFAULT_RELEASE, *known, *_named_in(public)):
        if public.contains(release, prereleases=True):
            label = re.search(rf"\+({PATTERN})\b", str(declared))
            variant = Variant(label[1]) if label else None
            return Choice(release, f"{file} asks for torch{public}", variant)
    raise UsageError(
        f"{file} asks for torch{declared}, and no release that torchwheel knows of meets that",
        fix='correct the requirement, or pin the release to build against: "torch==X.Y.Z"',
    )


def _named_in(specifiers: SpecifierSet) -> Iterator[Version]:
    """The releases at the bounds, so that one that came out after this torchwheel is found."""
    for specifier in specifiers:
        with contextlib.suppress(InvalidVersion, ValueError):
            bound = Version(specifier.version.removesuffix(".*"))
            stage = bound.public.removeprefix(bound.base_version)
            yield torch_release(f"{bound.major}.{bound.minor}.{bound.micro}{stage}")


def _on_torch(texts: Iterable[str]) -> Iterator[Requirement]:
    for text in texts:
        with contextlib.suppress(InvalidRequirement):
            requirement = Requirement(text)
            if is_torch(text) and host().needs(requirement, RUNNING_PYTHON):
                yield requirement


def _declarations(project: Project) -> Iterator[tuple[str, Iterable[str]]]:
    """Each file's requirements, the most binding file first."""
    if project.pyproject:
        yield project.pyproject.name, (*project.build_requires, *project.dependencies)
    yield "setup.cfg", _in_setup_cfg(_text_of(project.folder / "setup.cfg"))
    yield "setup.py", _in_setup_py(_text_of(project.folder / "setup.py"))
    yield "requirements.txt", _lines(_text_of(project.folder / "requirements.txt"))


def _text_of(path: Path) -> str:
    try:
        return read_text(path)
    except ValueError:  # absent or unreadable, and so no help
        return ""


def _lines(text: str) -> list[str]:
    """Without the comments and options of pip's format."""
    lines = text.replace("\\\n", " ").splitlines()
    return [re.split(r"(?:^|\s)(?:#|--)", line)[0].strip() for line in lines]


def _in_setup_cfg(text: str) -> list[str]:
    parser = configparser.RawConfigParser()
    with contextlib.suppress(configparser.Error):
        parser.read_string(text)
    keys = ("setup_requires", "install_requires")
    return [line for key in keys for line in _lines(parser.get("options", key, fallback=""))]


def _in_setup_py(text: str) -> list[str]:
    """The strings in the lists that are given as `install_requires` or `setup_requires`."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about the project's escape sequences
            nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError):
        return []
    variables = {
        target.id: node.value
        for node in nodes
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    given = [
        variables.get(node.value.id) if isinstance(node.value, ast.Name) else node.value
        for node in nodes
        if isinstance(node, ast.keyword) and node.arg in {"install_requires", "setup_requires"}
    ]
    return [
        item.value
        for value in given
        if isinstance(value, ast.List | ast.Tuple)
        for item in value.elts
        if isinstance(item, ast.Constant) and isinstance(item.value, str)
    ]
