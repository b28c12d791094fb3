"""What has changed in the checkout since the last update, and how much work that calls for."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torchwheel.dev.inputs import taken_in_by
from torchwheel.dev.place import C_FAMILY, State, stamp
from torchwheel.system import storage
from torchwheel.system.git import Checkout

PROSE = re.compile(r"\.(md|rst)$")
_SCRIPT = re.compile(r"(^|/)(CMakeLists\.txt|Makefile|meson\.build|setup\.py)$|\.cmake$")
# Unless the build was seen to read them. The last are what editors and runs leave behind.
_INERT = re.compile(
    r"(^|/)(tests?|docs?|\.github)/|\.(pyi?|md|rst|ipynb|log|sw[a-p])$|~$|(^|/)\.?#"
)


def listed(root: Path, source: Path, include: Sequence[str], trees: Iterable[str]) -> list[str]:
    """The files that a build would stage. `trees` are the folders of the sources with a `path`."""
    checkout = Checkout.scan(root, source, [root / "compile_commands.json"])
    included = (name for pattern in include for name in checkout.matching(root, pattern))
    files = [f"{checkout.top}/{name}" for name in (*checkout.files, *included)]
    for tree in filter(Path.is_dir, map(Path, trees)):
        files += [f"{tree}/{name}" for name in Checkout.whole(tree).files]
    return files


def is_for_the_backend(name: str) -> bool:
    """By its name alone."""
    return bool(_SCRIPT.search(name)) or not (_INERT.search(name) or C_FAMILY.search(name))


def copies_of(original: str, trees: Mapping[str, str]) -> list[Path]:
    """A source with a `path` can lie in the checkout, and is then staged twice."""
    inside = (top for top in trees if original.startswith(f"{top}/"))
    return [Path(trees[top] + original.removeprefix(top)) for top in inside]


@dataclass
class Edits:
    """`reason` says why the backend has to run. Otherwise `to_compile` are all that is to do."""

    state: State
    stamps: dict[str, str] = field(default_factory=dict)
    to_compile: list[str] = field(default_factory=list)
    reason: str = ""

    def find(self, root: Path) -> None:
        state, (top, *sources) = self.state, self.state.trees
        files = listed(root, Path(state.source), state.include, sources)
        self.stamps = {name: stamp(name) for name in files}
        self.to_compile = [*state.pending]
        changed = {name for name, _ in self.stamps.items() ^ state.stamps.items()}
        for name in sorted(changed):
            if verb := self._judge(name, os.path.relpath(name, top)):
                self.reason = f"{os.path.relpath(name, root)} {verb}"
                return
        for name, known in state.others.items():
            if stamp(name) != known:
                self.reason = f"{name} has changed"

    def _judge(self, name: str, in_checkout: str) -> str | None:
        state = self.state
        is_read = name in state.read or bool(_SCRIPT.search(name))
        if name not in state.stamps or name not in self.stamps:
            is_module = name.endswith(".py") and name.startswith((*state.packages,))
            is_package = name.endswith("/__init__.py") and not _INERT.search(in_checkout[:-3])
            is_aside = _INERT.search(in_checkout) and not (is_package or C_FAMILY.search(name))
            if (is_module or is_aside) and not is_read:
                return None
            return "is new" if name in self.stamps else "has gone"
        is_idle = name in state.shipped or bool(_INERT.search(in_checkout))
        if (is_idle and not (is_read or C_FAMILY.search(name))) or self._is_as_staged(name):
            return None
        is_linked = Path(name).is_symlink()
        if is_read or is_linked or not (state.can_replay and C_FAMILY.search(name)):
            return "has changed"
        if taken := taken_in_by(name):
            unread = self.stamps.keys() - set(state.read)
            if more := taken.intersection(it.rpartition("/")[2] for it in unread):
                return f"now takes in {min(more)}"
        self.to_compile = sorted({*self.to_compile, name})
        return None

    def _is_as_staged(self, name: str) -> bool:
        """As after `touch`, or a switch to another branch and back."""
        if Path(name).is_symlink():  # if it leads to a staged file, that one is judged
            leads_to = os.path.realpath(name)
            copies = map(Path.resolve, copies_of(name, self.state.trees))
            return [*copies] == copies_of(leads_to, self.state.trees)
        now = storage.state_of(Path(name))
        return all(storage.state_of(it) == now for it in copies_of(name, self.state.trees))
