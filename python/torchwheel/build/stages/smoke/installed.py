"""Run things beside an installed wheel, among them `inside/probe.py`."""

import functools
import json
import signal
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from torchwheel.build.stages.smoke import hangs
from torchwheel.build.stages.smoke.declared import BACKENDS, entry_points_of
from torchwheel.build.stages.smoke.layout import (
    bare_modules,
    import_roots,
    is_skipped,
    own_libraries,
)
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
    journal: Sequence[tuple[str, str]] = ()  # each event, and the module or file that it is about
    on_stub: "Probe | None" = None  # a second one, if this one lacked the driver
    after_torch: bool = False  # whether torch had to be imported first

    @property
    def answer(self) -> dict[str, Any]:
        if self.written is None or not (self.done.ok or self.ran_script):
            if self.hang:
                raise self.hang
            problem = f"the process ends during `{(self.steps or ['start-up'])[-1]}`"
            if self.done.returncode == -signal.SIGILL:
                raise explain(
                    problem, f"it ended with signal {signal.SIGILL} (Illegal instruction)", fix=""
                )
            raise diagnose(problem, self.done)
        return self.written

    @property
    def steps(self) -> list[str]:
        return [line[2:] for line in self.done.output.splitlines() if line.startswith("> ")]

    def events(self, kind: str) -> list[str]:
        return [name for event, name in self.journal if event == kind]

    @property
    def loaded(self) -> set[str]:
        """The libraries that the package or the script loaded, and any that ended the process."""
        last = {name: event for event, name in self.journal if event in {"load", "refused"}}
        return {name for name, event in last.items() if event == "load"}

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
    """A wheel in `venv`, with a parent that may be there too."""

    cell: Cell
    wheel: Wheel
    venv: Venv
    parent: Wheel | None = None
    lock: Lock | None = None
    variables: Mapping[str, str] = field(default_factory=dict)  # for every process

    @property
    def wheels(self) -> list[Wheel]:
        return [self.wheel, self.parent] if self.parent else [self.wheel]

    def file(self, place: PurePosixPath | str) -> Path:
        """The one behind a place in site-packages, which in a bundle may be a stand-in's."""
        return self.venv.site_packages / self.wheel.stored(PurePosixPath(place))

    @functools.cached_property
    def roots(self) -> list[str]:
        """What users import of the wheel. `skip-imports` can name a bare module, as a library."""
        patterns = self.cell.target.skip_imports
        left_out = {it for it in bare_modules(self.wheel) if is_skipped(it, patterns)}
        return [root for root in import_roots(self.wheel) if root not in left_out]

    @property
    def roots_and_torch(self) -> list[str]:
        """In the order in which one process is to import them."""
        bare = [root for root in self.roots if root in bare_modules(self.wheel)]
        return [*(root for root in self.roots if root not in bare), "torch", *bare]

    @functools.cached_property
    def _is_backend(self) -> bool:
        return any(it.group == BACKENDS for wheel in self.wheels for it in entry_points_of(wheel))

    def run(self, command: Command, **more: str) -> Completed:
        """In an empty folder outside the checkout, with the packages under test from the venv."""
        roots = [root for wheel in self.wheels for root in import_roots(wheel)]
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

    def imports(self, modules: Sequence[str], entry_points: Sequence[str] = ()) -> Probe:
        """Import those and nothing before them. Like the others, it raises nothing of the wheel.

        A bare module has no file in which to import torch, so it may leave that to its users.
        """
        request = {"modules": modules, "entry_points": entry_points}
        probe = self._ask(request)
        fails = not probe.written or probe.written["imports"][0]["error"]
        if fails and modules[0] in bare_modules(self.wheel):
            return replace(self._ask({**request, "after_torch": True}), after_torch=True)
        return probe

    def probe(
        self,
        modules: Sequence[str] = ("torch",),
        python: Command = (),
        more: Mapping[str, str] = {},
    ) -> Probe:
        """Import those, load each library as soon as torch is there, and run the script."""
        target = self.cell.target
        libraries = [
            [it] for it in own_libraries(self.wheel) if not is_skipped(it, target.skip_imports)
        ]
        request = {"modules": modules, "libraries": libraries, "script": target.smoke}
        return self._ask(request, python, more)

    def load_together(self, sets: Sequence[Sequence[str]]) -> Probe:
        return self._ask({"modules": ["torch"], "libraries": sets})

    def _ask(
        self, asked: Mapping[str, object], python: Command = (), more: Mapping[str, str] = {}
    ) -> Probe:
        python = python or [self.venv.python]
        request = {"entry_points": [], "libraries": None, "script": None, **asked}
        request["is_backend"] = self._is_backend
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
            asked, answer, journal = (Path(folder, it) for it in ("request", "answer", "journal"))
            moved = {str(place): str(it) for place, it in self.wheel.moved.items()}
            asked.write_text(json.dumps({**request, "moved": moved}, default=str), encoding="utf-8")
            try:
                command = [*python, _INSIDE / "probe.py", asked, answer, journal]
                done, hang = self.run(command, **more), None
            except HungError as hung:
                done, hang = Completed(-signal.SIGTERM, ""), hangs.explain("", self.cell, hung)
            written = json.loads(storage.read_stamp(answer) or "null")
            events = map(json.loads, (storage.read_stamp(journal) or "").splitlines())
            return Probe(done, written, bool(request["script"]), hang, [*map(tuple, events)])
