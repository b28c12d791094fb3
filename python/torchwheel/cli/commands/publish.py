"""`torchwheel publish`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from torchwheel.build.records import record_of
from torchwheel.cli.commands import options
from torchwheel.cli.report.terminal import print_findings
from torchwheel.errors import ExitStatus
from torchwheel.findings import Finding, render, status_of
from torchwheel.indexes.settings import IndexSettings
from torchwheel.install import Uv
from torchwheel.release import verdict
from torchwheel.release.published import Published
from torchwheel.release.remote import Endpoint, Index
from torchwheel.release.required import checks_are_in
from torchwheel.release.upload import bound_for, in_order, require_right_to_create, upload
from torchwheel.system import Runner
from torchwheel.system.storage import Workspace
from torchwheel.wording import redact


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--publish-url", metavar="URL", help="where to upload (default: PyPI)")
    parser.add_argument(
        "--check-url", metavar="URL", help="the index that lists its files (default: its simple/)"
    )
    parser.add_argument("--dry-run", action="store_true", help="check and list; send nothing")
    options.add_json(parser)


def run(arguments: Namespace) -> ExitStatus:
    settings, endpoint = IndexSettings.from_environment(), Endpoint.choose(arguments.publish_url)
    index = Index.of(endpoint, arguments.check_url, settings)
    workspace = Workspace(Path.cwd())
    done: list[dict[str, object]] = []
    document = arguments.output.document
    document |= {"ok": True, "url": redact(str(endpoint)), "dry_run": arguments.dry_run}
    document |= {"files": done, "findings": []}
    # A check may have failed since the release passed, or be why it has not.
    has_passed = verdict.location(workspace).exists()
    release = verdict.passed_files(workspace) if has_passed else []
    paths = [file.path for file in release] or sorted(workspace.dist.glob("*.whl"))
    if findings := list(checks_are_in(filter(None, (record_of(workspace, p.name) for p in paths)))):
        return _refuse(findings, arguments)
    files = bound_for(endpoint, release or verdict.passed_files(workspace))
    published = Published.fetch(index, files)
    if findings := list(published.judge(files)):
        return _refuse(findings, arguments)
    require_right_to_create(files, published, endpoint)

    for file in (file for file in release if file not in files):
        _tell("not for PyPI", file.name)
        done.append(_entry(file.name, "not-for-pypi"))
    sent, uv = 0, Uv(Runner(), settings)
    for file in in_order(files, published):
        if published.namesake(file):
            _tell("already there", file.name)
            done.append(_entry(file.name, "already-there"))
            continue
        is_new = published.is_new(file.project)
        verb = "would upload" if arguments.dry_run else "uploading"
        _tell(verb, f"{file.name} (a new name there)" if is_new else file.name)
        if not arguments.dry_run:
            upload(file, endpoint, uv, is_new=is_new)
        action = "would-upload" if arguments.dry_run else "uploaded"
        done.append(_entry(file.name, action, is_new=is_new))
        sent += 1
    verb = "Would upload" if arguments.dry_run else "Uploaded"
    print(f"\n{verb} {sent} of {len(files)} files to {endpoint}")
    return ExitStatus.OK


def _entry(name: str, action: str, *, is_new: bool = False) -> dict[str, object]:
    return {"file": name, "action": action, "new_project": is_new}


def _refuse(findings: list[Finding], arguments: Namespace) -> ExitStatus:
    arguments.output.document |= {"ok": False, "findings": [*map(render.as_json, findings)]}
    if not arguments.json:
        print_findings(findings)
        print("Nothing was uploaded.")
    return status_of(findings)


def _tell(verb: str, name: str) -> None:
    print(f"{verb:14} {name}", flush=True)
