"""What a rule is given: a wheel, and how it linked."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from torchwheel.audit import symbols
from torchwheel.audit.claims import Claims
from torchwheel.audit.gaps import Gap, GapKind
from torchwheel.audit.package import Package
from torchwheel.audit.scopes import Scope
from torchwheel.audit.syntax import NewSyntax
from torchwheel.audit.table import shipped
from torchwheel.audit.torches import Torch
from torchwheel.variants import TorchBuild
from torchwheel.wheel.contents import Contents

# For each name that a member wants, the builds on which it does not get it.
Wants = Mapping[str, Sequence[TorchBuild]]


@dataclass(frozen=True)
class AuditedWheel:
    """One wheel, and how it linked. `not_vendored` are patterns of libraries left to the user."""

    contents: Contents
    claims: Claims
    package: Package
    pythons: Sequence[str]  # that its users can have, oldest first
    new_syntax: Sequence[NewSyntax]  # for the oldest
    is_torchs: bool  # it links or requires torch
    scopes: Sequence[Scope]
    torches: Mapping[TorchBuild, Torch]
    gaps: Mapping[TorchBuild, Sequence[Gap]]
    not_vendored: Collection[str] = ()

    def wants(self, kind: GapKind) -> Mapping[str, Wants]:
        """The gaps of one kind, by member."""
        found: defaultdict[str, dict[str, list[TorchBuild]]] = defaultdict(dict)
        for build, gaps in self.gaps.items():
            for gap in gaps:
                if gap.kind is kind and not gap.is_excused:
                    found[gap.member].setdefault(gap.name, []).append(build)
        return {member: dict(sorted(found[member].items())) for member in sorted(found)}

    @property
    def spare_members(self) -> set[str]:
        """Those in whose place every checked torch gets an alternative."""
        passed_over = self.wants(GapKind.PASSED_OVER).items()
        return {member for member, wants in passed_over if len(wants[""]) == len(self.gaps)}

    @property
    def classic_symbols(self) -> list[str]:
        """The C++ symbols of torch in libraries that no path ties to one release."""
        free = (scope for scope in self.scopes if not scope.binary.release)
        return sorted({n for scope in free for n in scope.imports if symbols.CLASSIC.match(n)})


def builds_in(wants: Wants) -> list[TorchBuild]:
    return sorted({build for builds in wants.values() for build in builds})


def spell(builds: Iterable[TorchBuild]) -> str:
    """Name builds briefly: three or more of PyPI's in a row become `2.8.0 to 2.10.0`."""
    chosen, parts = set(builds), []
    for is_chosen, group in itertools.groupby(sorted(shipped().pypi), chosen.__contains__):
        if is_chosen and len(run := list(group)) > 2:
            parts.append((run[0], f"{run[0].release} to {run[-1].release}"))
            chosen = chosen.difference(run)
    parts += [(build, str(build)) for build in chosen]
    return ", ".join(text for _, text in sorted(parts))
