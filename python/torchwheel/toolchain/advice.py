"""What a failure means, given the toolchain that it happened with."""

import re
from fnmatch import fnmatchcase

from packaging.version import Version

from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import MissingError
from torchwheel.plan import Cell
from torchwheel.variants import facts

# How compilers, linkers, the loader and the audit say that they do not know a name.
_UNKNOWN_NAME = re.compile(
    r"(?m)^.*(not (been )?declared|undeclared|implicit declaration|undefined|incomplete type).*$"
    r"|^\s+\w+$"
)


def advise(error: BuildError, cell: Cell) -> None:
    """Correct its cause and remedy, where the managed toolchain is what stands in the way."""
    if not cell.target.is_managed:
        return
    if isinstance(error, MissingError):
        error.cause += "; the managed compiler does not see this machine's /usr/include or /usr/lib"
        return
    lines = " ".join(found[0] for found in _UNKNOWN_NAME.finditer(error.evidence))
    words, own = (
        re.findall(r"\w+", lines.partition("did you mean")[0]),
        Version(cell.platform.glibc),
    )
    for glibc, patterns in reversed(facts.table("glibc-functions").items()):
        names = [word for word in words if any(fnmatchcase(word, it) for it in patterns)]
        if names and Version(glibc) > own:
            level = next(it for it in facts.table("old-runtimes") if Version(it) >= Version(glibc))
            error.cause = f"{names[0]} came with glibc {glibc}, and this wheel is for glibc {own}"
            error.fix = (
                f'set manylinux = "{level.replace(".", "_")}", which leaves out users of older '
                f"systems, or do without {names[0]}"
            )
            return
