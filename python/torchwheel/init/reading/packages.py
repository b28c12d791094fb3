"""The packages that a wheel is likely to have, and what importing each of them runs."""

import posixpath
import re

from torchwheel.init.reading.build import Build, texts_in
from torchwheel.init.reading.python_walk import Walk
from torchwheel.plan.project import PARENTS, as_module
from torchwheel.variants import plain_name


def walk_packages(build: Build) -> list[Walk]:
    walks = []
    packages = {f"{it}/__init__.py": posixpath.dirname(it) or "." for it in _packages(build)}
    for file, root in (packages | _plain_modules(build)).items():
        walks.append(walk := Walk(build.scripts, [root], build.situation, calls=False))
        walk.start(file)
    return walks


def _plain_modules(build: Build) -> dict[str, str]:
    """Each file of `py_modules`, and the folder that it is imported from."""
    names = [it.value for given in build.given_as("py_modules") for it in build.texts_behind(given)]
    names += texts_in(build.tool("setuptools", "py-modules"))
    places = {f"{parent}{name}.py": parent or "." for parent in PARENTS for name in names}
    return {file: root for file, root in places.items() if build.tree.has(file)}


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
