"""What a failure means, given the project and the toolchain that it happened with."""

from collections.abc import Collection, Mapping
from pathlib import Path

from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import DiagnosedError, Lookup, Reading, diagnoses, read
from torchwheel.indexes.sources import OTHER_SOURCES, UnavailableError
from torchwheel.plan import Cell, CheckFailedError, CheckId
from torchwheel.toolchain.lookups import Lookups
from torchwheel.variants import Variant
from torchwheel.variants.platforms import AARCH64


def advise(error: BuildError, cell: Cell, root: Path) -> None:
    """Correct its cause and remedy. `root` is the folder of the configuration."""
    if isinstance(error, UnavailableError):
        advise_on_torch(error, cell)
    check = error.check.id if isinstance(error, CheckFailedError) else None
    applies = {
        "installed": check is not None,
        "build": check is None,
        "tests": check == CheckId.TESTS,
        "arm": cell.platform.machine == AARCH64.machine,
        "cross": cell.is_cross,
        "bundle": bool(cell.parts),
    }
    traits = cell.project.traits | {trait for trait, holds in applies.items() if holds}
    lookups = Lookups(cell, root).by_name()
    if check == CheckId.AUDIT:
        among = (each for each in diagnoses().values() if each.in_audit)
        # The other findings may follow from this cause, and no waiver would make the wheel load.
        if reading := read(error.evidence, among, traits, lookups):
            error.cause, error.fix = reading.cause, reading.fix
    elif (first := _unwrapped(error)) and (reading := _read_again(first, traits, lookups)):
        error.fix = error.fix.replace(first.own_fix, reading.fix, 1)
        # A caller may have put a better cause in place of the one that is found again.
        if not first.reading or first.reading.diagnosis.cause != reading.diagnosis.cause:
            error.evidence, error.cause = reading.words["evidence"], reading.cause
        if reading.diagnosis.kind == "missing" and cell.target.is_managed:
            error.cause += (
                "; the managed compiler does not see this machine's /usr/include or /usr/lib"
            )


def advise_on_torch(error: UnavailableError, cell: Cell) -> None:
    """A target that follows PyPI may only have assumed the variant that cannot be had."""
    if not cell.target.follows_pypi or error.torch != cell.torch:
        return
    entry = f'"{cell.torch.release}" = "{error.instead or "cuNNN"}"'
    setting = f"set variants = {{ {entry} }} in the table of the target {cell.target.name}"
    if error.instead and Variant(error.instead).accelerator.is_on_pypi:
        error.fix = f"to follow PyPI, {setting}"
    elif not error.instead and cell.accelerator.is_on_pypi:
        error.fix = f"{OTHER_SOURCES}; if PyPI's is of another variant, {setting}"


def _unwrapped(error: BaseException | None) -> DiagnosedError | None:
    while isinstance(error, CheckFailedError):
        error = error.__cause__
    return error if isinstance(error, DiagnosedError) else None


def _read_again(
    error: DiagnosedError, traits: Collection[str], lookups: Mapping[str, Lookup]
) -> Reading | None:
    if error.output or not error.reading:
        return read(error.output, diagnoses().values(), traits, lookups)
    diagnosis, words = error.reading.diagnosis, error.reading.words  # which code has chosen
    answer = lookups[diagnosis.lookup](words) if diagnosis.lookup else None
    return Reading(diagnosis, {**words, **(answer or {})}, traits)
