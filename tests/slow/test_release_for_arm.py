"""Wheels for two processors, from the build to the index, through the real commands."""

import json

import pytest

from support.arm import BOTH, arm_project
from support.delivered import offers_in
from support.releases import LOGIN, pypiserver

NOXFILE = "from torchwheel.nox import register_sessions\nregister_sessions()\n"
KEYS = 'parent = "server"\nsmoke = "smoke.py"\n'
SETUP = """\
import platform, setuptools
setuptools.setup(name="server", version="3.0", packages=["server"], install_requires=["demo"])
"""
ARM, X86 = (f"demo_cpu-1.0-py3-none-manylinux_2_28_{it}.whl" for it in ("aarch64", "x86_64"))
SHARED = ["demo_cpu-1.0.tar.gz", "server_cpu-3.0-py3-none-any.whl", "server_cpu-3.0.tar.gz"]


@pytest.fixture
def server(tmp_path):
    with pypiserver(tmp_path / "server") as server:
        yield server


@pytest.fixture
def stack(tmp_path, stub_env, index, server):
    project = arm_project(tmp_path / "project", stub_env, index, KEYS + BOTH)
    project.env |= LOGIN | {"UV_PUBLISH_URL": server.url}
    files = {
        "server/setup.py": SETUP,
        "server/server/__init__.py": "import demo",
        "smoke.py": "import demo\nassert demo.library.answer() == 2130",
        "noxfile.py": NOXFILE,
        ".gitignore": "dist\n.nox\n__pycache__\n",
    }
    return project.write(files).commit()


def test_two_wheels_share_a_parent_and_the_sdists(stack, server, tmp_path):
    stack.run("-s", "build-cpu", "--", "*-aarch64", module="nox")
    assert stack.dist() == [ARM, SHARED[1]]
    parent = (stack.root / "dist" / SHARED[1]).read_bytes()
    builds = stack.run("-s", "build-cpu", "--", "--json", module="nox").json["builds"]
    assert [it["up_to_date"] for it in builds] == [False, True]
    assert (stack.root / "dist" / SHARED[1]).read_bytes() == parent

    review = stack.run("release", "--json").json

    assert all(it["up_to_date"] for it in review["builds"])
    verdict = json.loads((stack.root / ".torchwheel/records/release.json").read_text())
    for files in (review["files"], verdict["files"]):
        assert [it["file"] for it in files if "smoke" in it.get("emulated", ())] == [ARM]
    assert "on an aarch64 machine, run `torchwheel test" in stack.run("release").stdout
    stack.run("publish")
    assert server.holds() == [ARM, X86, *SHARED]

    stack.run("index", tmp_path / "site")
    offers = offers_in((tmp_path / "site/index.html").read_text())
    assert [row[3] for row in offers] == ["Linux x86_64 Linux aarch64"] * 2

    stack.run("clean", "--keep-cache")
    assert not list(stack.root.glob(".torchwheel/work/*"))


def test_aarch64_joins_a_version_that_is_out(stack, server):
    stack.replace("torchwheel.toml", BOTH, "#later").commit().run("release")
    stack.run("publish")
    stack.replace("torchwheel.toml", "#later", BOTH).commit()
    assert "`torchwheel release '*-aarch64'`" in stack.run("release", status=1).stdout

    stack.run("release", "*-aarch64")

    assert "Uploaded 1 of 1" in stack.run("publish").stdout
    assert server.holds() == [ARM, X86, *SHARED]


def test_requirements_that_depend_on_the_builder_stop_the_release(stack):
    by_machine = '["wheel"] * (os.uname().machine == "aarch64")'
    stack.replace(
        "backend.py", 'project["dependencies"]', f'project["dependencies"] + {by_machine}'
    )
    by_machine = '["setuptools"] * (platform.machine() == "aarch64")'
    stack.replace("server/setup.py", '["demo"]', f'["demo"] + {by_machine}').commit()

    findings = stack.run("release", "--json", status=1).json["findings"]

    errors = [it for it in findings if it["severity"] == "error"]
    assert [it["rule"] for it in errors] == ["same-requirements"] * 2
    assert [it["message"].split()[-1] for it in errors] == ["wheel", "setuptools"]
