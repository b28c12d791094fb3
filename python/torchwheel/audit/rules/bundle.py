"""Whether a bundle's files are those that its record describes."""

from collections.abc import Collection, Iterator
from pathlib import PurePosixPath

from torchwheel.findings import Finding
from torchwheel.findings.rules import finding, warning
from torchwheel.wheel.built import installed_path
from torchwheel.wheel.bundle import Bundle
from torchwheel.wheel.contents import Contents

_RULE = "bundle-layout"


def layout(contents: Contents, bundle: Bundle, unclaimed: Collection[str]) -> Iterator[Finding]:
    """`unclaimed` are the members that no build has."""
    files = {installed_path(it.name) for it in contents.members}
    chooser = PurePosixPath(bundle.package, "__init__.py")
    if chooser not in files:
        yield finding(_RULE, str(chooser), "is missing, so nothing chooses a build at import")
    layers = {it.parts[1] for it in files if len(it.parts) > 2 and it.parts[0] == bundle.package}
    for layer in sorted({it for build in bundle.builds.values() for it in build.layers} - layers):
        builds = [torch for torch, build in bundle.builds.items() if layer in build.layers]
        message = f"is missing, and the build for torch {', '.join(map(str, builds))} needs it"
        yield finding(_RULE, f"{bundle.package}/{layer}", message, torch=builds)

    places = {place for torch in bundle.builds for place in bundle.view(torch, files)}
    # A package stands in for a compiled top-level module.
    modules = (it.name.partition(".")[0] for it in places if len(it.parts) == 1)
    served = places | {PurePosixPath(name, "__init__.py") for name in modules}
    for place in sorted((bundle.stand_ins | places) - files):
        message = "is missing, and the package needs this stand-in to find the real file"
        yield finding(_RULE, str(place), message)
    for place in sorted((bundle.stand_ins & files) - served):
        yield finding(_RULE, str(place), "is a stand-in for a file that no build has")
    for member in sorted(unclaimed):
        if installed_path(member) not in {chooser, *bundle.stand_ins}:
            yield warning(_RULE, member, "belongs to none of the bundle's builds")
