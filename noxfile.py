"""The repository's sessions. `nox -l` lists them."""

import sys
from pathlib import Path

import nox

sys.path.insert(0, str(Path(__file__).parent / "python"))

from torchwheel.nox import register_sessions

PYPROJECT = nox.project.load_toml("pyproject.toml")
nox.options.default_venv_backend = "uv|virtualenv"
nox.options.reuse_venv = "yes"

register_sessions()


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests, with the real cpu and cu130 builds. `-- tests/unit` takes seconds."""
    session.install("--editable", ".", *nox.project.dependency_groups(PYPROJECT, "test"))
    session.run("pytest", "--numprocesses=auto", "--maxprocesses=4", *session.posargs)


@nox.session(default=False)
def toolchains(session: nox.Session) -> None:
    """Build for cu128, cu130 and cu132 with each backend, and from cold caches. Slow."""
    session.install("--editable", ".", *nox.project.dependency_groups(PYPROJECT, "test"))
    session.run("pytest", "tests/slow/test_toolchains.py", *session.posargs)


@nox.session(default=False)
def projects(session: nox.Session) -> None:
    """Build other people's projects, with several backends and an installed torchwheel. Slow."""
    session.install("--editable", ".", *nox.project.dependency_groups(PYPROJECT, "test"))
    files = [f"tests/slow/test_{name}.py" for name in ("backends", "installed", "projects")]
    session.run("pytest", *files, *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """Check style, types, and the direction of imports."""
    session.install("--editable", ".", *nox.project.dependency_groups(PYPROJECT, "lint"))
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports")
    session.run("torchwheel", "check")
    sources = sorted(path for path in Path("csrc").rglob("*") if path.is_file())
    session.run("clang-format", "--dry-run", "--Werror", *sources)


@nox.session(name="audit-cases", default=False)
def audit_cases(session: nox.Session) -> None:
    """Audit published wheels whose verdicts are known. Downloads about 700 MB, once."""
    session.install("--editable", ".", *nox.project.dependency_groups(PYPROJECT, "test"))
    session.run("pytest", "tests/slow/test_audit_published.py", *session.posargs)


@nox.session(name="export-tables", default=False)
def export_tables(session: nox.Session) -> None:
    """Read every torch release into the audit's export table. Downloads about 25 GB."""
    session.install("--editable", ".")
    session.run("python", "-m", "torchwheel.audit.regenerate")
