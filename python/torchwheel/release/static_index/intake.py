"""Which files in `dist/` may go into an index."""

from dataclasses import dataclass
from pathlib import Path

from torchwheel.build.records import Record
from torchwheel.system.storage import Workspace
from torchwheel.variants.names import Variant


@dataclass(frozen=True)
class Intake:
    """The wheels that a record vouches for, why each other wheel is left out, and the rest."""

    vouched: dict[Path, Record]
    refused: dict[Path, str]
    not_wheels: list[Path]


def take_in(workspace: Workspace) -> Intake:
    intake = Intake({}, {}, [])
    for path in sorted(workspace.dist.glob("[!.]*")):
        record = Record.load(workspace.record(path.name))
        if path.suffix != ".whl":
            intake.not_wheels.append(path)
        elif not record or not Variant(str(record.target)).is_supported:
            intake.refused[path] = "it has no readable record in .torchwheel/records/"
        elif not record.describes(path):
            intake.refused[path] = "its bytes are not those that were checked"
        else:
            intake.vouched[path] = record
    return intake
