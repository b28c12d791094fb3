"""What is asked of a file before it is let out, and what came of asking."""

import contextlib
import enum
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace

from torchwheel.errors import BuildError
from torchwheel.plan.cells import Cell

Operators = Mapping[str, Sequence[str]]  # the devices that each has a kernel for


class Outcome(enum.StrEnum):
    """A check that could not run never counts as passed."""

    PASSED = "passed"
    """It ran, and found nothing wrong."""
    FAILED = "failed"
    """It ran, and found a fault."""
    NOT_RUN = "not-run"
    """It could not run here, was left out on purpose, or came after a step that failed."""


@dataclass(frozen=True)
class Check:
    """The outcome of a check, or of the part of it that `subject` names, in one environment."""

    id: str
    outcome: str
    subject: str = ""
    reason: str = ""
    python: str = ""
    torch: str = ""
    gpu: str = ""
    transient: bool = False  # what kept it from running may pass, like an outage
    optional: bool = False  # it is left out on purpose, so no release waits for it
    deferred: bool = False  # a build has left it to `test` and `release`
    emulated: bool = False  # it ran under an emulator of the wheel's processor
    # Where and when `torchwheel test` made it. The checks of a build have neither.
    machine: str = ""
    time: str = ""

    def on(self, cell: Cell) -> "Check":
        """With the cell's environment, where it names none of its own."""
        runs_it = self.outcome != Outcome.NOT_RUN and self.id not in {CheckId.AUDIT, CheckId.SDIST}
        torch, emulated = self.torch or str(cell.torch), cell.is_cross and runs_it
        return replace(self, python=cell.python, torch=torch, emulated=emulated)

    def concerns(self, cell: Cell) -> bool:
        """Of a bundle's checks, those on one release say nothing of another."""
        return not cell.parts or self.torch == str(cell.torch)

    @property
    def environment(self) -> tuple[str, str]:
        """A floor that could not be had is recorded under the cell's own torch."""
        return self.python, "" if self.id == CheckId.FLOOR else self.torch

    def as_json(self) -> dict[str, object]:
        return {name: value for name, value in asdict(self).items() if value}


class CheckFailedError(BuildError):
    """The error of a check that ran and found a fault."""

    check: Check


class CheckId(enum.StrEnum):
    """The values are promised: records hold them, and scripts read them."""

    AUDIT = "audit"
    """The wheel passes [the audit's rules](rules.md#audit), against the torch that it was built
    with. It applies to every wheel, and a release always waits for it.
    """
    IMPORT = "import"
    """In a venv with only the wheel and its requirements, the package, its submodules, its entry
    points and its libraries load. It applies to every cell.
    """
    SMOKE = "smoke"
    """The script in [`smoke`](keys.md#smoke) exits with 0. It applies if that key is set."""
    GLIBC = "glibc"
    """The wheel loads on [the oldest glibc](../explanation/checks.md#the-oldest-glibc) that its
    platform tag allows. It applies with the managed toolchain.
    """
    OLD_CPU = "old-cpu"
    """The wheel loads, and `smoke` runs, under an emulator of
    [the oldest processor](../explanation/checks.md#the-oldest-processor) that torch runs on.
    It applies to every wheel, but is slow, so `build` usually leaves it to `test` and `release`.
    """
    TESTS = "tests"
    """[`test-command`](keys.md#test-command) exits with 0. It applies if that key is set."""
    GPU = "gpu"
    """`smoke` or `test-command` has passed [on a GPU](../how-to/test-on-a-gpu.md) that the wheel
    has code for. It does not apply to a cpu wheel.
    """
    FLOOR = "floor"
    """The wheel loads, and `smoke` runs, on
    [the oldest torch](../explanation/checks.md#the-oldest-torch) that it supports. It applies with
    [`stable-abi`](keys.md#stable-abi).
    """
    SDIST = "sdist"
    """[The sdist](../explanation/releases.md#the-sdists), unpacked, builds a wheel with every file
    of the checked one. `release` makes this check, and it is in the sdist's record.
    """

    def passed(self, subject: str) -> Check:
        return Check(self, Outcome.PASSED, subject)

    def not_run(self, subject: str, reason: str, *, transient: bool = False) -> Check:
        return Check(self, Outcome.NOT_RUN, subject, reason, transient=transient)

    def left_out(self, subject: str, reason: str) -> Check:
        return Check(self, Outcome.NOT_RUN, subject, reason, optional=True)

    @contextlib.contextmanager
    def judging(self, torch: str = "") -> Iterator[None]:
        """A BuildError in the block is this check's failure."""
        try:
            yield
        except BuildError as error:
            failure = CheckFailedError(**error.as_json())
            failure.check = Check(self, Outcome.FAILED, reason=failure.problem, torch=torch)
            raise failure from error
