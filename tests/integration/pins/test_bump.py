"""`check` and `bump` as commands, in a git checkout of the serving stack."""

import shlex

import pytest

from support.projects import REPOSITORY, Project
from support.stack import NEWEST, publish, stack

STALE = "pip install torch==2.7.0"


@pytest.fixture
def server(tmp_path, stub_env, index):
    publish(index)
    return Project(tmp_path / "server", stub_env).write(stack()).commit()


def test_a_bump_shows_its_diff_and_check_passes_afterwards(server):
    rehearsal = server.run("bump", "2.14.1", "--dry-run").stdout
    assert not server.git("status", "--porcelain")

    real = server.run("bump", "2.14.1").stdout

    assert "-ARG VER_TORCH=2.9.0\n+ARG VER_TORCH=2.14.1\n" in real
    assert "look at these again:\n  kernels/CMakeLists.txt:7: CMake fetches cutlass" in real
    assert real.endswith("torch 2.14.1 for cpu, cu130: changed 12 files\n")
    assert rehearsal.splitlines()[:-1] == real.splitlines()[:-1]
    assert {name: (server.root / name).read_text() for name in stack()} == stack(NEWEST)
    assert "no problems" in server.run("check").stdout


def test_a_bump_says_so_if_check_still_fails(server):
    output = server.write({"a.sh": STALE}).run("bump", "2.10.0").stdout

    assert "check` fails until these are corrected:\n  a.sh:1: torch==2.7.0, but" in output
    assert output.endswith("; `torchwheel check` still finds 1 problem\n")


def test_the_hook_fails_on_a_stale_pin(server, index):
    hooks = (REPOSITORY / ".pre-commit-hooks.yaml").read_text()
    (entry,) = [line.partition(":")[2] for line in hooks.splitlines() if "entry:" in line]
    program, *arguments = shlex.split(entry)
    server.replace("kernels/pyproject_cpu.toml", "'torch==2.9.0'", "'torch==2.8.0'")

    output = server.run(*arguments, module=program, status=1).stdout

    problem = "kernels/pyproject_cpu.toml:9: torch==2.8.0, but cpu has torch 2.9.0 [pin]"
    assert output.splitlines()[-2] == problem
    assert not index.requests


def test_a_configured_pattern_exempts_a_folder_a_file_or_a_line(server):
    patterns = 'ignore-pins = ["old", "*/legacy.sh", "ci.sh:--upgrade-from"]\nsource ='
    server.replace("torchwheel.toml", "source =", patterns)
    server.write({"old/a/pyproject.toml": "torch broken", "a/b/legacy.sh": STALE})
    server.write({"ci.sh": f"{STALE} --upgrade-from\n{STALE}"})

    lines = server.run("check", status=1).stdout.splitlines()

    assert [line.partition(" ")[0] for line in lines if "2.7.0" in line] == ["ci.sh:2:"]


def test_a_refused_bump_changes_nothing(server):
    assert 'write "2.14.0"' in server.run("bump", "2.14", status=2).stderr
    assert "no index has torch 2.41.0" in server.run("bump", "2.41.0", status=2).stderr
    assert "or drop it" in server.run("bump", "2.14.1", "--target", "cu126", status=1).stderr
    assert not server.git("status", "--porcelain")


def test_the_output_survives_any_bytes_and_hides_passwords(server, index):
    index.broken["/whl/"] = 503
    server.write({"a.sh": b"# caf\xe9\npip install torch==2.9.0 -i https://me:s3cret@a.invalid"})

    output = server.run("bump", "2.10.0", PYTHONIOENCODING="ascii").stdout

    assert "could not check that these targets have torch 2.10.0:\n  cpu: " in output
    assert "+pip install torch==2.10.0" in output
    assert "s3cret" not in output
