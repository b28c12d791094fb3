"""The questions that `diagnoses.toml` puts to a project, where a log alone cannot tell."""

import functools
import json
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

import pycxxfilt
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchwheel.findings.diagnosis import Lookup, Words
from torchwheel.install.locate import lacks_headers
from torchwheel.plan import Cell
from torchwheel.plan.project import PARENTS, as_module, shipped_packages, words_for
from torchwheel.system.git import Checkout
from torchwheel.system.storage import Workspace
from torchwheel.toolchain.cuda.gpus import StandInGpus
from torchwheel.variants import Cuda, facts
from torchwheel.wheel.built import is_library_name

_FIRST_WITH_STATIC_STUBS = 13
_CUDA_SOURCE = re.compile(r"\.(cu|cuh|h|hpp|inl)$")
# What precedes the project's own part of a path in a build.
_WORK_PLACE = re.compile(
    r".*/(site-packages|\.torchwheel/work/[^/]+/(parent/)?tree)/|^(\.\./)+(tree/)?"
)


@dataclass(frozen=True)
class Lookups:
    """Each answers with words for the message, or with None if the diagnosis does not fit."""

    cell: Cell
    root: Path

    def by_name(self) -> dict[str, Lookup]:
        return {
            "asked-for-an-arch": self._asked_for_an_arch,
            "told-of-a-gpu": self._told_of_a_gpu,
            "cpu-target": self._cpu_target,
            "ignored": self._ignored,
            "in-checkout": self._in_checkout,
            "in-libraries": self._in_libraries,
            "kernel-template": self._kernel_template,
            "newer-glibc": self._newer_glibc,
            "own-package": self._own_package,
            "package": self._package,
            "python-without-headers": self._python_without_headers,
            "renamed": self._renamed,
            "requirement": self._requirement,
        }

    def _asked_for_an_arch(self, _: Words) -> Words | None:
        question = self._gpus.question_for_an_arch()
        return {"question": question, "first": self._gpus.capabilities[0]} if question else None

    def _told_of_a_gpu(self, _: Words) -> Words | None:
        return {} if self._gpus.note() else None

    def _cpu_target(self, _: Words) -> Words | None:
        return None if self.cell.accelerator.has_gpu else {"target": self.cell.target.name}

    def _ignored(self, words: Words) -> Words | None:
        """The file that was wanted, if it is here and was not staged."""
        top = self._checkout.top
        for wanted in _wanted(words):
            # A module has its place. A header may be on any include path.
            places = [it.folder / parent for it in self.cell.projects for parent in PARENTS]
            if "file" in words:
                places += [top, *self._places_of_ignored]
            for path in (Path(os.path.normpath(place / wanted)) for place in places):
                if self._is_left_out(path):
                    whole = path.parent if "module" in words and path.stem == "__init__" else path
                    return {"path": os.path.relpath(whole, self.root)}
        return None

    def _in_checkout(self, words: Words) -> Words | None:
        folder = self.cell.project.folder
        for wanted in _wanted(words):
            for parent in PARENTS:
                if (folder / parent / wanted).is_file() and wanted.parts[0] != "tests":
                    return words_for(Path(parent), wanted)
        return None

    def _in_libraries(self, words: Words) -> Words | None:
        """Some packages keep their headers apart, as in include/eigen3."""
        headers = Workspace(self.root).work(self.cell.id) / "libraries" / "include"
        folders = sorted(headers.glob("*/")) if self.cell.target.libraries else []
        folder = next((it for it in folders if (it / words["header"]).is_file()), None)
        if not folder:
            return None
        name = "C_INCLUDE_PATH" if words["includer"].endswith(".c") else "CPLUS_INCLUDE_PATH"
        paths = filter(
            None, (self.cell.target.env.get(name), f"{{libraries}}/include/{folder.name}")
        )
        return {"setting": f"{name} = {json.dumps(':'.join(paths))}"}

    def _own_package(self, words: Words) -> Words | None:
        names = {package.name for package in shipped_packages(self.cell.project.folder)}
        return {} if words["module"].partition(".")[0] in names else None

    def _package(self, words: Words) -> Words:
        """The folder that is most likely meant to be the wheel's package."""
        project = self.cell.project
        names = [words.get("package"), re.sub(r"[-.]", "_", project.name or "")]
        named = (Path(parent, name) for name in names if name for parent in PARENTS)
        found = (
            it
            for it in (*named, *shipped_packages(project.folder))
            if (project.folder / it).is_dir()
        )
        # With none in the checkout, it is to be made where the build has put the library.
        package = next(found, Path(next(filter(None, names), as_module(project.folder.name))))
        return words_for(package.parent, PurePosixPath(package.name))

    def _renamed(self, words: Words) -> Words | None:
        cell, asked = self.cell, words["name"]
        names = [it.name for it in cell.projects if it.name]
        names = names or [package.name for package in shipped_packages(cell.project.folder)]
        renamed = canonicalize_name(cell.rename(asked))
        is_own = any(canonicalize_name(cell.rename(name)) == renamed for name in names)
        return {} if is_own and renamed != canonicalize_name(asked) else None

    def _requirement(self, words: Words) -> Words | None:
        """The value of each key that can bring a module's package, once it does."""
        name, target = words["name"], self.cell.target
        if name.startswith("_") or name in {"torch", *sys.stdlib_module_names}:
            return None
        package = facts.table("packages-of-modules").get(name, name)
        lists = {
            "add-dependencies": target.add_dependencies,
            "build-requires": target.build_requires,
            "test-requires": target.test_requires,
        }
        return {key: json.dumps([*dict.fromkeys([*it, package])]) for key, it in lists.items()}

    def _kernel_template(self, words: Words) -> Words | None:
        """Any template can lack an instance. It is a kernel if a source declares it as one."""
        cuda = self.cell.accelerator
        if not isinstance(cuda, Cuda) or cuda.version.major < _FIRST_WITH_STATIC_STUBS:
            return None
        text = re.sub(r"\b_Z\w{,2000}\b", _demangled, words["evidence"])
        names = re.findall(r"\bvoid (?:[\w:]+::)?(\w+)<", text)
        return next(({"name": name} for name in names if name in self._kernels), None)

    def _newer_glibc(self, words: Words) -> Words | None:
        if not self.cell.target.is_managed:
            return None
        first, *rest = words["evidence"].partition("did you mean")[0].splitlines()
        # Under its own line, the audit lists symbols and a compiler quotes source.
        names = [*re.findall(r"\w+", first), *map(str.strip, rest)]
        own = Version(self.cell.platform.glibc)
        for came, patterns in reversed(facts.table("glibc-functions").items()):
            new = [name for name in names if any(fnmatchcase(name, it) for it in patterns)]
            if new and Version(came) > own:
                level = next(
                    it for it in facts.table("old-runtimes") if Version(it) >= Version(came)
                )
                return {
                    "name": new[0],
                    "came": came,
                    "own": str(own),
                    "level": level.replace(".", "_"),
                }
        return None

    def _python_without_headers(self, _: Words) -> Words | None:
        python = Workspace(self.root).work(self.cell.id) / "build-env/bin/python"
        return {} if python.exists() and lacks_headers(python, self.cell.python) else None

    @property
    def _gpus(self) -> StandInGpus:
        return StandInGpus(self.cell.target, Workspace(self.root).work(self.cell.id))

    @functools.cached_property
    def _checkout(self) -> Checkout:
        folders = [project.folder for project in self.cell.projects]
        return Checkout.scan(self.root, Path(os.path.commonpath(folders)))

    @functools.cached_property
    def _ignored_paths(self) -> list[Path]:
        return self._checkout.ignored_in(self._checkout.top)

    @functools.cached_property
    def _places_of_ignored(self) -> list[Path]:
        """The folders from which a relative name could lead to something that git ignores."""
        top = self._checkout.top
        around = (place for path in self._ignored_paths for place in (path, *path.parents))
        return sorted({place for place in around if place.is_relative_to(top)})

    def _is_left_out(self, path: Path) -> bool:
        if not (path.is_file() and any(map(path.is_relative_to, self._ignored_paths))):
            return False
        checkout, patterns = self._checkout, self.cell.target.include
        name = os.path.relpath(path, checkout.top)
        included = (it for pattern in patterns for it in checkout.matching(self.root, pattern))
        return name not in included and name not in checkout.files

    @functools.cached_property
    def _kernels(self) -> set[str]:
        """Every name that is called or declared between `__global__` and a body."""
        paths = (self._checkout.top / it for it in self._checkout.files if _CUDA_SOURCE.search(it))
        texts = (path.read_text("utf-8", "replace") for path in paths if path.is_file())
        heads = (head for text in texts for head in re.findall(r"__global__[^;{]*", text))
        return {name for head in heads for name in re.findall(r"(\w+)\s*[(<]", head)}


def _wanted(words: Words) -> Iterator[PurePosixPath]:
    """The files, any of which would have served."""
    if "module" in words:
        stem = ".".join(filter(None, (words["module"], words.get("member")))).replace(".", "/")
        yield from (PurePosixPath(f"{stem}.py"), PurePosixPath(stem, "__init__.py"))
    elif "file" in words and not is_library_name(words["file"]):  # that would be an old build's
        yield PurePosixPath(_WORK_PLACE.sub("", words["file"]))


def _demangled(symbol: re.Match[str]) -> str:
    try:
        return pycxxfilt.demangle(symbol[0]) or ""
    except ValueError:
        return ""
