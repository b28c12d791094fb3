"""The repository's sessions. `nox -l` lists them."""

import sys
from pathlib import Path

import nox

sys.path.insert(0, str(Path(__file__).parent / "python"))

from torchwheel.nox import register_sessions

nox.options.default_venv_backend = "uv|virtualenv"
nox.options.reuse_venv = "yes"

register_sessions()

PYTEST = ("pytest", "--numprocesses=auto", "--maxprocesses=4")
# What has to run on Windows and macOS too, with all that it imports.
PORTABLE = [f"--module=torchwheel.cli.commands.{it}" for it in ("audit", "check", "bump", "list")]


def install(session: nox.Session, *groups: str) -> None:
    pyproject = nox.project.load_toml("pyproject.toml")
    session.install("--editable", ".", *nox.project.dependency_groups(pyproject, *groups))


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests, with the real cpu and cu130 builds. `-- tests/unit` takes seconds."""
    install(session, "test")
    session.run(*PYTEST, "-m", "not lengthy", *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """Check style, types, the direction of imports, and the pins on torch."""
    install(session, "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    for system in ("win32", "darwin"):
        session.run("mypy", f"--platform={system}", f"--cache-dir=.mypy_cache/{system}", *PORTABLE)
    session.run("lint-imports")
    session.run("torchwheel", "check")
    sources = sorted(path for path in Path("csrc").rglob("*") if path.is_file())
    session.run("clang-format", "--dry-run", "--Werror", *sources)


@nox.session
def docs(session: nox.Session) -> None:
    """Build the manual into build/site, and fail on any warning, such as a dead link."""
    session.install(*nox.project.dependency_groups(nox.project.load_toml("pyproject.toml"), "docs"))
    strictly = ("--fresh-env", "--nitpicky", "--fail-on-warning", "--quiet")
    session.run("sphinx-build", *strictly, "--doctree-dir=build/doctrees", "docs", "build/site")


@nox.session(default=False)
def reference(session: nox.Session) -> None:
    """Write docs/reference and the schema for editors again, from the code."""
    install(session)
    session.run("python", "scripts/write_reference.py")


@nox.session(default=False)
def lengthy(session: nox.Session) -> None:
    """Run the integration tests that `tests` has no time for."""
    install(session, "test")
    session.run(*PYTEST, "-m", "lengthy", *session.posargs)


@nox.session(default=False)
def slow(session: nox.Session) -> None:
    """Run the tests that download gigabytes or compile for minutes. `-- -k NAME` picks some."""
    install(session, "test")
    session.run("pytest", "tests/slow", *session.posargs)


@nox.session(default=False)
def projects(session: nox.Session) -> None:
    """Build the configured projects of docs/examples.md. vLLM takes 22 minutes on two cores."""
    install(session, "test")
    session.run("pytest", "tests/slow/projects", *session.posargs)


@nox.session(default=False)
def adopted(session: nox.Session) -> None:
    """Build 20 published projects with what `init` writes, and run an operator of each."""
    install(session, "test")
    session.run("pytest", "tests/slow/adopted", *session.posargs)


@nox.session(default=False)
def aarch64(session: nox.Session) -> None:
    """Cross-compile the kernels and a published project, and run them under the emulator."""
    install(session, "test")
    files = [Path("tests/slow/test_aarch64.py"), *sorted(Path("tests/slow").glob("*_for_arm.py"))]
    session.run("pytest", *files, *session.posargs)


@nox.session(name="audit-cases", default=False)
def audit_cases(session: nox.Session) -> None:
    """Audit published wheels whose verdicts are known. Downloads about 2 GB, once."""
    install(session, "test")
    files = ["tests/slow/test_audit_published.py", "tests/slow/test_other_platforms.py"]
    session.run("pytest", *files, *session.posargs)


@nox.session(name="export-tables", default=False)
def export_tables(session: nox.Session) -> None:
    """Read every torch and Python into the audit's export tables. x86_64's alone are 25 GB."""
    install(session)
    session.run("python", "scripts/export_tables.py")
    session.run("python", "scripts/python_exports.py")


@nox.session(default=False)
def bench(session: nox.Session) -> None:
    """Run a benchmark: `-- NAME` for benchmarks/NAME.py. The default is `build`."""
    install(session, "test")
    name, *arguments = session.posargs or ["build"]
    python = "python"
    if name == "kernels":  # in the venv that the wheel was checked in
        target, *arguments = arguments or ["cpu"]
        session.run("torchwheel", "build", "--force", target)
        python = str(next(Path().glob(f".torchwheel/work/{target}-*/smoke-env/bin/python")))
    session.run(python, f"benchmarks/{name}.py", *arguments, external=True)
