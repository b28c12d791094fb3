"""`torchwheel index`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from torchwheel.errors import ExitStatus, TorchwheelError, UsageError
from torchwheel.release.static_index import catalog
from torchwheel.release.static_index.intake import Intake, take_in
from torchwheel.release.static_index.update import Update, update_index
from torchwheel.system.storage import Workspace
from torchwheel.wording import counted

_RECORDS = "run `torchwheel build`, or bring each wheel's record from the machine that built it"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="the index, new or existing")


def run(arguments: Namespace) -> ExitStatus:
    folder, workspace = arguments.folder, Workspace(Path.cwd())
    _check_folder(folder, workspace)
    intake = take_in(workspace)
    if intake.vouched or (folder / catalog.FILE_NAME).exists():
        _print_update(update_index(folder, intake.vouched), intake, folder)
    elif not intake.refused:
        raise UsageError("dist/ holds no wheel", fix="run `torchwheel build` first")
    if intake.refused:
        raise TorchwheelError(
            "wheels that no record vouches for were left out",
            evidence="\n".join(f"dist/{path.name}: {why}" for path, why in intake.refused.items()),
            fix=f"{_RECORDS}; if they are strays, remove them",
        )
    return ExitStatus.OK


def _check_folder(folder: Path, workspace: Workspace) -> None:
    fix = "name a folder for the index alone, such as ../wheels"
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is not a folder", fix=fix)
    if folder.resolve().is_relative_to(workspace.dist.resolve()):
        raise UsageError("dist/ is for a release's own files, not for an index", fix=fix)


def _print_update(update: Update, intake: Intake, folder: Path) -> None:
    dirty = {record.file for record in intake.vouched.values() if record.dirty}
    lines = [
        *(("added", p, "built from uncommitted changes" * (p.name in dirty)) for p in update.added),
        *(("unchanged", place, "") for place in update.unchanged),
        *(("listed", place, "it lay in the folder") for place in update.found),
        *(("withdrawn", place, "it is no longer in the folder") for place in update.withdrawn),
        *(("skipped", f"dist/{path.name}", "not a wheel") for path in intake.not_wheels),
    ]
    for verb, place, remark in lines:
        print(f"{verb:9} {place}" + f" ({remark})" * bool(remark))
    count = counted(update.total, "wheel")
    print(f"\nThe index has {count}. The install commands are in {folder / 'index.html'}.")
