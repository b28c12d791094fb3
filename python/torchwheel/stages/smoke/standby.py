"""The part of a smoke test that needs no wheel, and so can be done during the compile."""

import contextlib
import importlib.metadata
import zipfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from packaging.requirements import Requirement

from torchwheel.background import meanwhile
from torchwheel.errors import BuildError
from torchwheel.install.source import Source
from torchwheel.job import Job
from torchwheel.project import with_torch
from torchwheel.stages.smoke import old_system
from torchwheel.stages.smoke.probes import Ask, start_imports, start_libraries
from torchwheel.toolchain import python
from torchwheel.wheels import Wheel


@dataclass(frozen=True)
class Waiting:
    """The probes that wait for a wheel. All but the first have imported torch."""

    imports: Ask | None = None
    libraries: Ask | None = None
    old_system: Ask | None = None


class Standby:
    """The smoke venv as the pyproject foretells it, with probes that wait in it.

    It only ever saves time. Whatever fails here is done again, and reported, by the smoke test.
    """

    def __init__(self) -> None:
        self._work, self._probes = contextlib.ExitStack(), contextlib.ExitStack()
        self._expected: set[Requirement] = set()
        self._wait: Callable[[], Waiting] | None = None

    def start(self, job: Job, source: Source) -> None:
        declared = with_torch(job.cell.project.dependencies, job.cell.torch_requirement)
        self._expected = _applicable(job, declared)

        def prepare(aside: Job) -> Waiting:
            venv = python.venv(aside, "smoke-env", source)
            venv.sync(aside.runtime_requirements(declared, source))
            keep = self._probes.enter_context
            waiting = Waiting(keep(start_imports(job, venv)), keep(start_libraries(job, venv)))
            if job.cell.target.toolchain != "managed":
                return waiting
            old_system.install(aside)
            return replace(waiting, old_system=keep(old_system.start(job, venv)))

        self._wait = self._work.enter_context(meanwhile(job, prepare))

    def take(self, job: Job, wheels: Sequence[Wheel]) -> Waiting | None:
        """The probes, once, if their venv lacks nothing but these wheels."""
        wait, self._wait = self._wait, None
        declared = [text for wheel in wheels for text in wheel.requires]
        with contextlib.suppress(BuildError):
            waiting = wait() if wait else None
            as_expected = _applicable(job, declared) == self._expected
            if waiting and as_expected and not any(map(_acts_at_startup, wheels)):
                return waiting
        self.close()
        return None

    def close(self) -> None:
        self._work.close()
        self._probes.close()


def _applicable(job: Job, requirements: Iterable[str]) -> set[Requirement]:
    return set(map(Requirement, filter(job.cell.applies, requirements)))


def _acts_at_startup(wheel: Wheel) -> bool:
    """Python runs a .pth file as it starts, and torch loads its plug-ins as it is imported."""
    with zipfile.ZipFile(wheel.path) as archive:
        (dist_info,) = (p for p in zipfile.Path(archive).iterdir() if p.name.endswith(".dist-info"))
        groups = importlib.metadata.PathDistribution(dist_info).entry_points.groups
    return "torch.backends" in groups or any(file.suffix == ".pth" for file in wheel.files)
