"""The index's HTML: PEP 503 pages for installers, and a front page for people."""

import itertools
import string
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from torchwheel.plan.config.values import PYPI
from torchwheel.release.static_index.catalog import Entry
from torchwheel.release.static_index.front_page import INDEX_URL, USUAL_PLATFORM, Row, rows_of
from torchwheel.variants import Rocm, Variant, arch_names

PAGE = "index.html"
SIGNATURE = '<meta name="generator" content="torchwheel">'  # every release must go on writing it

_COLUMNS = ("Package", "torch", "Python", "Platforms", "GPUs")
_CAVEATS = {"ptx": " (from PTX)", "partial": " (some kernels)"}
_SYSTEMS = {"linux": "Linux", "musllinux": "Linux (musl)", "win": "Windows", "macosx": "macOS"}


def render(
    entries: Iterable[Entry], withdrawn: Iterable[Entry]
) -> Iterator[tuple[PurePosixPath, str]]:
    """Each page after those that it links to. A project whose files are gone gets an empty one."""
    targets: dict[str, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in sorted(entries, key=lambda entry: (entry.project, entry.version, entry.file)):
        targets[entry.target][entry.project].append(entry)
    for entry in withdrawn:
        targets[entry.target].setdefault(entry.project, [])
    rows = {}
    for target, projects in sorted(targets.items()):
        for project, wheels in projects.items():
            links = "\n".join(map(_file_link, wheels))
            yield PurePosixPath(target, project, PAGE), _page(f"{project} for {target}", links)
        links = "\n".join(
            f'<a href="{name}/">{name}</a><br>' for name in projects if projects[name]
        )
        yield PurePosixPath(target, PAGE), _page(f"Packages for {target}", links)
        if wheels := list(itertools.chain(*projects.values())):
            rows[target] = rows_of(wheels)
    yield PurePosixPath(PAGE), _front_page(rows)


def _page(title: str, body: str) -> str:
    return f"""\
<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
{SIGNATURE}
<meta name="pypi:repository-version" content="1.0">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)}</title>
{body}
</html>
"""


def _file_link(wheel: Entry) -> str:
    attributes = {
        "href": f"{quote(wheel.file)}#sha256={wheel.sha256}",  # S3 reads a bare + as a space
        "data-requires-python": wheel.requires_python,
        "data-core-metadata": f"sha256={wheel.metadata_sha256}",
        "data-dist-info-metadata": f"sha256={wheel.metadata_sha256}",  # its name before PEP 714
    }
    spelled = " ".join(f'{name}="{escape(value)}"' for name, value in attributes.items() if value)
    return f"<a {spelled}>{escape(wheel.file)}</a><br>"


def _front_page(rows: dict[str, list[Row]]) -> str:
    names = sorted({row.first.project for each in rows.values() for row in each})
    title = f"Wheels of {', '.join(names)}" if 0 < len(names) <= 4 else "Wheels"
    template = string.Template(Path(__file__).with_name("front.html").read_text(encoding="utf-8"))
    platforms = {it for each in rows.values() for row in each for it in row.platforms}
    says_where = not platforms <= {USUAL_PLATFORM}
    sections = "\n".join(_section(*it, says_where=says_where) for it in rows.items())
    body = template.substitute(title=escape(title), sections=sections, placeholder=INDEX_URL)
    return _page(title, body.rstrip())


def _section(target: str, rows: Sequence[Row], *, says_where: bool) -> str:
    variant = rows[0].first.variant if rows else Variant(target)
    title = variant.accelerator.title if variant.name == target and variant.is_supported else target
    title = "PyPI's torch" if target == PYPI.name else title
    heading = f'<h2 id="{target}">{title} <a href="{target}/">all files</a></h2>'
    columns = (name for name in _COLUMNS if says_where or name != "Platforms")
    header = "".join(f"<th>{column}</th>" for column in columns)
    bodies = (_row(row, says_where=says_where) for row in rows)
    table = ["<table>", f"<thead><tr>{header}</tr></thead>", *bodies, "</table>"]
    return "\n".join([heading, *table]) if rows else heading


def _row(row: Row, *, says_where: bool) -> str:
    wheel = row.first
    link = f'<a href="{wheel.target}/{wheel.project}/">{wheel.project}</a>'
    variant = f"<br><small>{row.variant}</small>" if row.follows_pypi else ""
    cells = [
        f"{link} {wheel.version.public}<br><small>{escape(wheel.summary)}</small>",
        escape(row.torch_range) + variant,
        escape(", ".join(row.pythons)),
    ]
    if says_where:
        cells.append("<br>".join(escape(_platform_in_words(it)) for it in row.platforms))
    cells.append("<br>".join(map(escape, _gpus_by_family(row))))
    # No one way to continue a line suits both of Windows's shells.
    space = " " if any(it.startswith("win") for it in row.platforms) else " \\\n    "
    command = escape("\n".join(space.join(lines) for lines in row.commands))
    return (
        f"<tbody>\n<tr>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>\n"
        f'<tr><td colspan="{len(cells)}"><pre>{command}</pre></td></tr>\n</tbody>'
    )


def _platform_in_words(platform: str) -> str:
    system, _, machine = platform.partition("_")
    return f"{_SYSTEMS[system]} {machine}" if system in _SYSTEMS else platform


def _gpus_by_family(row: Row) -> list[str]:
    """Lines such as `Ampere 8.0, 8.6`. The code for Intel's GPUs is not read."""
    accelerator = row.variant.accelerator
    if not (gpus := row.gpus):
        is_unread = gpus is None or (accelerator.has_gpu and not accelerator.gpus(()))
        return ["not known" if is_unread else "none"]
    names = {str(arch): name for arch, name in (*arch_names().items(), *Rocm().gpus(()).items())}
    caveats = _CAVEATS | ({"ptx": " (from SPIR-V)"} if isinstance(accelerator, Rocm) else {})
    families = defaultdict(list)
    for arch, how in gpus.items():
        unnamed = "" if arch.startswith("gfx") else "compute capability"
        families[names.get(arch) or unnamed, caveats.get(how, "")].append(arch)
    lines = (f"{name} {', '.join(archs)}{caveat}" for (name, caveat), archs in families.items())
    return [line.strip() for line in lines]
