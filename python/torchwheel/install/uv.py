"""Run uv, shielded from the settings that could change what it installs."""

import re
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import ConflictError, diagnose
from torchwheel.indexes.settings import IndexSettings
from torchwheel.system import Command, Completed, Runner


@dataclass(frozen=True)
class Uv:
    """The uv that torchwheel depends on, never one from the PATH."""

    runner: Runner
    settings: IndexSettings

    def run(self, arguments: Command, env: Mapping[str, str] | None = None) -> Completed:
        environ = self.settings.uv_environ() | dict(env or {})
        # From "/", uv meets no project, .venv or .python-version of the user's.
        return self.runner.run([find_uv_bin(), *arguments], env=environ, cwd=Path("/"))

    def check(self, problem: str, arguments: Command, env: Mapping[str, str] | None = None) -> None:
        if not (done := self.run(arguments, env)).ok:
            raise diagnose(problem, done)

    def resolve(self, requirements: Sequence[str], python: str) -> dict[str, str] | None:
        """What the default index would install, by name and version; None if nothing fits."""
        with tempfile.TemporaryDirectory() as folder:
            wanted, resolved = Path(folder, "wanted.txt"), Path(folder, "resolved.txt")
            wanted.write_text("\n".join(requirements), encoding="utf-8")
            options = ["--quiet", "--python-version", python.removesuffix("t")]
            options += ["--python", sys.executable]  # uv wants one, and the PATH may have none
            done = self.run(["pip", "compile", wanted, "--output-file", resolved, *options])
            if done.ok:
                return dict(re.findall(r"^([\w.-]+)==(\S+)", resolved.read_text(), re.MULTILINE))
        if self.settings.offline:
            problem = f"{', '.join(requirements)} is not in uv's cache"
            raise BuildError(problem, fix="run once without --offline")
        error = diagnose("the default index could not be asked", done)
        if isinstance(error, ConflictError):
            return None
        raise error
