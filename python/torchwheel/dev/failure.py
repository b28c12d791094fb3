"""An error as a build would explain it, with the names of the checkout's files."""

import contextlib
from collections.abc import Iterator

from torchwheel.dev.place import Place
from torchwheel.errors import BuildError, TorchwheelError


@contextlib.contextmanager
def explained(place: Place, trees: dict[str, str], *, is_shown: bool = False) -> Iterator[None]:
    """The evidence is left out if all of the output `is_shown` already."""
    try:
        yield
    except BuildError as error:
        from torchwheel.toolchain.advice import advise

        with contextlib.suppress(OSError, TorchwheelError):  # the first explanation stands
            advise(error, place.cell(), place.workspace.root)
        error.evidence = "" if is_shown else error.evidence
        for part in ("problem", "evidence", "cause", "fix"):
            setattr(error, part, place.naming_originals(getattr(error, part), trees))
        error.fix = f"{error.fix or 'see the log'}; the log is {place.log}"
        raise
