"""Bring a cell's venv up to date with the checkout, by the least work that will do."""

import contextlib
import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torchwheel import __version__
from torchwheel.dev import variables
from torchwheel.dev.edits import Edits
from torchwheel.dev.place import Place, State, stamp
from torchwheel.system import Log, Progress, Runner, storage

ShowProgress = Callable[[], contextlib.AbstractContextManager[Progress]]

_STEP = re.compile(r"(\[\d+/\d+\]) (?:.* -o (\S+))?")
_CHATTER = ("FAILED: ", "ninja: no work", "ninja: build stopped", "ninja: Entering")


@dataclass(frozen=True)
class Options:
    """Those of the command line."""

    find_links: Sequence[str] = ()
    offline: bool = False
    locked: bool = False
    jobs: int | None = None
    rebuild: bool = False
    verbose: bool = False

    def identity(self, place: Place) -> str:
        """The wrappers of the toolchain name this Python and these files."""
        here = Path(__file__)
        tool = [__version__, sys.executable, here, stamp(here)]
        cache = [storage.cache_folder(), os.environ.get("TORCHWHEEL_COMPILER_CACHE")]
        return storage.digest(tool, place.folder, cache, self.locked)


def update(place: Place, options: Options, say: Callable[[str], None], show: ShowProgress) -> State:
    with place.held(lambda: say("waiting for another `torchwheel dev` of this cell")):
        state = place.load()
        if not state or options.rebuild:
            reason = ""
        elif not (reason := _without_backend(place, state, options, say)):
            return state
        if reason:
            say(f"{reason}, so the backend runs")
        from torchwheel.dev.rebuild import rebuild

        with show() as progress:
            return rebuild(place, options, progress)


def _without_backend(
    place: Place, state: State, options: Options, say: Callable[[str], None]
) -> str:
    """Returns why that cannot be done, or nothing."""
    if state.made_by != options.identity(place):
        return "torchwheel, its cache, `--locked` or the checkout's place has changed"
    (edits := Edits(state)).find(place.workspace.root)
    if edits.reason:
        return edits.reason
    before, state.environ = replace(state), variables.of_all()
    if state.environ != before.environ and variables.of_the_build(state) != state.variables:
        return "a variable that reaches the build has changed"
    state.stamps = edits.stamps
    if edits.to_compile:
        from torchwheel.dev.failure import explained
        from torchwheel.dev.replay import Recipe

        state.pending = edits.to_compile
        place.save(state)
        place.log.write_text("")
        log = Log(place.log, progress=_CompilerOutput(place, state, say, options.verbose))
        with (
            place.changing(Path(state.site_packages)),
            explained(place, state.trees, is_shown=True),
        ):
            recipe = Recipe.load(place)
            if not (recipe and recipe.follow(place, state, Runner(log), options.jobs)):
                return f"the build's own commands miss {os.path.relpath(state.pending[0])}"
        state.pending = []
    if state != before or edits.to_compile:
        place.save(state)
    return ""


class _CompilerOutput(Progress):
    """All that the compilers say, without the long commands that ninja repeats."""

    def __init__(
        self,
        place: Place,
        state: State,
        say: Callable[[str], None],
        is_verbose: bool,  # noqa: FBT001
    ) -> None:
        self._place, self._trees, self._say = place, state.trees, say
        self._is_verbose, self._last = is_verbose, ""

    def say(self, _label: str, text: str) -> None:
        self._say(text)

    def output(self, _label: str, line: str) -> None:
        is_command, self._last = self._last.startswith("FAILED: "), line
        if not self._is_verbose:
            if is_command or line.startswith(_CHATTER):
                return
            if step := _STEP.match(line):
                self._say(f"{step[1]} {Path(step[2]).name}" if step[2] else line)
                return
        sys.stderr.write(self._place.naming_originals(line, self._trees) + "\n")
