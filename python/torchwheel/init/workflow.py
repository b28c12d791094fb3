"""The GitHub Actions workflow that `init --github` writes."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from torchwheel.errors import UsageError
from torchwheel.init.files import NewFile
from torchwheel.plan import Cell, CheckId, required_of
from torchwheel.system import storage
from torchwheel.system.git import top_of
from torchwheel.variants import RUNNING_PYTHON

PLACE = Path(".github/workflows/wheels.yml")

_PACKS_WHEELS, _PACKS_PARTS = "cp dist/*.whl .torchwheel/records/*.whl.json", "records/parts"


@dataclass(frozen=True)
class Parts:
    """The optional parts. A line of the template that ends in `#gpu #!arm` needs both to hold."""

    pypi: bool
    gpu: bool = False
    arm: bool = False

    @classmethod
    def of(cls, cells: Sequence[Cell]) -> Self:
        return cls(
            pypi=any(cell.target.destination == "pypi" for cell in cells),
            gpu=any(CheckId.GPU in required_of(cell, ()) for cell in cells),
            arm=any(cell.id.endswith("-aarch64") for cell in cells),
        )

    def chosen_from(self, template: str) -> str:
        def kept(line: re.Match[str]) -> str:
            marks = re.findall(r"#(!?)(\w+)", line[2])
            holds = all(getattr(self, name) != bool(negated) for negated, name in marks)
            return f"{line[1]}\n" if holds else ""

        return re.sub(r"(?m)^(.*?)((?: +#!?(?:pypi|gpu|arm))+)\n", kept, template)


def workflow_file(root: Path, parts: Parts) -> NewFile:
    """For the project in `root`. GitHub reads workflows only at the top of a repository."""
    top = top_of(root) or root
    source = source_for_runners(_direct_url(), top)
    folder = str(root.resolve().relative_to(top.resolve()))
    text = workflow_text(source or "", folder, RUNNING_PYTHON, parts)
    advice = []
    if not source:
        advice.append("set TORCHWHEEL_SOURCE in it: a runner cannot reach this torchwheel's source")
    if parts.gpu:
        runner = "runners, one for each processor" if parts.arm else "runner"
        advice.append(f"in its `gpu` job, set `runs-on` to your GPU {runner}")
    if parts.pypi:
        advice.append(f"on PyPI, add a trusted publisher: workflow {PLACE.name}, environment pypi")
        advice.append("a first release that has several names takes a token, once")
    different = "it is not what this torchwheel writes; to replace it, delete it and run this again"
    return NewFile(top / PLACE, text.encode(), "\n".join(advice), different)


def require_room_for_parts(root: Path) -> None:
    """Each job of an older workflow would compile its part, and then fail for want of a wheel."""
    text = storage.read_stamp((top_of(root) or root) / PLACE) or ""
    if _PACKS_WHEELS in text and _PACKS_PARTS not in text:
        raise UsageError(
            f"{PLACE.as_posix()} cannot build a bundle",
            cause="an earlier torchwheel wrote it, and its jobs upload no builds to be merged",
            fix="delete it, run `torchwheel init --github`, and make your changes to it again",
        )


def workflow_text(source: str, folder: str, python: str, parts: Parts) -> str:
    """In the template `<name>` takes a value."""
    template = parts.chosen_from(Path(__file__).with_name("workflow.yml").read_text("utf-8"))
    for anchor in re.findall(r"- &(\w+)\n", template):
        if f"*{anchor}" not in template:  # actionlint refuses an anchor that nothing uses
            template = re.sub(rf"&{anchor}\n +", "", template)
    values = {"source": source, "folder": folder, "python": python}
    return re.sub(r"(?m)(?<=: )<(\w+)>$", lambda name: _quoted(values[name[1]]), template)


def _quoted(text: str) -> str:
    """JSON's strings are YAML's too, but GitHub evaluates `${{` even between quotes."""
    if "${{" in text or not text.isprintable():
        raise UsageError(
            f"{text!r} cannot be written into a workflow",
            cause="GitHub would not read it as plain text",
            fix="use a name without `${{` and without control characters",
        )
    return json.dumps(text, ensure_ascii=False)


def _direct_url() -> dict[str, Any]:
    """What the installer noted of this install's source (PEP 610), if it noted anything."""
    try:
        noted = json.loads(metadata.distribution("torchwheel").read_text("direct_url.json") or "")
    except (metadata.PackageNotFoundError, ValueError):
        return {}
    return noted if isinstance(noted, dict) else {}


def source_for_runners(noted: dict[str, Any], repository: Path) -> str | None:
    """What a runner gives `pip install` to get this torchwheel. None if only we can reach it."""
    url = urlsplit(noted.get("url", ""))
    subdirectory, vcs = noted.get("subdirectory", ""), noted.get("vcs_info")
    if url.scheme == "file":
        path, top = Path(unquote(url.path), subdirectory).resolve(), repository.resolve()
        if not path.is_relative_to(top):
            return None
        return "." if path == top else f"./{path.relative_to(top)}"  # never a bare name
    if not url.netloc or url.query:  # a query can be a token, and the URL is no good without it
        return None
    user, _, host = url.netloc.rpartition("@")
    address = f"{url.scheme}://{'git@' * (user == 'git')}{host}{url.path}"
    # At one commit, because a wheel counts as stale if another torchwheel built it.
    pinned = f"{vcs['vcs']}+{address}@{vcs['commit_id']}" if vcs else address
    return f"{pinned}#subdirectory={subdirectory}" if subdirectory else pinned
