"""The ways in which people write down a release of torch, or of a companion."""

import enum
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from torchwheel.findings import Finding
from torchwheel.pins.reading.document import Document, FileKind, Span
from torchwheel.pins.reading.layout import Layout
from torchwheel.variants import facts
from torchwheel.variants.names import FAMILIES, LABEL

_FOLLOWERS = (*sorted(facts.companions()), "triton")
_TAILS = "|".join(name.removeprefix("torch") for name in facts.companions())

_RELEASE = r"\d+(?:\.\d+)*(?:(?:a|b|rc)\d+)?(?:\.post\d+)?(?:\.dev\d+)?"
_LABEL = r"\+(?:\w+(?:\.\w+)*|\$\{\{[^}]*\}\}|\$\{?\w+\}?)"
_CLAUSE = re.compile(rf"(===?|[~!<>]=|[<>])\s*({_RELEASE})(\.\*)?({_LABEL})?(?![\w+]|\.[\w$])")
_REQUIREMENT = re.compile(
    rf"(?:(?<![\w./@$-])|(?<=:-))(?:py(?=torch\b))?(?P<name>torch|{'|'.join(_FOLLOWERS)})"
    rf"\s*+(?:\[[\w\s,-]*\]\s*+)?\(?(?P<clauses>{_CLAUSE.pattern}(?:\s*,\s*{_CLAUSE.pattern})*)",
    re.IGNORECASE,
)
# One digit first, which rules out CUDA's numbers and those of NVIDIA's images.
_VALUE = re.compile(
    rf"(?<![\w.+/])v?(?=\d\.\d)(?P<release>{_RELEASE})(?P<label>{_LABEL})?(?![\w+*-]|\.[\w*$])"
)
# NAME=, NAME:, -DNAME=, set(NAME or ENV NAME; then a list, or whatever leads up to one value.
_SETTING = re.compile(
    r"""(?:(?<![\w./$-])(?:-D|--)?(?P<name>[A-Za-z_][\w-]*+)["']?(?::STRING)?"""
    r"[ \t]*(?:[:?]?=|:-?)(?!=)"
    r"|(?:\b(?i:set)\s*\(\s*|^\s*ENV\s+)(?P<spaced>\w+)(?:[ \t]|$)(?!\s*=))"
    r"[ \t]*(?:&[\w-]+[ \t]+)?"  # a YAML anchor
    # Giving up at a fifth open bracket keeps this linear on a line that never closes one.
    r"(?:(?P<list>(?:\[[^\[\]]*+){1,4}\]|(?:\([^()]*+){1,4}\)"
    r"""|"[\d. ;]+"|(?P<open>[\[(])[\d.,"'\s]*+$)"""
    r"""|(?:\{\s*version\s*=\s*|["']?\$\{\{[\w.\s-]*\|\|\s*)?["']?(?:\$\{\w+:?[-=]["']?)?(?:==)?)"""
)
_ITEM = re.compile(r"""\s*(?:-\s+|default:\s*)?["']?(?=\d)""")
_FIND_PACKAGE = re.compile(r"find_package\s*\(\s*Torch\s+\"?(?=[\d.]+\"?\s+EXACT)", re.IGNORECASE)
_NAMES_A_PACKAGE = re.compile("torch|triton", re.IGNORECASE)

_PACKAGE_IN_NAME = re.compile(
    rf"(?:^|_)(?:(?:py|lib)?torch_?(?P<tail>{_TAILS})?|(?P<triton>triton))(?=_|ver|$)"
)
# TORCH_SUPPORTED_VERSION_CUDA is about torch; TORCH_MEMORY_SAVER_VERSION is not.
_PLAIN_WORD = re.compile(
    r"v|ver|vers|versions?|releases?|pin|pinned|supported|expected|required|default|current|stable"
    rf"|build|base|ci|pip|pkg|package|wheel|spec|target|use|gpu|{FAMILIES}|{LABEL}|torchwheel|"
)


class Form(enum.Enum):
    """How much a pin says."""

    EXACT = enum.auto()  # ==2.13.0
    SERIES = enum.auto()  # ==2.13.*, ~=2.13.0, TORCH_VERSION=2.13
    RANGE = enum.auto()  # >=2.10


@dataclass(frozen=True)
class Pin:
    """A release, or a range of them, as one file names it.

    `span` is where `release` stands, and a range's `release` is its first. `hint` is the
    variable's name and the local version, which can tell whose pin it is. `clauses` is where
    a requirement's whole specifier stands.
    """

    package: str
    form: Form
    release: str
    specifier: SpecifierSet
    span: Span
    document: Document
    quote: str
    hint: str = ""
    clauses: Span | None = None

    @property
    def row(self) -> int:
        return self.document.row_at(self.span[0])

    @property
    def is_requirement(self) -> bool:
        """As against the value of a variable or key."""
        return _REQUIREMENT.fullmatch(self.quote) is not None

    def finding(self, message: str) -> Finding:
        return self.document.finding(self.span[0], message)

    def admits(self, release: Version) -> bool:
        return self.specifier.contains(release, prereleases=True)

    def spell(self, release: Version) -> str:
        """That release, as precisely as this pin is written."""
        series = f"{release.major}.{release.minor}"
        if re.fullmatch(r"\d+\.\d+", self.release) and (
            self.form is Form.SERIES or Version(series) == release
        ):
            return series
        return self.release if Version(self.release) == release else str(release)


