"""What a rule is given, and what it gives back."""

import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from torchwheel.audit import symbols
from torchwheel.audit.claims import Claims
from torchwheel.audit.link import Gap, Kind
from torchwheel.audit.scopes import Scope
from torchwheel.audit.table import shipped
from torchwheel.audit.torches import Torch
from torchwheel.findings.rules import Rule, Severity
from torchwheel.variants.names import TorchBuild
from torchwheel.wheel.contents import Contents

# Of a C++ signature, up to the remark that may follow it. They can run to ten lines.
_LONG_PARAMETERS = re.compile(r"(?<=\S)\((?:(?!  \().){90,2000}\)")

# For each name that a member wants, the builds on which it does not get it.
Wants = Mapping[str, Sequence[TorchBuild]]


@dataclass(frozen=True)
class Finding:
    """`details` are the lines under the message, and `torch` the builds that it is about."""

    rule: Rule
    member: str | None
    message: str
    details: Sequence[str] = ()
    torch: Sequence[TorchBuild | str] = ()
    changed_to: Severity | None = None

    @property
    def severity(self) -> Severity:
        return self.changed_to or self.rule.severity

    @property
    def headline(self) -> str:
        return f"{self.member} {self.message}" if self.member else self.message

    @property
    def first_details(self) -> list[str]:
        shown = 8 if self.severity is Severity.ERROR else 2
        lines = [_LONG_PARAMETERS.sub("(...)", line, count=1) for line in self.details[: shown + 1]]
        hidden = len(self.details) - shown
        return [*lines[:shown], f"and {hidden} more"] if hidden > 1 else lines


@dataclass(frozen=True)
class Case:
    """One wheel, and how it linked. `not_vendored` are patterns of libraries left to the user."""

    contents: Contents
    claims: Claims
    scopes: Sequence[Scope]
    torches: Mapping[TorchBuild, Torch]
    gaps: Mapping[TorchBuild, Sequence[Gap]]
    not_vendored: Collection[str] = ()

    def wants(self, kind: Kind) -> Mapping[str, Wants]:
        """The gaps of one kind, by member."""
        found: defaultdict[str, dict[str, list[TorchBuild]]] = defaultdict(dict)
        for build, gaps in self.gaps.items():
            for gap in gaps:
                if gap.kind is kind:
                    found[gap.member].setdefault(gap.name, []).append(build)
        return {member: dict(sorted(found[member].items())) for member in sorted(found)}

    @property
    def classic_symbols(self) -> list[str]:
        """The C++ symbols of torch in libraries that no folder ties to one release."""
        free = (scope for scope in self.scopes if not scope.binary.release)
        return sorted({n for scope in free for n in scope.imports if symbols.CLASSIC.match(n)})


def builds_in(wants: Wants) -> list[TorchBuild]:
    return sorted({build for builds in wants.values() for build in builds})


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def spell(builds: Iterable[TorchBuild]) -> str:
    """Name builds briefly: three or more of PyPI's in a row become `2.8.0 to 2.10.0`."""
    chosen, parts = set(builds), []
    for is_chosen, group in itertools.groupby(sorted(shipped().pypi), chosen.__contains__):
        if is_chosen and len(run := list(group)) > 2:
            parts.append((run[0], f"{run[0].release} to {run[-1].release}"))
            chosen = chosen.difference(run)
    parts += [(build, str(build)) for build in chosen]
    return ", ".join(text for _, text in sorted(parts))
