"""What a repair or a merge yields: a wheel with its final bytes, which is yet to be checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torchwheel.build.changes import Change
from torchwheel.build.load.usage import Usage
from torchwheel.system import Log, storage
from torchwheel.wheel.built import Wheel


@dataclass(frozen=True)
class FinalWheel:
    """A final wheel, and how it differs from the one that the project declares."""

    wheel: Wheel
    declared_name: str
    changes: Sequence[Change]
    required_torch: str | None  # None if it has kept its own requirement
    seconds: float = 0  # of its compile
    usage: Usage | None = None


def debug_symbols_of(wheel: Path) -> Path:
    """Where they lie, if it has any, until the wheel goes to `dist/`."""
    return wheel.with_suffix(".debug")


def note_debug_symbols(wheel: Path, log: Log) -> None:
    log.note(f"its debug symbols are in {storage.Workspace(Path()).debug_symbols(wheel.name)}")
