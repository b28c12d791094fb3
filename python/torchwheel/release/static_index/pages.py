"""The index's HTML: PEP 503 pages for installers, and a front page for people."""

import itertools
import string
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from torchwheel.release.static_index.catalog import Entry
from torchwheel.release.static_index.front_page import INDEX_URL, Row, rows_of
from torchwheel.variants import Variant, arch_names

PAGE = "index.html"
SIGNATURE = '<meta name="generator" content="torchwheel">'  # every release must go on writing it

_COLUMNS = ("Package", "torch", "Python", "GPUs")
_CAVEATS = {"ptx": " (from PTX)", "partial": " (some kernels)"}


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
    sections = "\n".join(itertools.starmap(_section, rows.items()))
    body = template.substitute(title=escape(title), sections=sections, placeholder=INDEX_URL)
    return _page(title, body.rstrip())


def _section(target: str, rows: Sequence[Row]) -> str:
    variant = rows[0].first.variant if rows else Variant(target)
    title = variant.accelerator.title if variant.name == target and variant.is_supported else target
    heading = f'<h2 id="{target}">{title} <a href="{target}/">all files</a></h2>'
    header = "".join(f"<th>{column}</th>" for column in _COLUMNS)
    table = ["<table>", f"<thead><tr>{header}</tr></thead>", *map(_row, rows), "</table>"]
    return "\n".join([heading, *table]) if rows else heading


def _row(row: Row) -> str:
    wheel = row.first
    link = f'<a href="{wheel.target}/{wheel.project}/">{wheel.project}</a>'
    cells = [
        f"{link} {wheel.version.public}<br><small>{escape(wheel.summary)}</small>",
        escape(row.torch_range),
        escape(", ".join(row.pythons)),
        "<br>".join(map(escape, _gpus_by_family(row.gpus))),
    ]
    command = escape(" \\\n    ".join(row.command))
    return (
        f"<tbody>\n<tr>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>\n"
        f'<tr><td colspan="{len(cells)}"><pre>{command}</pre></td></tr>\n</tbody>'
    )


def _gpus_by_family(gpus: dict[str, str] | None) -> list[str]:
    """Lines such as `Ampere 8.0, 8.6`."""
    if not gpus:
        return ["not known" if gpus is None else "none"]
    names = {str(arch): name for arch, name in arch_names().items()}
    families = defaultdict(list)
    for arch, how in gpus.items():
        families[names.get(arch, "compute capability"), _CAVEATS.get(how, "")].append(arch)
    return [f"{name} {', '.join(archs)}{caveat}" for (name, caveat), archs in families.items()]
