"""The user's command, which takes the place of this process."""

import json
import os
import shutil
from collections.abc import Mapping, Sequence
from typing import NoReturn

from torchwheel.dev.place import Place
from torchwheel.errors import UsageError
from torchwheel.system import environ
from torchwheel.system.process import replace_process

_OUTER = "TORCHWHEEL_DEV_OUTER"


def run(place: Place, exports: Mapping[str, str], command: Sequence[str]) -> NoReturn:
    own = {**exports, "TORCHWHEEL_DEV": place.cell_id}
    for name in (name for name in exports if name.endswith("PATH")):
        own[name] = environ.search_path(exports[name], os.environ.get(name))
    outer = {name: [os.environ.get(name), value] for name, value in own.items()}
    env = {**os.environ, **own, _OUTER: json.dumps(outer)}
    env.pop("PYTHONHOME", None)
    command = command or [os.environ.get("SHELL") or "/bin/sh"]
    if not (program := shutil.which(command[0], path=env["PATH"])):
        raise UsageError(
            f"there is no program named {command[0]!r}",
            fix="correct the name, or add the package that has it to `test-requires`",
        )
    replace_process(program, command, env)


def leave() -> None:
    """Undo that, for a torchwheel that such a command has started. It must not build with it."""
    for name, (before, ours) in json.loads(os.environ.pop(_OUTER, "{}")).items():
        now = os.environ.get(name)
        if now and now != ours and name.endswith("PATH"):  # a shell's start-up files add to it
            added = set(ours.split(os.pathsep)) - set((before or "").split(os.pathsep))
            kept = (it for it in now.split(os.pathsep) if it not in added)
            os.environ[name] = environ.search_path(*kept)
        elif now == ours and before is None:
            del os.environ[name]
        elif now == ours:
            os.environ[name] = before
