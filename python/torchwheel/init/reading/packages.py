"""The packages that a wheel is likely to have, and what importing each of them runs."""

import posixpath
import re

from torchwheel.init.reading.build import Build, texts_in
from torchwheel.init.reading.python_walk import Walk
from torchwheel.plan.project import as_module
from torchwheel.variants import plain_name


def walk_packages(build: Build) -> list[Walk]:
    walks = []
    for package in _packages(build):
        roots = [posixpath.dirname(package) or "."]
        walks.append(walk := Walk(build.scripts, roots, build.situation, calls=False))
        walk.start(f"{package}/__init__.py")
    return walks


def _packages(build: Build) -> list[str]:
    """The one with the distribution's name, or those that the build names, or the only one."""
    folders = {posixpath.dirname(name) for name in build.tree.own("/__init__.py")}
    tops = sorted(it for it in folders if posixpath.dirname(it) not in folders)
    tops = [it for it in tops if not any(it.startswith(f"{other}/") for other in tops)]
    by_name = as_module(plain_name(build.project.name or ""))
    words = " ".join([*texts_in(build.project.tool), *(text.value for text in build.strings)])
    for names in ([by_name], re.findall(r"\w+", words.replace("-", "_").lower())):
        if named := [top for top in tops if posixpath.basename(top).lower() in names]:
            return named
    return tops if len(tops) == 1 else []
