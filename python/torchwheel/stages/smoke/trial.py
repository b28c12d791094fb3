"""Run the probes in a venv that has the wheel, and judge what they saw."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchwheel.diagnosis import diagnose, explain
from torchwheel.errors import BuildError
from torchwheel.facts import Provider
from torchwheel.install.venv import Venv
from torchwheel.job import Job
from torchwheel.process import Command, Completed
from torchwheel.stages.smoke.layout import import_roots, own_libraries
from torchwheel.wheels import Wheel

_INSIDE = Path(__file__).parent / "inside"


@dataclass(frozen=True)
class Trial:
    """A wheel, installed in `venv`, to be run from the empty folder `cwd`."""

    job: Job
    wheel: Wheel
    venv: Venv
    cwd: Path

    def run(self, command: Command) -> Completed:
        """Run a command for which the wheel's packages come from the venv, whatever sys.path is."""
        tops = sorted({root.partition(".")[0] for root in import_roots(self.wheel)})
        guard = {"PYTHONPATH": str(_INSIDE / "guard"), "TORCHWHEEL_PACKAGES": " ".join(tops)}
        # A library path that the build was given would stand in for what users lack.
        told = {k: v for k, v in self.job.variables().items() if k != "LD_LIBRARY_PATH"}
        return self.job.runner.run(command, env=self.venv.environ() | told | guard, cwd=self.cwd)

    def import_first(self, root: str, submodules: list[str]) -> bool:
        """Import a package before torch, then its submodules. False if it needs the driver."""
        checks, tops = self.job.checks, [root.partition(".")[0], "torch"]
        seen = self._probe("imports", modules=[root, *submodules])
        package, *rest = seen["imports"]
        if self._needs_driver(package):
            checks.skipped.append(f"import {root} (it needs the GPU driver)")
            return False
        if package["error"]:
            raise _explain(f"`import {root}` fails", package)
        for module in rest:
            if self._needs_driver(module):
                checks.skipped.append(f"import {module['name']} (it needs the GPU driver)")
            elif (missing := module["missing"]) and missing.partition(".")[0] not in tops:
                self.job.note(f"{module['name']} was not imported: it needs {missing}")
            elif module["error"]:
                raise _explain(f"`import {module['name']}` fails", module)
        self._refuse_swallowed(root, seen["loads"])
        self._refuse_borrowed(seen["mapped"])
        imported = sum(not module["error"] for module in rest)
        checks.passed.append("import before torch")
        checks.passed += [_count(imported, "submodule", "submodules")] * bool(imported)
        return True

    def load_libraries(self) -> bool:
        """Load each shared object in a process of its own. Returns whether there is a GPU."""
        libraries = [str(library) for library in own_libraries(self.wheel)]
        seen = self._probe("libraries", libraries=libraries)
        loaded = 0
        for load in seen["loads"]:
            if self._needs_driver(load):
                self.job.checks.skipped.append(f"{load['name']} (it needs the GPU driver)")
            elif load["error"]:
                raise _explain(f"{load['name']} cannot be loaded on its own", load)
            else:
                self._refuse_borrowed(load["mapped"])
                loaded += 1
        if loaded:
            self.job.checks.passed.append(f"{_count(loaded, 'library', 'libraries')} loaded")
        return bool(seen["gpu"])

    def _probe(self, task: str, **arguments: object) -> dict[str, Any]:
        request, answer = self.cwd / f"{task}.request", self.cwd / f"{task}.answer"
        request.write_text(json.dumps(arguments), encoding="utf-8")
        answer.unlink(missing_ok=True)
        done = self.run([self.venv.python, _INSIDE / "probe.py", task, request, answer])
        if not done.ok or not answer.exists():
            steps = [line[2:] for line in done.output.splitlines() if line.startswith("> ")]
            raise diagnose(f"the process ends during `{steps[-1] if steps else task}`", done)
        return dict(json.loads(answer.read_text(encoding="utf-8")))

    def _needs_driver(self, attempt: dict[str, Any]) -> bool:
        absent = any(map(Provider.DRIVER.provides, attempt["absent_libraries"]))
        return absent and self.job.cell.torch.variant.cuda is not None

    def _refuse_swallowed(self, root: str, loads: list[dict[str, Any]]) -> None:
        """A file that the wheel lacks may be one of several that the package tries."""
        own = {str(library) for library in self.wheel.libraries}
        any_loaded = any(load["name"] in own and not load["error"] for load in loads)
        for load in loads:
            is_inside = load["name"].startswith(root.replace(".", "/") + "/")
            matters = load["name"] in own or (is_inside and not any_loaded)
            if load["error"] and matters and not self._needs_driver(load):
                error = _explain(f"{root} hides that {load['name']} fails to load", load)
                error.fix += "; and let the error reach the user"
                raise error

    def _refuse_borrowed(self, mapped: list[str]) -> None:
        for path in map(Path, mapped):
            is_torchs = Provider.CUDA.provides(path.name) or Provider.TORCH.provides(path.name)
            if is_torchs and not self._is_installed(path):
                raise BuildError(
                    f"the wheel loads only because this machine has {path}",
                    cause=f"torch {self.venv.source.torch} does not bring it, or is imported later",
                    fix="import torch first; link the library statically; or require the nvidia-* "
                    "package that has it and add an $ORIGIN RPATH to it",
                )

    def _is_installed(self, path: Path) -> bool:
        if path.is_relative_to(self.venv.path.resolve()):
            return True
        # With UV_LINK_MODE=symlink, the venv's files resolve into uv's cache.
        return any(path.samefile(link) for link in self.venv.site_packages.rglob(path.name))


def _explain(problem: str, attempt: dict[str, Any]) -> BuildError:
    return explain(problem, attempt["error"], fix="see the traceback in the log")


def _count(number: int, one: str, many: str) -> str:
    return f"{number} {one if number == 1 else many}"
