"""Run the probes in a venv that has the wheel, and judge what they saw."""

import json
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torchwheel import storage
from torchwheel.diagnosis import diagnose, explain
from torchwheel.errors import BuildError
from torchwheel.facts import Provider
from torchwheel.install.venv import Venv
from torchwheel.job import Job
from torchwheel.process import Command, Completed
from torchwheel.stages.smoke.layout import import_roots, is_third_party, needs_an_extra
from torchwheel.wheels import Wheel

_INSIDE = Path(__file__).parent / "inside"


@dataclass(frozen=True)
class Probe:
    """A finished probe. `written` is None if its process ended before it could answer."""

    task: str
    done: Completed
    written: dict[str, Any] | None
    ran_script: bool

    @property
    def answer(self) -> dict[str, Any]:
        if self.written is None or not (self.done.ok or self.ran_script):
            steps = [line[2:] for line in self.done.output.splitlines() if line.startswith("> ")]
            step = steps[-1] if steps else self.task
            raise diagnose(f"the process ends during `{step}`", self.done)
        return self.written

    @property
    def script(self) -> Completed:
        """The smoke script's part of the process."""
        return replace(self.done, output=self.done.output.partition("> smoke script")[2].strip())


@dataclass(frozen=True)
class Trial:
    """A wheel, installed in `venv`, to be run from empty folders under `cwd`."""

    job: Job
    wheel: Wheel
    venv: Venv
    cwd: Path
    parent_roots: Sequence[str] = ()  # the packages of a parent that is installed too

    def run(self, command: Command, **more: str) -> Completed:
        """Run a command for which the wheel's packages come from the venv, whatever sys.path is."""
        roots = [*import_roots(self.wheel), *self.parent_roots]
        tops = sorted({root.partition(".")[0] for root in roots})
        guard = {
            "PYTHONPATH": str(_INSIDE / "guard"),
            "TORCHWHEEL_PACKAGES": " ".join(tops),
            "TORCHWHEEL_SITE_PACKAGES": str(self.venv.site_packages),
        }
        # A library path that the build was given would stand in for what users lack.
        told = {k: v for k, v in self.job.variables().items() if k != "LD_LIBRARY_PATH"}
        env = self.venv.environ() | told | guard | more
        return self.job.runner.run(command, env=env, cwd=Path(tempfile.mkdtemp(dir=self.cwd)))

    def probe(
        self,
        task: str,
        arguments: Mapping[str, Iterable[object]],
        script: Path | None = None,
        python: Command = (),
        **env: str,
    ) -> Probe:
        """Several may run at once: it records nothing, and raises nothing about the wheel."""
        folder = Path(tempfile.mkdtemp(dir=self.cwd))
        request, answer = folder / "request", folder / "answer"
        texts = {name: list(map(str, values)) for name, values in arguments.items()}
        request.write_text(json.dumps(texts), encoding="utf-8")
        command = [*(python or [self.venv.python]), _INSIDE / "probe.py", task, request, answer]
        done = self.run([*command, script] if script else command, **env)
        return Probe(task, done, json.loads(storage.read_stamp(answer) or "null"), bool(script))

    def judge_imports(self, root: str, seen: dict[str, Any]) -> bool:
        """A package imported before torch, then its submodules. False if it needs the driver."""
        checks = self.job.checks
        package, *rest = seen["imports"]
        if self._needs_driver(package):
            checks.skipped.append(f"import {root} (it needs the GPU driver)")
            return False
        if needs_an_extra(self.wheel, root, package["missing"]):
            checks.skipped.append(f"import {root} (it needs {package['missing']})")
            return True
        if package["error"]:
            raise _explain(f"`import {root}` fails", package)
        for module in rest:
            if self._needs_driver(module):
                checks.skipped.append(f"import {module['name']} (it needs the GPU driver)")
            elif is_third_party(self.wheel, missing := module["missing"]):
                self.job.note(f"{module['name']} was not imported: it needs {missing}")
            elif module["error"]:
                error = _explain(f"`import {module['name']}` fails", module)
                error.fix += "; if it is not meant to import here, list it in `skip-imports`"
                raise error
        self._refuse_swallowed(root, seen["loads"], seen["absent"])
        self._refuse_borrowed(seen["mapped"])
        imported = sum(not module["error"] for module in rest)
        checks.passed.append("import before torch")
        checks.passed += [_count(imported, "submodule", "submodules")] * bool(imported)
        return True

    def judge_libraries(self, seen: dict[str, Any]) -> None:
        """Each shared object, loaded in a process of its own."""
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

    def _needs_driver(self, attempt: dict[str, Any]) -> bool:
        absent = any(map(Provider.DRIVER.provides, attempt["absent_libraries"]))
        return absent and self.job.cell.torch.variant.cuda is not None

    def _refuse_swallowed(self, root: str, loads: list[dict[str, Any]], absent: list[str]) -> None:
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
        for library in () if any_loaded else self.wheel.libraries:
            if sought := [
                n for n in absent if n.rpartition(".")[2] == library.name.partition(".")[0]
            ]:
                raise BuildError(
                    f"{root} hides that it cannot import {sought[0]}",
                    cause=f"the wheel has that library as {library}",
                    fix="install it where the package looks, and let the error reach the user",
                )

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
