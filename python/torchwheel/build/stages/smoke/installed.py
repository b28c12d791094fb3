"""Run things beside an installed wheel, among them `inside/probe.py`."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torchwheel.build.stages.smoke.layout import import_roots, own_libraries
from torchwheel.findings.diagnosis import diagnose
from torchwheel.install import Venv
from torchwheel.plan import Cell
from torchwheel.system import Command, Completed, storage
from torchwheel.wheel.built import Wheel

_INSIDE = Path(__file__).parent / "inside"


@dataclass(frozen=True)
class Probe:
    """A finished probe. `written` is None if its process ended before it could answer."""

    done: Completed
    written: dict[str, Any] | None
    ran_script: bool

    @property
    def answer(self) -> dict[str, Any]:
        if self.written is None or not (self.done.ok or self.ran_script):
            steps = [line[2:] for line in self.done.output.splitlines() if line.startswith("> ")]
            step = steps[-1] if steps else "start-up"
            raise diagnose(f"the process ends during `{step}`", self.done)
        return self.written

    @property
    def script(self) -> Completed:
        """The smoke script's part of the process."""
        return replace(self.done, output=self.done.output.partition("> smoke script")[2].strip())


@dataclass(frozen=True)
class Installed:
    """A wheel in `venv`, with the packages of a parent that is there too."""

    cell: Cell
    wheel: Wheel
    venv: Venv
    parent_roots: Sequence[str] = ()

    def run(self, command: Command, **more: str) -> Completed:
        """In an empty folder outside the checkout, with the packages under test from the venv."""
        roots = [*import_roots(self.wheel), *self.parent_roots]
        guard = {
            "PYTHONPATH": str(_INSIDE / "guard"),
            "TORCHWHEEL_PACKAGES": " ".join(root.partition(".")[0] for root in roots),
            "TORCHWHEEL_SITE_PACKAGES": str(self.venv.site_packages),
        }
        # A library path that the build was given would stand in for what users lack.
        told = {k: v for k, v in self.cell.variables.items() if k != "LD_LIBRARY_PATH"}
        env = self.venv.environ() | told | guard | more
        # A script may leave behind a process that writes there.
        with tempfile.TemporaryDirectory(prefix="torchwheel-", ignore_cleanup_errors=True) as cwd:
            return self.venv.uv.runner.run(command, env=env, cwd=Path(cwd))

    def probe(
        self,
        modules: Sequence[str],
        python: Command = (),
        more: Mapping[str, str] = {},
        *,
        only_import: bool = False,
    ) -> Probe:
        """Import those, load each library and run the script. It raises nothing about the wheel."""
        script = None if only_import else self.cell.target.smoke
        libraries = [] if only_import else own_libraries(self.wheel)
        wanted = {"modules": modules, "libraries": libraries, "script": script}
        with tempfile.TemporaryDirectory(prefix="torchwheel-") as folder:
            request, answer = Path(folder, "request"), Path(folder, "answer")
            request.write_text(json.dumps(wanted, default=str), encoding="utf-8")
            interpreter = python or [self.venv.python]
            done = self.run([*interpreter, _INSIDE / "probe.py", request, answer], **more)
            return Probe(done, json.loads(storage.read_stamp(answer) or "null"), bool(script))
