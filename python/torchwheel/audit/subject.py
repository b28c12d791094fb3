"""What a rule is given: a wheel, and how it linked."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from torchwheel.audit.claims import Claims
from torchwheel.audit.linking import symbols
from torchwheel.audit.linking.choice import Group
from torchwheel.audit.linking.gaps import GapKind, Linked
from torchwheel.audit.linking.scopes import Scope
from torchwheel.audit.python.package import Package
from torchwheel.audit.python.syntax import NewSyntax
from torchwheel.audit.torches import Torch
from torchwheel.audit.torches.table import Table, shipped
from torchwheel.variants import Platform, TorchBuild
from torchwheel.wheel.contents import Binary, Contents

# For each name that a member wants, the builds on which it does not get it.
Wants = Mapping[str, Sequence[TorchBuild]]


@dataclass(frozen=True)
class AuditedWheel:
    """One wheel, and how it linked. `not_vendored` are patterns of libraries left to the user."""

    contents: Contents
    claims: Claims
    package: Package
    pythons: Sequence[str]  # that its users can have, oldest first
    new_syntax: Callable[[], Sequence[NewSyntax] | None]  # waits for it
    is_torchs: bool  # it links or requires torch
    scopes: Sequence[Scope]
    groups: Sequence[Group]  # of alternatives
    torches: Mapping[TorchBuild, Torch]
    links: Mapping[TorchBuild, Linked]
    not_vendored: Collection[str] = ()

    @property
    def table(self) -> Table:
        """The shipped one, for the wheel's platform."""
        return shipped(self.contents.platform)

    def spell(self, builds: Iterable[TorchBuild]) -> str:
        return spell(builds, self.contents.platform)

    def wants(self, kind: GapKind) -> Mapping[str, Wants]:
        """The gaps of one kind, by member."""
        found: defaultdict[str, dict[str, list[TorchBuild]]] = defaultdict(dict)
        for build, linked in self.links.items():
            for gap in linked.gaps:
                if gap.kind is kind:
                    found[gap.member].setdefault(gap.name, []).append(build)
        return {member: dict(sorted(found[member].items())) for member in sorted(found)}

    @functools.cached_property
    def spare(self) -> frozenset[Binary]:
        """The libraries in whose place every checked torch gets an alternative."""
        return frozenset.intersection(*(linked.unused for linked in self.links.values()))

    @functools.cached_property
    def needed(self) -> set[Binary]:
        """The libraries that another of the wheel's brings along."""
        return {it for scope in self.scopes for it in scope.brings - {scope.binary}}

    @property
    def classic_symbols(self) -> list[str]:
        """The C++ symbols of torch in libraries that no path ties to one release."""
        free = (scope for scope in self.scopes if not scope.binary.release)
        return sorted({n for scope in free for n in scope.imports if symbols.CLASSIC.match(n)})


def builds_in(wants: Wants) -> list[TorchBuild]:
    return sorted({build for builds in wants.values() for build in builds})


def spell(builds: Iterable[TorchBuild], platform: Platform) -> str:
    """Name builds briefly: three or more of PyPI's in a row become `2.8.0 to 2.10.0`."""
    chosen, parts = set(builds), []
    for is_chosen, group in itertools.groupby(sorted(shipped(platform).pypi), chosen.__contains__):
        if is_chosen and len(run := list(group)) > 2:
            parts.append((run[0], f"{run[0].release} to {run[-1].release}"))
            chosen = chosen.difference(run)
    parts += [(build, str(build)) for build in chosen]
    return ", ".join(text for _, text in sorted(parts))
