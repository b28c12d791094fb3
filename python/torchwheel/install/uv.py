"""Run uv, shielded from the settings that could change what it installs."""

import os
import re
import sys
import sysconfig
import tempfile
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from uv import find_uv_bin

from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import ConflictError, diagnose
from torchwheel.indexes.settings import IndexSettings
from torchwheel.plan import Target
from torchwheel.system import Command, Completed, Runner, environ
from torchwheel.variants import Platform


def with_own_tools() -> dict[str, str]:
    """An environment that finds the patchelf which came with torchwheel, activated or not."""
    tools = (sysconfig.get_path("scripts"), Path(find_uv_bin()).parent, os.environ.get("PATH"))
    return environ.inherited() | {"PATH": environ.search_path(*tools), "PYTHONUTF8": "1"}


def resolving_for(platform: Platform | None) -> list[str]:
    """The options that make uv resolve for it. This machine's needs none."""
    return ["--python-platform", platform.uv_name] if platform and not platform.is_host else []


@dataclass(frozen=True)
class Uv:
    """The uv that torchwheel depends on, never one from the PATH."""

    runner: Runner
    settings: IndexSettings

    @classmethod
    def of(cls, target: Target, runner: Runner, settings: IndexSettings) -> Self:
        """With the indexes that the target names."""
        return cls(runner, settings.configured(target.torch_index, target.extra_indexes))

    def run(self, arguments: Command, env: Mapping[str, str] | None = None) -> Completed:
        env = self.settings.uv_environ() | dict(env or {})
        # From "/", uv meets no project, .venv or .python-version of the user's.
        return self.runner.run([find_uv_bin(), *arguments], env=env, cwd=Path("/"))

    def check(self, problem: str, arguments: Command, env: Mapping[str, str] | None = None) -> None:
        done = self.run(arguments, env)
        if not done.ok:
            raise diagnose(problem, done)

    def resolve(
        self, requirements: Sequence[str], python: str, platform: Platform | None = None
    ) -> dict[str, str] | None:
        """What the default index would install, by name and version; None if nothing fits."""
        text = self._compile(requirements, python, "resolved.txt", platform)
        return None if text is None else dict(re.findall(r"(?m)^([\w.-]+)==(\S+)", text))

    def lock(self, requirements: Sequence[str], python: str) -> list[dict[str, Any]] | None:
        """The same with hashes, which can take a download."""
        text = self._compile(requirements, python, "pylock.toml")
        return None if text is None else list(tomllib.loads(text)["packages"])

    def _compile(
        self,
        requirements: Sequence[str],
        python: str,
        output: str,
        platform: Platform | None = None,
    ) -> str | None:
        with tempfile.TemporaryDirectory() as folder:
            wanted, resolved = Path(folder, "wanted.txt"), Path(folder, output)
            wanted.write_text("\n".join(requirements), encoding="utf-8")
            options = ["--quiet", "--python-version", python.removesuffix("t")]
            options += ["--python", sys.executable]  # uv wants one, and the PATH may have none
            options += resolving_for(platform)
            done = self.run(["pip", "compile", wanted, "--output-file", resolved, *options])
            if done.ok:
                return resolved.read_text(encoding="utf-8")
        if self.settings.offline:
            problem = f"{', '.join(requirements)} is not in uv's cache"
            raise BuildError(problem, fix="run once without --offline")
        error = diagnose("the default index could not be reached", done)
        if isinstance(error, ConflictError):
            return None
        raise error