def find_pins(layout: Layout, own_words: Collection[str] = ()) -> list[Pin]:
    """In order. `own_words` are those of the project's name, with which a variable may start."""
    pins: dict[Span, Pin] = {}
    for row, line in enumerate(layout.code):
        if _NAMES_A_PACKAGE.search(line):
            for pin in (*_requirements(layout, row), *_settings(layout, row, own_words)):
                pins.setdefault(pin.span, pin)
    return [pins[span] for span in sorted(pins)]


def _requirements(layout: Layout, row: int) -> Iterator[Pin]:
    document, line = layout.document, layout.code[row]
    for match in _REQUIREMENT.finditer(line):
        clauses = list(_CLAUSE.finditer(line, *match.span("clauses")))
        operator, release, wildcard, label = clauses[0].groups("")
        form = _form(operator + release + wildcard) if len(clauses) == 1 else Form.RANGE
        try:
            specifier = SpecifierSet(",".join("".join(c.groups("")[:3]) for c in clauses))
        except InvalidSpecifier:
            continue
        # In prose, a range more often says what does not work than what does.
        if form is not Form.RANGE or document.kind is not FileKind.README:
            at, package = document.line_starts[row], match["name"].lower()
            span = at + clauses[0].start(2), at + clauses[0].end(2)
            whole = at + match.start("clauses"), at + match.end("clauses")
            yield Pin(package, form, release, specifier, span, document, match[0], label, whole)


def _form(clause: str) -> Form:
    if re.fullmatch(r"==\d+\.\d+\.\*|~=\d+\.\d+\.\d+", clause):
        return Form.SERIES
    return Form.EXACT if re.fullmatch(r"===?\d+\.[^*]+", clause) else Form.RANGE


def _settings(layout: Layout, row: int, own_words: Collection[str]) -> Iterator[Pin]:
    line, kind = layout.code[row], layout.document.kind
    for match in _FIND_PACKAGE.finditer(line):
        yield from _pins("torch", "Torch", layout, row, [_VALUE.match(line, match.end())])
    for match in _SETTING.finditer(line):
        name = match["name"] or match["spaced"]
        package = _package_of(name, own_words)
        is_prose = kind is FileKind.README and not ("=" in match[0] and name.isupper())
        is_image = re.fullmatch(r"[a-z]+:", match[0]) and line[match.end() :].strip()
        if package and not is_prose and not is_image:
            for at, values in _values(layout, row, match):
                yield from _pins(package, name, layout, at, values)


def _values(
    layout: Layout, row: int, setting: re.Match[str]
) -> Iterator[tuple[int, Sequence[re.Match[str] | None]]]:
    """What a setting is given, line by line."""
    line, kind = layout.code[row], layout.document.kind
    below: Iterable[int] = ()
    if setting["list"]:
        yield row, [*_VALUE.finditer(line, *setting.span("list"))]
        below = layout.bracketed(row) if setting["open"] else ()
    elif line[setting.end() :].strip():
        yield row, [_VALUE.match(line, setting.end())]
    elif kind in {FileKind.WORKFLOW, FileKind.CMAKE}:
        below = layout.below(row) if kind is FileKind.WORKFLOW else layout.bracketed(row)
    for later in below:
        text = layout.code[later]
        if item := _ITEM.match(text):
            yield (
                later,
                [*_VALUE.finditer(text)] if setting["open"] else [_VALUE.match(text, item.end())],
            )


def _pins(
    package: str, name: str, layout: Layout, row: int, values: Sequence[re.Match[str] | None]
) -> Iterator[Pin]:
    for value in filter(None, values):
        release, label = value["release"], value["label"] or ""
        is_series = re.fullmatch(r"\d+\.\d+", release) is not None
        start, end = (layout.document.line_starts[row] + n for n in value.span("release"))
        yield Pin(
            package,
            Form.SERIES if is_series else Form.EXACT,
            release,
            SpecifierSet(f"=={release}{'.*' * is_series}"),
            (start, end),
            layout.document,
            f"{name} {value[0]}",
            f"{name} {label}",
        )


def _package_of(variable: str, own_words: Collection[str]) -> str | None:
    """The package whose release a variable holds, if its name leaves no doubt."""
    name = variable.lower().replace("-", "_")
    if not (found := _PACKAGE_IN_NAME.search(name)):
        return None
    before, after = name[: found.start()].split("_"), name[found.end() :].split("_")
    others = [word for word in before if word not in own_words] + after
    if not all(map(_PLAIN_WORD.fullmatch, others)):
        return None
    return found["triton"] or f"torch{found['tail'] or ''}"
