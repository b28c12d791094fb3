"""A project in the shape of SGLang, from `init` to `pip install`, on the real torch."""

import shutil
import zipfile

import pytest

from support.delivered import serving
from support.projects import Project, execute
from support.published import documented_configuration, download, pip_install, venv_with_torch
from support.releases import LOGIN, pypiserver
from support.serving_stack import STACK
from torchwheel.plan import load_plan

pytestmark = pytest.mark.real_torch


def carry(source, to, *folders):
    for folder in folders:
        shutil.copytree(source.root / folder, to.root / folder, dirs_exist_ok=True)


def test_it_is_built_here_tested_there_published_and_installed(tmp_path, real_env):
    repository = Project(tmp_path / "builder", real_env).write(STACK).commit()
    builder = Project(repository.root / "kernels", real_env)
    builder.run("init", "--helpers")
    assert [cell.target.name for cell in load_plan(builder.root).cells] == ["cpu", "cu130"]

    headers = download("xxhash 3.5.0", tmp_path)
    with serving(headers.parent) as (url, _):
        manuals = documented_configuration("A serving stack")
        builder.write({"torchwheel.toml": manuals.replace("https://files.example.org", url)})
        repository.commit()
        cpu, cuda = builder.run("build", "--json").json["builds"]
    assert "2 libraries loaded on the driver stub" in cuda["checked"]
    with zipfile.ZipFile(builder.root / "dist" / cuda["file"]) as wheel:
        vendored = [name.partition(".libs/")[2] for name in wheel.namelist() if ".libs/l" in name]
    assert [name.partition("-")[0] for name in vendored] == ["libnuma"]

    repository.git("clone", "--quiet", ".", tmp_path / "runner")
    runner = Project(tmp_path / "runner/kernels", real_env)
    carry(builder, runner, "dist", ".torchwheel/records")
    runner.run("test")
    assert not list(runner.root.glob(".torchwheel/work/*/toolchain"))
    carry(runner, builder, ".torchwheel/records")

    with pypiserver(tmp_path / "server") as server:
        builder.env = real_env | LOGIN | {"UV_PUBLISH_URL": server.url}
        files = builder.run("release", "--json").json["files"]
        for extension in (file for file in files if file["role"] == "extension"):
            tests = [check for check in extension["checks"] if check["id"] == "tests"]
            assert [("machine" in it, it["outcome"]) for it in tests] == [
                (False, "passed"),
                (True, "passed"),
            ]
        builder.run("publish")
        assert len(server.holds()) == 8

        for name, build in {"serve-cpu": cpu, "serve": cuda}.items():
            python = venv_with_torch(tmp_path / name, build)
            pip_install(python, "--index-url", f"{server.url}simple", name)
            assert execute(python, builder.root / "tests/check.py") == "it works\n"
