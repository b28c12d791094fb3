"""The smoke test gets ready during the compile, and must judge as if it had not."""

import signal
import socket
import threading
import time
from pathlib import Path

import pytest

from support.projects import INIT, finish
from support.stubs import make_wheel

# Holds the compile until the probes are up, as a real compile would by taking longer.
AWAIT_PROBES = """
def probes():
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            command = (process / "cmdline").read_bytes()
        except OSError:
            continue
        if command.startswith(bytes(Path.cwd().parent / "smoke-env")) and b"probe.py" in command:
            found.append(int(process.name))
    return found

def await_probes():
    import time
    deadline = time.monotonic() + 60
    while len(probes()) < 2:
        assert time.monotonic() < deadline, "no probe was started during the compile"
        time.sleep(0.02)
    time.sleep(0.3)
    return probes()
"""


def while_probes_wait(project, statement="pass"):
    hook = f"{AWAIT_PROBES}\ndef build_wheel(wheel_directory, config_settings=None, *_):\n"
    steps = f"    waiting = await_probes()\n    {statement}\n"
    start = "def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):\n"
    return project.replace("backend.py", start, hook + steps).configure('smoke = "smoke.py"')


def test_the_script_runs_in_a_process_that_imported_torch_during_the_compile(project, tmp_path):
    pids = tmp_path / "pids"
    script = f"import demo, os\nassert os.getpid() in eval(open({str(pids)!r}).read())"
    while_probes_wait(project, f"Path({str(pids)!r}).write_text(str(waiting))")

    # The checkout's own `demo` lies beside the script, and must not stand in for the wheel's.
    project.write({"smoke.py": script, "demo.py": "raise SystemExit('not the wheel')"})

    assert "smoke script" in project.run("build").stdout


def test_a_probe_that_is_killed_while_it_waits_is_replaced(project):
    while_probes_wait(project, "[os.kill(pid, 9) for pid in waiting]")

    (build,) = project.write({"smoke.py": "import demo"}).run("build", "--json").json["builds"]

    assert {"import before torch", "1 library loaded", "smoke script"} <= set(build["checked"])


def test_a_crash_gets_no_second_try(project, tmp_path):
    mark = str(tmp_path / "crashed")
    once = f"import os\nif not os.path.exists({mark!r}):\n os.mkdir({mark!r})\n os.abort()"
    while_probes_wait(project).write({"smoke.py": "", "src/demo/__init__.py": INIT + once})

    assert "the process ends during `import demo`" in project.refusal()


def test_a_failed_compile_leaves_no_probe_behind(project, tmp_path):
    pids = tmp_path / "pids"
    while_probes_wait(project, f"Path({str(pids)!r}).write_text(' '.join(map(str, waiting)))")

    project.write({"smoke.py": "", "src/demo/_C.c": "nonsense"}).refusal()

    assert [Path("/proc", pid).exists() for pid in pids.read_text().split()] == [False, False]


def test_a_failed_compile_does_not_wait_for_a_download(project):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/slow-1-py3-none-any.whl"
        project.replace("pyproject.toml", "dependencies = [", f'dependencies = ["slow @ {url}", ')
        started = time.monotonic()

        text = project.write({"src/demo/_C.c": "nonsense"}).refusal(UV_HTTP_TIMEOUT=600)

    assert "the build failed" in text
    assert time.monotonic() - started < 300


@pytest.mark.parametrize("how", ["pth", "plug-in"])
def test_what_a_wheel_does_at_startup_is_done_before_the_script(project, tmp_path, how):
    pids = tmp_path / "pids"
    while_probes_wait(project, f"Path({str(pids)!r}).write_text(str(waiting))")
    if how == "pth":
        project.write({"src/demo.pth": "import os"})
    else:
        entry = "wheel.writestr(f'{stem}.dist-info/entry_points.txt', '[torch.backends]\\na = b:c')"
        written = '        wheel.writestr(f"{stem}.dist-info/METADATA", metadata)\n'
        project.replace("backend.py", written, f"{written}        {entry}\n")
    script = f"import os\nassert os.getpid() not in eval(open({str(pids)!r}).read())"

    assert "smoke script" in project.write({"smoke.py": script}).run("build").stdout


def test_a_requirement_that_only_the_backend_knows_is_installed(project, index):
    make_wheel(index.default, "late", "1.0")
    declared = 'project["dependencies"]'
    while_probes_wait(project).replace("backend.py", declared, f'[*{declared}, "late"]')

    assert "smoke script" in project.write({"smoke.py": "import late"}).run("build").stdout


def test_a_venv_is_not_stripped_of_what_only_the_backend_declares(project, index):
    make_wheel(index.default, "late", "1.0")
    project.replace(
        "pyproject.toml", 'dependencies = ["torch>=2.7.1"]', 'dynamic = ["dependencies"]'
    )
    project.replace("backend.py", 'project["dependencies"]', '["late"]').run("build")

    project.run("build", "--force")

    assert "late==" not in project.logs()


@pytest.mark.parametrize("end", ["failure", "interruption"])
def test_nothing_waits_for_a_silent_index(project, index, end):
    asked, over, answer = threading.Event(), threading.Event(), index.answer

    def silent_on_the_floor(path, authorization):
        if path == "/whl/cpu/torch/" and "=== audit:" in project.logs():
            asked.set()
            over.wait()
        return answer(path, authorization)

    index.answer = silent_on_the_floor
    script = (
        "import time\ntime.sleep(1)\n1 / 0" if end == "failure" else "import time\ntime.sleep(99)"
    )
    project.configure('stable-abi = "2.10"\nsmoke = "smoke.py"')
    build = project.write({"src/demo/_C.c": "", "smoke.py": script}).start("build")
    try:
        assert asked.wait(120)
        if end == "interruption":
            build.send_signal(signal.SIGINT)
        build.wait(20)  # the request would time out after 30
    finally:
        over.set()
    finish(build, 1 if end == "failure" else 130)


def test_the_tests_get_the_newest_release_of_what_they_require(project, index):
    """They are installed from uv's cache if it can serve, and it may hold an older list."""
    project.configure('test-requires = ["helper"]\ntest-command = "python -c pass"')
    for version in ("1.0", "2.0"):
        make_wheel(index.default, "helper", version)

        project.run("build", "--force")

        assert f"+ helper=={version}" in project.logs()

    index.broken["/simple/helper"] = 503
    assert "could not be installed" in project.refusal("--force")
