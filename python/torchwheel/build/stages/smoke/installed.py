"""Run things beside an installed wheel, among them `inside/probe.py`."""

import json
import signal
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from torchwheel.build.stages.smoke import hangs
from torchwheel.build.stages.smoke.layout import import_roots, is_skipped, own_libraries
from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import diagnose, explain
from torchwheel.install import Venv
from torchwheel.install.pylock import Lock
from torchwheel.plan import Cell
from torchwheel.system import Command, Completed, storage
from torchwheel.system.process import HungError
from torchwheel.toolchain import TOOLKITS
from torchwheel.variants import Provider
from torchwheel.wheel.built import Wheel

Attempt = dict[str, Any]  # as `outcome` in the probe makes it

_INSIDE = Path(__file__).parent / "inside"


def lacks_driver(attempt: Attempt) -> bool:
    return any(map(Provider.DRIVER.provides, attempt["absent_libraries"]))


@dataclass(frozen=True)
class Probe:
    """A finished probe. `written` is None if its process ended before it could answer."""

    done: Completed
    written: dict[str, Any] | None
    ran_script: bool
    hang: BuildError | None = None
    on_stub: "Probe | None" = None  # a second one, if this one lacked the driver

    @property
    def answer(self) -> dict[str, Any]:
        if self.written is None or not (self.done.ok or self.ran_script):
            if self.hang:
                raise self.hang
            steps = [line[2:] for line in self.done.output.splitlines() if line.startswith("> ")]
            problem = f"the process ends during `{steps[-1] if steps else 'start-up'}`"
            if self.done.returncode == -signal.SIGILL:
                raise explain(
                    problem, f"it ended with signal {signal.SIGILL} (Illegal instruction)", fix=""
                )
            raise diagnose(problem, self.done)
        return self.written

    @property
    def furthest(self) -> dict[str, Any]:
        """The answer that says the most. The stub's counts only if its process lived."""
        second = self.on_stub
        return second.answer if second and second.written and second.done.ok else self.answer

    @property
    def caveat(self) -> str:
        """What to add to the subject of a check that rests on `furthest`."""
        return "" if self.furthest is self.answer else " on the driver stub"

    def failure_of_script(self, problem: str, fix: str = "see the log") -> BuildError:
        return self.hang or diagnose(problem, self.script, fix=fix)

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
    lock: Lock | None = None
    variables: Mapping[str, str] = field(default_factory=dict)  # for every process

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
        if timeout := self.cell.target.timeout:
            guard["TORCHWHEEL_TIMEOUT"] = str(timeout)
        env = self.venv.environ() | told | guard | dict(self.variables) | more
        # A script may leave behind a daemon that writes there.
        with tempfile.TemporaryDirectory(prefix="torchwheel-", ignore_cleanup_errors=True) as cwd:
            return self.venv.uv.runner.run(command, env=env, cwd=Path(cwd), timeout=timeout)

    def probe(
        self,
        modules: Sequence[str],
        python: Command = (),
        more: Mapping[str, str] = {},
        *,
        only_import: bool = False,
    ) -> Probe:
        """Import those, load each library and run the script. It raises nothing about the wheel."""
        target, python = self.cell.target, python or [self.venv.python]
        libraries = [
            it for it in own_libraries(self.wheel) if not is_skipped(it, target.skip_imports)
        ]
        request: dict[str, object] = {"modules": modules, "libraries": None, "script": None}
        if not only_import:
            request |= {"libraries": libraries, "script": target.smoke}
        probe = self._probe(request, python, more)
        seen = probe.written or {}
        attempts = (it for kind in ("imports", "loads", "libraries") for it in seen.get(kind, ()))
        toolkit = TOOLKITS[self.cell.accelerator.family]
        if any(map(lacks_driver, attempts)) and (
            stub := toolkit.driver_stub(self.cell, self.venv.uv, self.lock)
        ):
            second = self._probe(
                request | {"script": None}, python, {**more, "TORCHWHEEL_DRIVER_STUB": str(stub)}
            )
            return replace(probe, on_stub=second)
        return probe

    def _probe(
        self, request: Mapping[str, object], python: Command, more: Mapping[str, str]
    ) -> Probe:
        with tempfile.TemporaryDirectory(prefix="torchwheel-") as folder:
            asked, answer = Path(folder, "request"), Path(folder, "answer")
            asked.write_text(json.dumps(request, default=str), encoding="utf-8")
            try:
                done, hang = self.run([*python, _INSIDE / "probe.py", asked, answer], **more), None
            except HungError as hung:
                done, hang = Completed(-signal.SIGTERM, ""), hangs.explain("", self.cell, hung)
            written = json.loads(storage.read_stamp(answer) or "null")
            return Probe(done, written, bool(request["script"]), hang)
