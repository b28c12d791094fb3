"""Run the programs that change a finished wheel: `wheel`, patchelf, auditwheel and objcopy."""

import sys
from dataclasses import dataclass
from pathlib import Path

from torchwheel.findings.diagnosis import diagnose
from torchwheel.install.uv import with_own_tools
from torchwheel.system import Command, Runner
from torchwheel.system.git import Revision


@dataclass(frozen=True)
class WheelTools:
    """They run in `folder`, where nothing of the project's can stand in for a module."""

    runner: Runner
    folder: Path
    revision: Revision  # whose time every file gets

    def run(self, problem: str, command: Command, **variables: str) -> None:
        env = with_own_tools() | variables
        env["SOURCE_DATE_EPOCH"] = self.revision.source_date_epoch
        done = self.runner.run(command, env=env, cwd=self.folder)
        if not done.ok:
            raise diagnose(problem, done)

    def unpack(self, wheel: Path, folder: Path) -> None:
        self._wheel("unpack", wheel, "--dest", folder)

    def pack(self, tree: Path, folder: Path, build_tag: str) -> Path:
        """`folder` holds no other wheel."""
        tag = ["--build-number", build_tag] if build_tag else []
        self._wheel("pack", tree, "--dest-dir", folder, *tag)
        return next(folder.glob("*.whl"))

    def _wheel(self, *arguments: str | Path) -> None:
        self.run(f"`wheel {arguments[0]}` failed", [sys.executable, "-m", "wheel", *arguments])
