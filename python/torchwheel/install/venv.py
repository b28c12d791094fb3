"""Venvs that hold one build of torch, and are kept for as long as that stays true."""

import json
import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchwheel.errors import BuildError
from torchwheel.findings.diagnosis import diagnose
from torchwheel.indexes.sources import Source, WrongVariantError
from torchwheel.install.bytecode import share_packages, share_standard_library
from torchwheel.install.locate import find_python, lacks_headers
from torchwheel.install.programs import make_native
from torchwheel.install.request import Request
from torchwheel.install.uv import Uv
from torchwheel.system import Command, Completed, Runner, environ, storage
from torchwheel.variants import Platform, facts, host
from torchwheel.wheel.identify import build_in

_SLOW_TO_IMPORT = ("_dynamo", "_functorch", "_inductor")


@dataclass(frozen=True)
class _State:
    """What a venv was made from, and what it has been given."""

    identity: str = ""
    base: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    wheels: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Venv:
    """A venv at `path`, for one Python version and one source of torch."""

    path: Path
    python_version: str
    source: Source
    uv: Uv
    overrides: Sequence[str] = ()
    pins: Sequence[str] = ()  # from a lock, with hashes: nothing else may be installed
    spare_python: Callable[[], Path] | None = None  # if the machine's will not do
    interpreter: Path | None = None  # if it is known already that the machine's will not
    platform: Platform = field(default_factory=host)

    @property
    def bin(self) -> Path:
        return self.path / "bin"

    @property
    def python(self) -> Path:
        return self.bin / "python"

    @property
    def site_packages(self) -> Path:
        return self.path / "lib" / f"python{self.python_version}" / "site-packages"

    def packages(self) -> list[str]:
        return sorted(path.stem for path in self.site_packages.glob("*.dist-info"))

    def environ(self, inherited: dict[str, str] | None = None) -> dict[str, str]:
        """The environment for a command that runs in this venv."""
        env = inherited or environ.inherited()
        path = environ.search_path(self.bin, env.get("PATH"))
        own = {"VIRTUAL_ENV": str(self.path), "PYTHONPYCACHEPREFIX": str(self.bytecode)}
        return env | own | {"PATH": path, "PYTHONUTF8": "1"}

    def sync(
        self, requirements: Sequence[str], *, keep_additions: bool = False, is_in_use: bool = False
    ) -> None:
        """Make the venv hold torch, these requirements, and nothing else."""
        interpreter = str(self.interpreter or find_python(self.python_version))
        source = (self.source.identity, self.overrides, self.pins, *self.uv.settings.extra_indexes)
        normalised = sorted({str(Requirement(text)) for text in requirements})
        wanted = _State(storage.digest(self.path, interpreter, source), normalised)
        state = self._state()
        if state.identity != wanted.identity or not self.python.exists() or self._mismatch():
            self._create(interpreter)
            state = _State()
        if not is_in_use:  # or a process may be writing there
            storage.remove(self.bytecode)
        share_standard_library(self.bytecode, self.python, self.python_version)
        if wanted == (replace(state, added=[]) if keep_additions else state):
            share_packages(self.bytecode, self.site_packages)
        else:
            self._install(wanted, "--exact")

    def add(self, requirements: Sequence[str]) -> None:
        """Install more, in one resolution with what is there, so that torch cannot move."""
        self.replace_additions(list(dict.fromkeys([*self._state().added, *requirements])))

    def replace_additions(self, requirements: Sequence[str]) -> None:
        """What an earlier addition held back, such as `cmake<4`, may move again."""
        state = self._state()
        added = [text for text in requirements if str(Requirement(text)) not in state.base]
        if added != state.added:
            freed = {Requirement(text).name for text in state.added if text not in added}
            upgrades = [f"--upgrade-package={name}" for name in sorted(freed)]
            # `--exact` would also take out a wheel from `add_wheel`.
            self._install(replace(state, added=added), *upgrades, *(["--exact"] if freed else []))

    def add_wheel(self, wheel: Path) -> None:
        """Install a local wheel without its requirements. `sync` takes it out again."""
        state = self._state()
        self._stamp.unlink()
        options = ["--python", str(self.python), "--no-deps", "--no-cache", "--no-index"]
        with tempfile.TemporaryDirectory() as folder:  # uv ends a path at a "#", even if escaped
            link = Path(folder, wheel.name)
            link.symlink_to(wheel.absolute())
            self.uv.check(f"{wheel.name} cannot be installed", ["pip", "install", *options, link])
        self._save(replace(state, wheels=[*state.wheels, wheel.name]))

    def compile_torch(self, runner: Runner) -> None:
        """Make the bytecode that `opcheck` imports, which is seconds of work the first time."""
        folders = [self.site_packages / "torch" / name for name in _SLOW_TO_IMPORT]
        command: Command = [self.python, "-m", "compileall", "-qq", *folders]
        runner.run(command, env=self.environ(), cwd=self.path)

    @property
    def _stamp(self) -> Path:
        """Absent while the venv is being changed, so an interrupted install is never trusted."""
        return self.path / "torchwheel-state.json"

    @property
    def bytecode(self) -> Path:
        return self.path / "bytecode"

    def _state(self) -> _State:
        try:
            return _State(**json.loads(storage.read_stamp(self._stamp) or "{}"))
        except (TypeError, ValueError):  # damaged, or from another release
            return _State()

    def _save(self, state: _State) -> None:
        storage.write_atomically(self._stamp, json.dumps(asdict(state)))

    def _create(self, interpreter: str) -> None:
        self._stamp.unlink(missing_ok=True)

        def create(python: str | Path) -> Completed:
            storage.remove(self.path)
            return self.uv.run(["venv", "--no-project", "--python", python, self.path])

        done = create(interpreter)
        is_absent = not done.ok and interpreter == self.python_version
        if self.spare_python and (
            is_absent or (done.ok and lacks_headers(self.python, self.python_version))
        ):
            done = create(self.spare_python())
        if not done.ok:
            version = self.python_version
            fix = f"install it (`uv python install {version}`), or change `python`"
            raise diagnose(f"no venv could be made with Python {version}", done, fix=fix)

    def _install(self, state: _State, *options: str) -> None:
        self._stamp.unlink(missing_ok=True)
        folder, requirements = self.path / "request", state.base + state.added
        overrides = [self._locked(text) for text in self.overrides]
        request = Request(
            folder, self.source, self.python_version, self.uv, overrides, self.platform
        )
        more = []
        if self.pins:
            storage.write_atomically(folder / "pins.txt", "\n".join(self.pins))
            more = ["--constraints", "pins.txt", "--require-hashes"]
        install = ["pip", "install", "--python", str(self.python), "-r", "pyproject.toml"]
        done = request.run([*install, *more, *options], requirements)
        if not done.ok:
            problem = f"torch {self.source.torch} and the other requirements could not be installed"
            failure = request.failure(problem, done)
            if self.pins and re.search("No solution|[Hh]ash", done.output):
                failure.cause = "the lock is out of date, or a file differs from the one it names"
                failure.fix = "if the change is intended, run `torchwheel lock` again"
            raise failure
        if error := self._mismatch():
            raise error
        if not self.platform.is_host:
            make_native(self.python, self.site_packages, self.pins, self.uv)
        share_packages(self.bytecode, self.site_packages)
        self._save(state)

    def _locked(self, override: str) -> str:
        """With hashes, uv wants an exact version in an override too."""
        wanted = Requirement(override)
        for pin in (Requirement(text.partition(" --hash")[0]) for text in self.pins):
            versions = [limit.version for limit in pin.specifier]
            if pin.name == canonicalize_name(wanted.name) and any(
                wanted.specifier.filter(versions)
            ):
                wanted.specifier = pin.specifier
        return str(wanted)

    def _mismatch(self) -> BuildError | None:
        """Whether the venv's torch, or a companion of it, is not the build that was asked for."""
        wanted, found = self.source.torch, build_in(self.site_packages)
        if found != wanted:
            return WrongVariantError(self.source, found)
        for name in sorted(facts.companions()):
            companion = build_in(self.site_packages, name)
            if companion and companion.variant != wanted.variant:
                return BuildError(
                    f"{name} {companion} is not of the same variant as torch {wanted}",
                    fix=f"list {name} in `companions`, and have {self.source} serve its "
                    f"{wanted.variant} build",
                )
        return None
