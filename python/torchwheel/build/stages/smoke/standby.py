"""The part of a smoke test that needs no wheel, and so can be done during the compile."""

import contextlib
import importlib.metadata
import zipfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from packaging.requirements import Requirement

from torchwheel.build.background import meanwhile
from torchwheel.build.job import Job
from torchwheel.build.stages.smoke import old_system
from torchwheel.build.stages.smoke.probes import Ask, start_imports, start_libraries
from torchwheel.errors import BuildError
from torchwheel.install.source import Source
from torchwheel.plan.project import with_torch
from torchwheel.toolchain import python
from torchwheel.wheel.distribution import Wheel


@dataclass(frozen=True)
class Waiting:
    """The probes that wait for a wheel. The one for its libraries has imported torch."""

    imports: Ask | None = None
    libraries: Ask | None = None
    old_system: Ask | None = None


class Standby:
    """The smoke venv as the pyproject foretells it, with probes that wait in it.

    It only ever saves time. Whatever fails here is done again, and reported, by the smoke test.
    """

    def __init__(self) -> None:
        self._work, self._probes = contextlib.ExitStack(), contextlib.ExitStack()
        self._wait: Callable[[], Waiting] | None = None

    def start(self, job: Job, source: Source) -> None:
        def prepare(aside: Job) -> Waiting:
            venv = python.venv(aside, "smoke-env", source)
            venv.sync(aside.runtime_requirements(_foretold(job), source))
            # The probes outlive this work, so they belong to `job`, and stop when that does.
            keep = self._probes.enter_context
            waiting = Waiting(keep(start_imports(job, venv)), keep(start_libraries(job, venv)))
            if job.cell.target.toolchain != "managed":
                return waiting
            old_system.install(aside)
            return replace(waiting, old_system=keep(old_system.start(job, venv)))

        # With a parent, the venv has been made already, to see that the two agree.
        if job.cell.project.declares_dependencies and not job.cell.parent:
            self._wait = self._work.enter_context(meanwhile(job, prepare))

    def take(self, job: Job, wheels: Sequence[Wheel]) -> Waiting | None:
        """The probes, if their venv lacks nothing but these wheels. They serve only once."""
        try:
            waiting = self._wait() if self._wait else None
        except BuildError:
            waiting = None
        self._wait = None
        if waiting and all(_is_as_foretold(job, wheel) for wheel in wheels):
            return waiting
        self.close()
        return None

    def close(self) -> None:
        self._work.close()
        self._probes.close()


def _foretold(job: Job) -> list[str]:
    return with_torch(job.cell.project.dependencies, job.cell.torch_requirement)


def _is_as_foretold(job: Job, wheel: Wheel) -> bool:
    is_same = _applicable(job, wheel.requires) == _applicable(job, _foretold(job))
    return is_same and not _acts_at_startup(wheel)


def _applicable(job: Job, requirements: Iterable[str]) -> set[Requirement]:
    return set(map(Requirement, filter(job.cell.applies, requirements)))


def _acts_at_startup(wheel: Wheel) -> bool:
    """Python runs a .pth file as it starts, and torch loads its plug-ins as it is imported."""
    with zipfile.ZipFile(wheel.path) as archive:
        (dist_info,) = (p for p in zipfile.Path(archive).iterdir() if p.name.endswith(".dist-info"))
        groups = importlib.metadata.PathDistribution(dist_info).entry_points.groups
    return "torch.backends" in groups or any(file.suffix == ".pth" for file in wheel.files)
