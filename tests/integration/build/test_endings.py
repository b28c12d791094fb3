"""Whatever hangs or fails, a run ends with its cause, and leaves no process behind."""

import signal
import threading
import time

import pytest

from support.processes import is_running, wait_until
from support.projects import finish
from support.stubs import stub_torch, write_files

SMOKE = 'smoke = "smoke.py"'
LEAVES = """\
import pathlib, subprocess, time
stubborn = ["sh", "-c", "trap '' TERM; exec sleep 600"]
ways = [{{}}, {{"process_group": 0, "env": {{}}}}, {{"start_new_session": True}}]
pids = [str(subprocess.Popen(stubborn, **way).pid) for way in ways]
pathlib.Path("{file}").write_text(" ".join(pids))
time.sleep({seconds})
"""
HANGS = """\
import time
def test_rank():
    print("waiting for rank 1", flush=True)
    time.sleep(600)
"""


@pytest.mark.parametrize("is_killed", [False, True])
@pytest.mark.lengthy
def test_no_child_outlives_a_run(project, tmp_path, is_killed):
    file = tmp_path / "pids"
    project.configure(SMOKE).write({"smoke.py": LEAVES.format(file=file, seconds=600 * is_killed)})
    build = project.start("build")
    wait_until(lambda: file.exists() and file.read_text())

    if is_killed:
        build.kill()
    finish(build, -9 if is_killed else 0)  # which waits for the reaper, as it holds the pipes

    assert [pid for pid in file.read_text().split() if is_running(pid)] == []


@pytest.mark.parametrize(
    ("keys", "name", "step"),
    [
        (SMOKE, "smoke.py", "`smoke script`"),
        ("", "src/demo/slow.py", "`import demo.slow`"),
        (
            'test-requires = "pytest"\ntest-command = "pytest {project}/t.py"',
            "t.py",
            "test-command",
        ),
    ],
)
def test_timeout_says_where_it_hung(project, keys, name, step):
    call = "" if step == "test-command" else "test_rank()"
    project.configure(f'{keys}\ntimeout = "{2 if call else 6}s"').write({name: HANGS + call})

    text = project.refusal()

    assert f"{step} timed out" in text
    assert f'{name.rpartition("/")[2]}", line 4 in test_rank' in text


@pytest.mark.parametrize("command", ["build", "doctor", "lock", "bump 2.14.1"])
def test_ctrl_c_ends_a_command_that_waits_for_an_index(project, index, command):
    asked, ended = threading.Event(), threading.Event()
    index.answer = lambda *_: (asked.set(), ended.wait(), (503, b""))[-1]
    running = project.start(*command.split())
    assert asked.wait(60)
    started = time.monotonic()

    running.send_signal(signal.SIGINT)
    finish(running, 130)
    ended.set()

    assert time.monotonic() - started < 10


@pytest.mark.parametrize("failure", [500, 503, 429, "cut"])
def test_a_failing_index_is_no_reason_to_take_torch_from_another(project, index, failure):
    stub_torch(index.default, label=None)
    if failure == "cut":
        index.cut = "/whl/cpu/torch/"
    else:
        index.broken["/whl/"] = failure

    text = project.refusal(UV_HTTP_RETRIES=2)

    assert f"{index.url}/whl/cpu is failing" in text
    assert index.requests == ["/whl/cpu/torch/"] * 3


def test_a_failing_wheelhouse_is_none_either(project, index):
    index.broken["/house"] = 502

    assert "/house/ is failing: HTTP 502" in project.refusal(PIP_FIND_LINKS=f"{index.url}/house/")


def test_a_user_without_a_home_needs_only_name_the_caches(project, tmp_path):
    nobody = "import pwd\npwd.getpwuid = lambda uid: {}[uid]"
    project.env["PYTHONPATH"] = str(write_files(tmp_path / "site", {"sitecustomize.py": nobody}))
    for name in ("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"):
        project.env.pop(name, None)
    project.run("build")

    del project.env["TORCHWHEEL_CACHE_DIR"]
    assert "HOME is not set" in project.run("build", status=2).text


@pytest.mark.parametrize("variable", ["UV_CACHE_DIR", "TORCHWHEEL_CACHE_DIR"])
def test_a_cache_that_cannot_be_written_is_named(project, tmp_path, variable):
    (tmp_path / "file").touch()

    assert f"set {variable} to a folder" in project.refusal(**{variable: tmp_path / "file/cache"})


def test_every_module_that_fails_to_import_is_named_at_once(project):
    broken = dict.fromkeys(["gpu/__init__.py", "gpu/a.py", "mixed/b.py"], "raise OSError")
    files = broken | {"mixed/__init__.py": ""}
    project.write({f"src/demo/{name}": text for name, text in files.items()})

    assert '["demo.gpu", "demo.mixed.b"]' in project.refusal()
    project.configure('skip-imports = ["demo.gpu", "demo.mixed.b"]').run("build")


def test_a_projects_own_variable_reaches_its_tests_whatever_its_prefix(project):
    project.configure('test-command = "printenv TORCHWHEEL_KERNELS_REQUIRE_GPU"')

    project.refusal()
    project.run("build", TORCHWHEEL_KERNELS_REQUIRE_GPU=1)
