"""Put a set of requirements to uv in the one form that ties torch to its source.

That form is a pyproject with an explicit index. Naming an index on the command line would
let it serve every project, and the PyTorch index holds stale copies of many.
"""

import contextlib
import functools
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import tomlkit
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import ConflictError, diagnose
from torchwheel.indexes.client import IndexClient
from torchwheel.indexes.settings import as_url, split_credentials
from torchwheel.indexes.sources import Source, SourceKind
from torchwheel.install.companions import comes_with_torch
from torchwheel.install.locate import find_python
from torchwheel.install.uv import Uv, resolving_for
from torchwheel.system import Command, Completed, read_toml, storage
from torchwheel.variants import Platform, facts

_Place = tuple[str, str]  # a URL or folder, and its format for uv


@dataclass(frozen=True)
class Request:
    """Requirements beside the torch of `source`. Its files are written in `folder`."""

    folder: Path
    source: Source
    python: str
    uv: Uv
    overrides: Sequence[str] = ()
    platform: Platform | None = None

    def run(self, arguments: Command, requirements: Sequence[str]) -> Completed:
        """Run a command of uv that reads them from `pyproject.toml`."""
        extras = self.uv.settings.extra_indexes
        family = self._family(requirements) if extras else self._index_only
        return self._run(arguments, requirements, family, extras)

    def resolve(self, requirements: Sequence[str]) -> list[dict[str, Any]]:
        """The packages that a venv with them would hold, as a lock lists them."""
        return self._resolved(self.run(self._compile, requirements))

    def failure(self, problem: str, done: Completed) -> BuildError:
        error = diagnose(problem, done)
        if isinstance(error, ConflictError) and (ignored := self.uv.settings.ignored_in_words):
            error.fix += f"; {ignored}, so if a package is only there, list it in `extra-indexes`"
        return error

    def _family(self, requirements: Sequence[str]) -> set[str]:
        """Torch, its GPU libraries and the companions. Uv can tie only what it is given by name."""
        alone = self._resolved(self._run(self._compile, (), self._index_only, ()))
        family = {package["name"] for package in alone if facts.is_part_of_torch(package["name"])}
        family |= self._index_only
        with contextlib.suppress(BuildError):  # the command itself will say so
            extras = self.uv.settings.extra_indexes
            whole = self._resolved(self._run(self._compile, requirements, family, extras))
            family |= facts.companions() & {package["name"] for package in whole}
        return family

    @functools.cached_property
    def _index_only(self) -> frozenset[str]:
        """What a ROCm or XPU torch requires, at any depth, and takes from its own index.

        To learn the names, torch alone is resolved with that index first for every project.
        """
        patterns = facts.index_only(self.source.torch.variant.accelerator.family)
        if not patterns or self.source.kind is not SourceKind.INDEX:
            return frozenset()
        alone = self._resolved(self._run(self._compile, (), (), (), is_explicit=False))
        own = (it for it in alone if any(fnmatchcase(it["name"], name) for name in patterns))
        return frozenset(it["name"] for it in own if not self._is_elsewhere(it))

    def _is_elsewhere(self, package: dict[str, Any]) -> bool:
        """A company's index may hold torch alone. No wheel tells where an sdist, as `rocm`, is."""
        page = f"{self.source.location}/{package['name']}/"
        return "wheels" in package and not self._client.reachable(page, package["name"])

    @property
    def _compile(self) -> Command:
        # uv wants an interpreter, and only a free-threaded one can stand for such a Python.
        interpreter = find_python(self.python) if self.python.endswith("t") else sys.executable
        python = ["--python", interpreter, "--python-version", self.python.removesuffix("t")]
        return [
            "pip",
            "compile",
            "pyproject.toml",
            "--quiet",
            "-o",
            "pylock.toml",
            *python,
            *resolving_for(self.platform),
        ]

    def _resolved(self, done: Completed) -> list[dict[str, Any]]:
        if not done.ok:
            raise self.failure("the requirements could not be resolved", done)
        return list(read_toml(self.folder / "pylock.toml")["packages"])

    def _run(
        self,
        arguments: Command,
        requirements: Sequence[str],
        family: Collection[str],
        extra_indexes: Sequence[str],
        *,
        is_explicit: bool = True,
    ) -> Completed:
        """`family` are further packages to require, and to keep from the extra indexes."""
        dependencies = [self.source.requirement, *requirements, *sorted(family)]
        names = {canonicalize_name(Requirement(text).name) for text in dependencies}
        tied = sorted(names & {"torch", *facts.companions(), *family})
        places = {n: place for n in tied if (place := self._place_of(n))}
        labels = {place: f"own{number}" for number, place in enumerate(places.values())}
        env: dict[str, str] = {}
        if self.platform and not self.platform.is_host:
            # This machine's would put its own code into a wheel that uv then caches as the other's.
            env = dict.fromkeys(("CC", "CXX"), f"no-compiler-for-{self.platform.machine}")

        def bare(label: str, place: str) -> str:
            """Credentials go by variables, so that no file or lock gets them."""
            url, login = split_credentials(as_url(place))
            for part, value in zip(("USERNAME", "PASSWORD"), login or (), strict=False):
                env[f"UV_INDEX_{label.upper()}_{part}"] = value
            return url

        indexes: list[dict[str, object]] = [
            {"name": label, "url": bare(label, place), "format": form, "explicit": True}
            for (place, form), label in labels.items()
        ]
        extras = [f"extra{n}={bare(f'extra{n}', url)}" for n, url in enumerate(extra_indexes)]
        env["UV_INDEX"] = " ".join(extras)
        env["UV_FIND_LINKS"] = ",".join(as_url(it).replace(",", "%2C") for it in self._links())
        sources = {name: {"index": labels[place]} for name, place in places.items()}
        document = {
            "project": {"name": "torchwheel-request", "version": "0", "dependencies": dependencies},
            "tool": {"uv": {"index": indexes, "sources": sources}},
        }
        storage.write_atomically(self.folder / "pyproject.toml", tomlkit.dumps(document))
        (self.folder / "pylock.toml").unlink(missing_ok=True)  # or uv would prefer its versions
        # Relative names, because uv splits some of these values at spaces.
        options = ["--directory", str(self.folder)]
        if not is_explicit:
            # PyTorch's index answers 403 for a project that it lacks, and so do its mirrors.
            first = [it | {"explicit": False, "ignore-error-codes": [403]} for it in indexes]
            storage.write_atomically(self.folder / "first.toml", tomlkit.dumps({"index": first}))
            options += ["--config-file", "first.toml"]
        if self.overrides:
            storage.write_atomically(self.folder / "overrides.txt", "\n".join(self.overrides))
            options += ["--overrides", "overrides.txt"]
        return self.uv.run([*arguments, *options], {k: v for k, v in env.items() if v})

    def _place_of(self, name: str) -> _Place | None:
        """None if uv may look for it as it would for any package."""
        source, client = self.source, self._client
        own = source.location, "simple" if source.kind is SourceKind.INDEX else "flat"
        if source.location and (name == "torch" or name in self._index_only):
            return own
        if name in facts.companions() and comes_with_torch(name, source, client):
            return own
        if not self.uv.settings.extra_indexes:
            return None
        houses = (link for link in self._links() if client.reachable(link, name))
        house = next(houses, None) if name != "torch" else None
        return (house, "flat") if house else (self.uv.settings.default_index, "simple")

    def _links(self) -> list[str]:
        links, page = [*self.uv.settings.wheelhouses], f"{self.source.location}/triton/"
        # A nightly's triton is not on PyPI. A release's is, and with other hashes than here.
        is_nightly = (
            self.source.kind is SourceKind.INDEX and self.source.torch.release.is_prerelease
        )
        return [*links, page] if is_nightly and self._client.reachable(page, "triton") else links

    @functools.cached_property
    def _client(self) -> IndexClient:
        return IndexClient(self.uv.settings, recall="unreachable")
