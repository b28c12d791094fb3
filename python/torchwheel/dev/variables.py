"""Whether the user's variables have changed in a way that bears on what is compiled."""

import re
from pathlib import Path

from torchwheel.dev.edits import is_for_the_backend
from torchwheel.dev.place import State
from torchwheel.system import environ, storage

# These differ between two terminals or two test runs. A release is held to more of them.
_OF_THE_MOMENT = re.compile(
    r"_|(OLD)?PWD|SHLVL|(MAN|INFO)?PATH|LANG|TZ|TMP|TEMP|TMPDIR|TERM|SHELL|\w+_VISIBLE_DEVICES"
    r"|(LC|GIT|SSH|XDG|VSCODE)_\w+|\w+_CACHE_DIR|(?i:\w+_proxy)"
)


def of_all() -> str:
    """A hash that is quick to make. While it stays the same, so does the other."""
    return _digest(environ.inherited())


def of_the_build(state: State) -> str:
    """One that only the package or a kernel names is read at run time, and does not count."""
    from torchwheel.build.variables import Variables

    top, read, shipped = next(iter(state.trees)), set(state.read), set(state.shipped)
    names = {it: it.removeprefix(f"{top}/") for it in state.stamps}
    files = (
        (Path(top), name)
        for path, name in names.items()
        if path in read or (path not in shipped and is_for_the_backend(name))
    )
    variables = Variables.read_by(files)
    return _digest({**variables.settings, **variables.of_the_machine})


def _digest(variables: dict[str, str]) -> str:
    return storage.digest({k: v for k, v in variables.items() if not _OF_THE_MOMENT.fullmatch(k)})
