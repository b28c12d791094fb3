"""Run torchwheel from its own checkout, where only nox is installed."""

import sys
import tomllib
from pathlib import Path

import nox

_PACKAGES = Path(__file__).parents[1]
_PYPROJECT = _PACKAGES.parent / "pyproject.toml"


def interpreter(session: nox.Session) -> tuple[str, dict[str, str | None]]:
    """A Python that has torchwheel's dependencies, and the environment in which it finds it."""
    if _PACKAGES.name != "python" or not _PYPROJECT.is_file():
        return sys.executable, {}

    from torchwheel.system import storage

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

    storage.fill_once(venv, install)
    return python, {"PYTHONPATH": str(_PACKAGES), "PYTHONDONTWRITEBYTECODE": None}
