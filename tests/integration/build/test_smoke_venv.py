"""What the smoke venv holds, and what ends a check that is under way."""

import signal
import socket
import threading
import time

import pytest

from support.projects import INIT, finish
from support.stubs import make_wheel


@pytest.fixture
def project(project):
    return project.configure('smoke = "smoke.py"').write({"smoke.py": ""})


def test_a_module_beside_the_script_cannot_stand_in_for_the_wheels(project):
    project.write({"smoke.py": "import demo", "demo.py": "raise SystemExit('not the wheel')"})

    assert "smoke script" in project.run("build").stdout


def test_a_crash_gets_no_second_try(project, tmp_path):
    mark = str(tmp_path / "crashed")
    once = f"import os\nif not os.path.exists({mark!r}):\n os.mkdir({mark!r})\n os.abort()"
    project.write({"src/demo/__init__.py": INIT + once})

    assert "the process ends during `import demo`" in project.refusal()


def test_what_a_wheel_does_at_startup_is_done_before_the_script(project):
    project.write({"src/demo.pth": "import os; os.environ['STARTED'] = '1'"})

    project.write({"smoke.py": "import os\nassert os.environ['STARTED']"})

    assert "smoke script" in project.run("build").stdout


def test_a_failed_compile_does_not_wait_for_a_download(project):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/slow-1-py3-none-any.whl"
        project.replace("pyproject.toml", "dependencies = [", f'dependencies = ["slow @ {url}", ')
        started = time.monotonic()

        text = project.write({"src/demo/_C.c": "nonsense"}).refusal(UV_HTTP_TIMEOUT=600)

    assert "the build failed" in text
    assert time.monotonic() - started < 300


def test_a_requirement_that_only_the_backend_knows_is_installed(project, index):
    make_wheel(index.default, "late", "1.0")
    declared = 'project["dependencies"]'
    project.replace("backend.py", declared, f'[*{declared}, "late"]')

    assert "smoke script" in project.write({"smoke.py": "import late"}).run("build").stdout


def test_a_venv_is_not_stripped_of_what_only_the_backend_declares(project, index):
    make_wheel(index.default, "late", "1.0")
    project.replace(
        "pyproject.toml", 'dependencies = ["torch>=2.7.1"]', 'dynamic = ["dependencies"]'
    )
    project.replace("backend.py", 'project["dependencies"]', '["late"]').run("build")

    project.write({"src/demo/more.py": ""}).run("build")

    assert "late==" not in project.logs()


def test_an_interruption_does_not_wait_for_a_silent_index(project, index):
    asked, over, answer = threading.Event(), threading.Event(), index.answer

    def silent_on_the_floor(path, authorization):
        if path == "/whl/cpu/torch/" and "=== audit:" in project.logs():
            asked.set()
            over.wait()
        return answer(path, authorization)

    index.answer = silent_on_the_floor
    build = project.configure('stable-abi = "2.10"').write({"src/demo/_C.c": ""}).start("build")
    try:
        assert asked.wait(120)
        build.send_signal(signal.SIGINT)
        build.wait(20)  # the request would time out after 30
    finally:
        over.set()
    finish(build, 130)


@pytest.mark.lengthy
def test_the_tests_get_the_newest_release_of_what_they_require(project, index):
    project.configure('test-requires = ["helper"]\ntest-command = "python -c pass"')
    for version in ("1.0", "2.0"):
        make_wheel(index.default, "helper", version)

        project.run("build", "--force")

        assert f"+ helper=={version}" in project.logs()

    index.broken["/simple/helper"] = 503
    assert "could not be installed" in project.refusal("--force")


def test_a_venv_that_was_made_during_the_compile_is_not_resolved_again(project):
    project.run("build")

    commands = [line for line in project.logs().splitlines() if "smoke-env/request" in line]
    assert [line.startswith("[meanwhile] ") for line in commands] == [True]
