"""`torchwheel clean`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rich.filesize import decimal

from torchwheel.clean.stores import Section, cache_sections, free, parts_sections, project_sections
from torchwheel.clean.usage import Usage, UsageCounter
from torchwheel.cli.commands import options
from torchwheel.cli.report.lines import print_lines
from torchwheel.cli.report.terminal import aligned, console
from torchwheel.errors import ExitStatus, TorchwheelError
from torchwheel.findings.render import Line
from torchwheel.system.storage import Workspace, cache_folder

_WORTH_A_HINT = 10**6


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="show the sizes; remove nothing")
    parser.add_argument(
        "--keep-cache", action="store_true", help="keep the toolchains that all projects share"
    )
    parser.add_argument(
        "--parts", action="store_true", help="also remove what was compiled for bundles"
    )
    options.add_json(parser)


def run(arguments: Namespace) -> ExitStatus:
    workspace = Workspace(Path.cwd())
    parts = parts_sections(workspace)
    stores = {workspace.folder: project_sections(workspace) + (parts if arguments.parts else [])}
    if not arguments.keep_cache:
        stores[cache_folder()] = cache_sections()
    counter, occupied = UsageCounter(), []
    # All is measured first, since removing one hard link changes the count that the others show.
    usages = {s: counter.measure(s.entries) for sections in stores.values() for s in sections}
    for folder, sections in stores.items():
        try:
            if sections and not arguments.dry_run:
                free(folder, sections)
        except TimeoutError:
            occupied.append(str(folder))
            usages = {s: usage for s, usage in usages.items() if s not in sections}
    kept = {section: counter.measure(section.entries) for section in parts if not arguments.parts}
    if arguments.json:
        arguments.output.document |= {"ok": True, "dry_run": arguments.dry_run}
        arguments.output.document |= _as_json(usages, kept)
    else:
        if usages:
            _print_table(usages, "Would free" if arguments.dry_run else "Freed")
        elif not occupied:
            print("Nothing to clean.")
        for section, usage in kept.items():
            what = f"{decimal(usage.size)} of {section.holds}"
            _say(f"Kept {what}, which save compiling; --parts removes them too.")
    if occupied:
        raise TorchwheelError(
            f"kept {' and '.join(occupied)}",
            cause="a running build is using it",
            fix="run this again when the build has ended",
        )
    return ExitStatus.OK


def _as_json(usages: dict[Section, Usage], kept: dict[Section, Usage]) -> dict[str, object]:
    def entry(section: Section, usage: Usage) -> dict[str, object]:
        return {"what": section.holds, "folder": str(section.folder), "size": usage.size}

    return {
        "sections": [entry(it, usage) | {"frees": usage.frees} for it, usage in usages.items()],
        "freed": sum(usage.frees for usage in usages.values()),
        "kept": [entry(it, usage) for it, usage in kept.items()],
    }


def _say(text: str) -> None:
    print_lines([Line(0, text=text, is_prose=True)])


def _print_table(usages: dict[Section, Usage], verb: str) -> None:
    rows = [
        [decimal(usage.size), decimal(usage.frees), section.holds, str(section.folder)]
        for section, usage in usages.items()
    ]
    console().print(*aligned(["size", "frees", "what", "where"], rows), sep="\n")
    freed = sum(usage.frees for usage in usages.values())
    print(f"\n{verb} {decimal(freed)}.")
    if sum(usage.size for usage in usages.values()) - freed > _WORTH_A_HINT:
        _say("The rest is hard links, mostly into uv's cache, which `uv cache clean` frees.")
