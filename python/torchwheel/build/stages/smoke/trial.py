"""Ask the probes about a wheel that is installed, and judge what they saw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchwheel.build.job import Job
from torchwheel.build.stages.smoke.layout import (
    import_roots,
    is_third_party,
    needs_an_extra,
    own_libraries,
)
from torchwheel.build.stages.smoke.probes import (
    Ask,
    Probe,
    Request,
    Started,
    elsewhere,
    guarded_environ,
)
from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import explain
from torchwheel.install.venv import Venv
from torchwheel.system.process import Command, Completed
from torchwheel.variants.facts import Provider
from torchwheel.wheel.distribution import Wheel


@dataclass(frozen=True)
class Trial:
    """A wheel, installed in `venv`, to be run from empty folders outside the checkout."""

    job: Job
    wheel: Wheel
    venv: Venv
    parent_roots: Sequence[str] = ()  # the packages of a parent that is installed too

    @property
    def packages(self) -> list[str]:
        """The top-level names under test."""
        roots = [*import_roots(self.wheel), *self.parent_roots]
        return sorted({root.partition(".")[0] for root in roots})

    def run(self, command: Command, **more: str) -> Completed:
        env = guarded_environ(self.job, self.venv, self.packages) | more
        with elsewhere() as folder:
            return self.job.runner.run(command, env=env, cwd=Path(folder))

    def probe(
        self,
        start: Callable[[Job, Venv], Started],
        modules: Sequence[str],
        waiting: Ask | None = None,
    ) -> Probe:
        """Ask the probe that is waiting, or else a new one. Several may run at once."""
        libraries = own_libraries(self.wheel)
        request: Request = {"packages": self.packages, "modules": modules, "libraries": libraries}
        # One that waited through a long compile may have been killed for its memory.
        if waiting and (probe := waiting(request)).was_asked:
            return probe
        with start(self.job, self.venv) as ask:
            return ask(request)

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
