"""The work folder of one cell's `dev`, and what it remembers of the last update."""

import contextlib
import json
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

from torchwheel.system import storage

if TYPE_CHECKING:
    from torchwheel.plan import Cell

C_FAMILY = re.compile(r"\.(c|cc|cpp|cxx|c\+\+|C|cu|hip|sycl|h|hh|hpp|hxx|cuh|in[cl]|[it]pp)$")


@dataclass
class State:
    """It is absent while the backend runs. Files go by their absolute paths in the checkout."""

    made_by: str  # a hash of this tool, the options and the folder's place
    source: str  # the folder that holds the extension and any parent
    include: list[str]
    trees: dict[str, str]  # the staged copy of the checkout, and then of each source with a `path`
    stamps: dict[str, str]
    others: dict[str, str]  # the stamps of what is not staged, such as the toolchain
    read: list[str]  # by the build's own Python, or changed by the build
    shipped: list[str]  # as they are, so that an import fetches them
    packages: list[str]  # the folders in which an import finds new modules
    exports: dict[str, str]
    site_packages: str
    can_replay: bool
    variables: str = ""  # a hash of those that reach the build
    environ: str = ""  # a hash of all, which spares the search for those
    pending: list[str] = field(default_factory=list)  # staged, and not yet compiled


@dataclass(frozen=True)
class Place:
    """It lies beside the work folder of the cell's `build`, and shares no file with it."""

    workspace: storage.Workspace
    cell_id: str

    @classmethod
    def of(cls, root: Path, cell_id: str) -> Self:
        return cls(storage.Workspace(root), cell_id)

    @property
    def name(self) -> str:
        return f"{self.cell_id}-dev"

    @property
    def folder(self) -> Path:
        return self.workspace.work(self.name)

    @property
    def venv(self) -> Path:
        return self.folder / "venv"

    @property
    def log(self) -> Path:
        return self.workspace.log(self.name)

    def cell(self) -> "Cell":
        from torchwheel.plan import load_plan

        cells = load_plan(self.workspace.root).select([self.cell_id])
        return next(it for it in cells if it.id == self.cell_id).as_part

    def load(self) -> State | None:
        try:
            return State(**json.loads(storage.read_stamp(self.folder / "state.json") or "{}"))
        except (TypeError, ValueError):  # absent, damaged, or from another release
            return None

    def save(self, state: State) -> None:
        storage.write_atomically(self.folder / "state.json", json.dumps(vars(state)))
        compiled = {k: v.partition(" ")[0] for k, v in state.stamps.items() if C_FAMILY.search(k)}
        compiled |= dict.fromkeys(state.pending, "")
        if (site := Path(state.site_packages)).is_dir():
            storage.write_atomically(site / "torchwheel_dev.compiled", json.dumps(compiled))

    def forget(self) -> None:
        (self.folder / "state.json").unlink(missing_ok=True)

    @contextlib.contextmanager
    def held(self, announce_waiting: Callable[[], None]) -> Iterator[None]:
        """Have the folder alone. The locks are those of filelock, which is slow to import."""
        import fcntl

        with self.workspace.lock(self.name).open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                announce_waiting()
                fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def occupy(self) -> None:
        """Keep `torchwheel clean` out until this process, or the command that it becomes, ends."""
        import fcntl

        descriptor = os.open(self.workspace.lock(f"{self.name}-running"), os.O_RDWR | os.O_CREAT)
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        os.set_inheritable(descriptor, True)  # noqa: FBT003

    @contextlib.contextmanager
    def changing(self, site_packages: Path) -> Iterator[None]:
        """If the block fails, a shell that is open already cannot import the old libraries."""
        stale = site_packages / "torchwheel_dev.stale"
        try:
            yield
        except BaseException:
            if site_packages.is_dir():
                again = f"run `torchwheel dev {self.cell_id}` until it succeeds"
                storage.write_atomically(stale, f"the last compile failed or was stopped; {again}")
            raise
        stale.unlink(missing_ok=True)

    def naming_originals(self, text: str, trees: dict[str, str]) -> str:
        """Compilers name the staged copies, by absolute paths or from the build folder."""
        for original, staged in trees.items():
            inner = re.escape(os.path.relpath(staged, self.folder))
            way = rf"(?:{re.escape(str(self.folder))}/|(?<![\w./])(?:\.\.?/)+){inner}/([^\s:(]+)"

            def named(found: re.Match[str], top: str = original, copy: str = staged) -> str:
                is_generated = Path(copy, found[1]).exists() and not Path(top, found[1]).exists()
                return os.path.normpath(Path(copy if is_generated else top, found[1]))

            text = re.sub(way, named, text)

        def from_inside(found: re.Match[str]) -> str:
            """Torch's headers, or a source as seen from a build folder in the staged tree."""
            paths = (top / found[1] for top in (self.workspace.root, self.folder))
            return str(next(filter(Path.is_file, paths), found[0]))

        return re.sub(r"(?<![\w./])(?:\.\./)+([^\s:(]{1,200})(?=[:(]\d)", from_inside, text)


def stamp(path: str | Path) -> str:
    """It changes with any edit, also one that keeps the mtime."""
    try:
        status = os.stat(path)  # noqa: PTH116 - there may be many thousands
    except OSError:
        return ""
    return f"{status.st_ctime_ns} {status.st_mtime_ns} {status.st_size} {status.st_ino}"
