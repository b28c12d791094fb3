"""The nox sessions. They run the command, so both ways share one pipeline.

`nox -l` imports this module, and in torchwheel's own checkout it does so with only nox
installed. So it imports nothing that nox does not depend on.
"""

import contextlib
import itertools
import sys
import tomllib
from pathlib import Path

import nox

from torchwheel.errors import TorchwheelError
from torchwheel.plan import Plan, load_plan
from torchwheel.system.linux import require_linux

__all__ = ["register_sessions"]

_TAKE_A_VALUE = {"--find-links", "--build-tag", "--jobs", "-j"}
_PACKAGES = Path(__file__).parents[1]
_PYPROJECT = _PACKAGES.parent / "pyproject.toml"  # if this is torchwheel's own checkout


def register_sessions() -> None:
    """Add a `build-<target>` session for each target, and `release`. Call it from a noxfile."""
    root = Path.cwd()  # nox runs a noxfile from its folder
    try:
        plan = load_plan(root)
    except TorchwheelError as error:
        print(error.describe(), file=sys.stderr)
        sys.exit(error.status)
    for target in dict.fromkeys(cell.target.name for cell in plan.cells):
        _register_build(plan, target)

    @nox.session(python=False, default=False)
    def release(session: nox.Session) -> None:
        """Build what is missing and the sdists, then check dist/ as a whole."""
        _run(session, plan, "release", *session.posargs)


def _register_build(plan: Plan, target: str) -> None:
    def build(session: nox.Session) -> None:
        _run(session, plan, "build", *_arguments_for(session, plan, target))

    build.__doc__ = f"Build and check the {target} wheels. Cell ids and options go after --."
    nox.session(name=f"build-{target}", python=False, tags=["build"])(build)


def _arguments_for(session: nox.Session, plan: Plan, target: str) -> list[str]:
    """Every chosen session gets the same arguments, so each picks out its own cells."""
    named: list[str] = []
    options: list[str] = []
    for before, word in itertools.pairwise(["", *session.posargs]):
        is_cell = before not in _TAKE_A_VALUE and any(cell.matches(word) for cell in plan.cells)
        (named if is_cell else options).append(word)
    own = [cell.id for cell in plan.select(named) if cell.target.name == target]
    if not own:
        session.error(f"no cell of {target} is among {', '.join(named)}")
    return [*(own if named else [target]), *options]


def _run(session: nox.Session, plan: Plan, *arguments: str) -> None:
    try:
        require_linux(arguments[0])  # before anything is installed to run the command with
    except TorchwheelError as error:
        session.error(error.describe().removeprefix("error: "))
    python, env = _interpreter(session)
    is_there = Path.cwd() == plan.config.root  # nox would announce the change
    with contextlib.nullcontext() if is_there else session.chdir(plan.config.root):
        # -P: a folder of the project's must not stand in for a module. The time-outs leave the
        # command room to stop its compilers after Ctrl-C.
        command = [python, "-P", "-m", "torchwheel", *arguments]
        session.run(
            *command,
            env=env,
            log=False,
            stderr=None,  # nox would mix it into the JSON
            interrupt_timeout=10,
            terminate_timeout=5,
        )


def _interpreter(session: nox.Session) -> tuple[str, dict[str, str | None]]:
    """A Python that has torchwheel's dependencies, and the environment in which it finds it."""
    if _PACKAGES.name != "python" or not _PYPROJECT.is_file():
        return sys.executable, {}

    from torchwheel.system import locks, storage

    dependencies = tomllib.loads(_PYPROJECT.read_text(encoding="utf-8"))["project"]["dependencies"]
    identity = storage.digest(dependencies, Path(sys.executable).resolve())
    venv = storage.cache_folder() / "tool" / identity
    python = str(venv / "bin" / "python")
    env: dict[str, str | None] = {"PYTHONPATH": None, "PIP_TARGET": None, "PIP_USER": None}

    def install(_: Path) -> None:
        session.log(f"Installing torchwheel's dependencies into {venv}, once")
        # virtualenv comes with nox, whereas Debian's Python comes without venv.
        session.run(sys.executable, "-m", "virtualenv", venv, env=env, silent=True, log=False)
        session.run(python, "-m", "pip", "install", *dependencies, env=env, silent=True, log=False)

    locks.fill_once(venv, install)
    return python, {"PYTHONPATH": str(_PACKAGES), "PYTHONDONTWRITEBYTECODE": None}
