"""A project that ships aarch64 wheels already. The key is only suggested: it doubles the work."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from torchwheel.init.evidence import Place, Setting
from torchwheel.init.reading.tree import Tree
from torchwheel.variants import PLATFORMS

_SETTINGS = ("pyproject*.toml", "*cibuildwheel*.toml")
_CI = (".github/workflows/*.y*ml", ".circleci/*.yml", ".gitlab-ci.yml", ".cirrus.yml")
# `arm64` alone is Apple's name, and a marker on a requirement ships nothing.
_IN_SETTINGS = re.compile(r"^\s*(linux\.)?(archs|build)\s*=\s*(\[[^\]]*|.*)aarch64", re.MULTILINE)
_IN_CI = re.compile(r"aarch64(?!-apple)|ubuntu-[\d.]+-arm\b|linux/arm64")
_MAKES_WHEELS = re.compile(r"cibuildwheel|auditwheel|bdist_wheel|manylinux|(-m|uv) build|pip wheel")
_NOT_A_BUILD = re.compile(r"(?im)(^|\s)#.*|^.*\bCIBW_SKIP\b.*")


def guess(tree: Tree) -> Iterator[Setting]:
    if place := next(_signs(tree), None):
        comment = f"{place} builds for aarch64. This would cross-compile those wheels here too."
        yield Setting((comment,), "platforms", [it.machine for it in PLATFORMS], is_live=False)


def _signs(tree: Tree) -> Iterator[Place]:
    for name in _named(tree, _SETTINGS):
        text = _NOT_A_BUILD.sub(_line_ends, tree.text(name))
        if "cibuildwheel" in text and (found := _IN_SETTINGS.search(text)):
            yield Place(name, text.count("\n", 0, found.end()) + 1)
    for name in _named(tree, _CI):
        text = _NOT_A_BUILD.sub(_line_ends, tree.text(name))
        if _MAKES_WHEELS.search(text) and (found := _IN_CI.search(text)):
            yield Place(name, text.count("\n", 0, found.end()) + 1)


def _named(tree: Tree, patterns: tuple[str, ...]) -> list[str]:
    return [name for name in tree.files if any(fnmatchcase(name, it) for it in patterns)]


def _line_ends(found: re.Match[str]) -> str:
    return "\n" * found[0].count("\n")
