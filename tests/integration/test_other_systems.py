"""On Windows and macOS, as far as Linux can pretend. `tests/slow/test_on_windows.py` has wine."""

import pytest

from support import binaries
from support.projects import REPOSITORY, Project
from support.stack import NEW, publish, stack
from support.stubs import PLATFORM, make_wheel, stub_torch, write_files

NAMES = {"win32": "Windows", "darwin": "macOS"}
NOXFILE = "from torchwheel.nox import register_sessions\nregister_sessions()\n"


@pytest.fixture(params=NAMES)
def laptop(request, tmp_path, stub_env):
    pretence = {"PYTHONPATH": str(REPOSITORY / "tests/support/not_linux"), "PRETEND": request.param}
    return Project(tmp_path / "server", stub_env | pretence).write(stack())


def test_pins_are_bumped_and_checked(laptop, index):
    publish(index)

    laptop.commit().run("bump", NEW["torch"])

    assert {name: (laptop.root / name).read_text() for name in stack()} == stack(NEW)
    assert "no problems" in laptop.run("check").stdout


def test_wheels_that_a_pattern_names_are_audited_on_a_torch_that_uv_completes(laptop, index):
    make_wheel(index.default, "nvidia-cublas", "13.1", tag=f"py3-none-{PLATFORM}")
    stub_torch(index.variant("cu130"), "2.99.0", "cu130", requires=["nvidia-cublas"])
    binaries.wheel(laptop.root / "dist")

    torches = ["--torch=2.10.0+cu128", "--torch=2.99.0+cu130"]
    (report,) = laptop.run("audit", "dist/*.whl", *torches, "--json", status=1).json["wheels"]

    assert report["torch"] == {"2.10.0+cu128": "links", "2.99.0+cu130": "fails"}
    assert "/simple/nvidia-cublas/" in index.requests


def test_what_builds_is_refused_before_anything_is_read_or_written(laptop, index):
    laptop.write({"torchwheel.toml": "broken"})
    problem = f"torchwheel builds on Linux only, and this is {NAMES[laptop.env['PRETEND']]}"

    for command in ("build", "test", "lock", "release", "doctor"):
        error = laptop.run(command, "--json", status=1).json["error"]
        assert error["problem"] == problem
        assert f"run `torchwheel {command}` in " in error["fix"]

    assert not index.requests
    assert not (laptop.root / ".torchwheel").exists()


def test_a_nox_session_is_refused_before_it_installs_anything(laptop, tmp_path):
    result = laptop.write({"noxfile.py": NOXFILE}).run("-s", "build-cpu", module="nox", status=1)

    assert "builds on Linux only" in result.stderr
    assert not (tmp_path / "cache/tool").exists()


def test_the_mirror_is_read_from_where_pip_keeps_it_there(laptop, index, tmp_path):
    places = {"win32": "AppData/pip/pip.ini", "darwin": "Library/Application Support/pip/pip.conf"}
    setting = f"[global]\nindex-url = {index.url}/mirror\n"
    home = write_files(tmp_path / "home", {places[laptop.env["PRETEND"]]: setting})
    code = (
        "from torchwheel.indexes.settings import *\nprint(IndexSettings.from_environment().mirror)"
    )
    write_files(home, {"mirror.py": code})

    result = laptop.run(
        module="mirror",
        PYTHONPATH=f"{laptop.env['PYTHONPATH']}:{home}",
        HOME=home,
        APPDATA=home / "AppData",
        UV_DEFAULT_INDEX="",
        PIP_CONFIG_FILE="",
    )

    assert result.stdout == f"{index.url}/mirror\n"
