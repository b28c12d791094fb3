"""`torchwheel list`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from torchwheel.cli.commands import options
from torchwheel.cli.report.output import json_text
from torchwheel.errors import ExitStatus, UsageError
from torchwheel.plan import Cell, Plan, artifacts_of, load_plan
from torchwheel.plan.history import as_times, read_history
from torchwheel.plan.job_ids import id_of
from torchwheel.plan.jobs import Job, behind_sdists, jobs_of, merged
from torchwheel.system.storage import Workspace

_Entry = dict[str, str | list[str] | None]

_MOST_JOBS = 256
_COLUMNS = ("id", "target", "torch", "python", "distribution")
_RUNNERS = {"x86_64": "ubuntu-24.04", "aarch64": "ubuntu-24.04-arm"}  # GitHub's own


def add_arguments(parser: ArgumentParser) -> None:
    options.add_cells(parser)
    form = parser.add_mutually_exclusive_group()
    options.add_json(form)
    form.add_argument("--github", action="store_true", help="print a GitHub Actions matrix")
    form.add_argument(
        "--times", action="store_true", help="print the recorded times, for another machine"
    )
    parser.add_argument(
        "--max-jobs", type=options.positive, metavar="N", help="merge the matrix to at most N jobs"
    )
    parser.add_argument(
        "--bundles", action="store_true", help="list their bundles, each a job that merges"
    )


def run(arguments: Namespace) -> ExitStatus:
    _check_options(arguments)
    plan = load_plan(Path.cwd())
    has_platforms = any(target.platforms for target in plan.config.targets)
    cells = plan.select(arguments.cells)
    if arguments.times:
        history = read_history(Workspace(plan.config.root))
        print(json_text(as_times(history[it.id] for it in cells if it.id in history)))
        return ExitStatus.OK
    kind = "bundle" if arguments.bundles else "cell"
    if arguments.bundles:
        entries = [_describe_bundle(it, has_platforms=has_platforms) for it in _bundles(cells)]
    elif arguments.github:
        jobs = _jobs(plan, cells, arguments.max_jobs)
        tried = behind_sdists(plan.cells)
        entries = [_describe_job(it, plan, tried, has_platforms=has_platforms) for it in jobs]
    else:
        entries = [_describe(cell) | (_where(cell) if has_platforms else {}) for cell in cells]
    if arguments.json:
        arguments.output.document[f"{kind}s"] = entries
    elif arguments.github:
        if len(entries) > _MOST_JOBS:
            what, fix = "jobs", f"merge them: `list --github --max-jobs {_MOST_JOBS}`"
            if arguments.bundles:
                what, fix = "bundles", "list a part at a time: `list --github --bundles 'cu13*'`"
            problem = f"there are {len(entries)} {what}, and a GitHub matrix may have {_MOST_JOBS}"
            raise UsageError(f"{problem} jobs", fix=fix)
        if any(len(cell.parts) > 1 for cell in cells):
            from torchwheel.init.workflow import require_room_for_parts

            require_room_for_parts(plan.config.root)
        print(json_text({"include": entries}, None))  # on one line, for $GITHUB_OUTPUT
    else:
        from torchwheel.cli.report.terminal import aligned, console

        has_bundles = any("bundle" in entry for entry in entries)
        columns = [*_COLUMNS, "bundle"] if has_bundles else [*_COLUMNS]
        rows = [[_in_words(entry.get(name, "-")) for name in columns] for entry in entries]
        console().print(*aligned([kind, *columns[1:]], rows), sep="\n")
    return ExitStatus.OK


def _check_options(arguments: Namespace) -> None:
    if arguments.max_jobs and not arguments.github:
        raise UsageError("--max-jobs merges the jobs of a matrix", fix="add --github")
    if arguments.bundles and (arguments.max_jobs or arguments.times):
        option = "--times" if arguments.times else "--max-jobs"
        problem = f"{option} is about compilations, and a bundle's own job compiles nothing"
        raise UsageError(problem, fix=f"leave out {option} or --bundles")


def _jobs(plan: Plan, cells: Sequence[Cell], most: int | None) -> list[Job]:
    jobs = jobs_of(cells, read_history(Workspace(plan.config.root)))
    if not most:
        return jobs
    # A job that tests on a GPU needs one processor, so they are mixed only as a last resort.
    for kind_of in (lambda cell: (_kind_of(cell), cell.platform.machine), _kind_of):
        kinds = dict.fromkeys(kind_of(job.cells[0]) for job in jobs)
        if len(kinds) <= most:
            return merged(jobs, min(most, _MOST_JOBS), kind_of)
    raise UsageError(
        f"these cells need {len(kinds)} jobs, and --max-jobs is {most}",
        cause=f"a job has one runner, and one bundle or none: {'; '.join(map(str, kinds))}",
        fix=f"give `--max-jobs {len(kinds)}` or more",
    )


def _kind_of(cell: Cell) -> str:
    """What the cells of a job must share. Its artifact goes to one bundle's job, or to release."""
    wheels = f"the bundle {cell.wheel_group}" if cell.parts else "plain wheels"
    return f"{wheels} on {_where(cell)['runner']}"


def _describe_job(job: Job, plan: Plan, tried: set[str], *, has_platforms: bool) -> _Entry:
    # Workflows read `target` and `variant` to make room for CUDA, and to ask for a GPU.
    cells = sorted(job.cells, key=lambda it: (not it.accelerator.has_gpu, it.accelerator.family))
    entry = _describe(cells[0]) | (_where(cells[0]) if has_platforms else {})
    if own := [cell.id for cell in cells if cell.id in tried]:
        entry["sdist_cells"] = own
    return entry | {"id": id_of(cells, plan.cells), "cells": [cell.id for cell in cells]}


def _in_words(value: str | list[str] | None) -> str:
    return ", ".join(value) if isinstance(value, list) else value or "(set by setup.py)"


def _bundles(cells: Sequence[Cell]) -> list[Sequence[Cell]]:
    return [it.cells for it in artifacts_of([cell for cell in cells if cell.parts])]


def _describe_bundle(cells: Sequence[Cell], *, has_platforms: bool) -> _Entry:
    first = cells[0]
    entry: _Entry = {
        "id": first.wheel_group,
        "target": first.target.name,
        "torch": [str(torch) for torch in sorted({cell.torch for cell in cells})],
        "python": [*dict.fromkeys(cell.python for cell in cells)],
        "distribution": first.distribution,
        "cells": [cell.id for cell in cells],
    }
    # One job checks every release, so it runs where the most demanding of them is built.
    demanding = next((it for it in cells if not _is_cross_built(it)), first)
    return entry | (_where(demanding) if has_platforms else {})


def _describe(cell: Cell) -> _Entry:
    return {
        "id": cell.id,
        "target": cell.target.name,
        "torch": str(cell.torch.release),
        "python": cell.python,
        "distribution": cell.distribution,
        "variant": cell.target.variant.name,
        **({"bundle": cell.wheel_group} if cell.parts else {}),
    }


def _is_cross_built(cell: Cell) -> bool:
    """The managed toolchain builds all that it can on x86_64, where it has been tried."""
    return bool(cell.target.is_managed and cell.target.platforms and cell.accelerator.crosses)


def _where(cell: Cell) -> _Entry:
    own = _RUNNERS.get(cell.platform.machine)
    return {
        "platform": cell.platform.machine,
        "runner": _RUNNERS["x86_64"] if _is_cross_built(cell) else own,
        "test_runner": own,
    }
