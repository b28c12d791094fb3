"""From a build to an import, through a static index over HTTP, with pip and with uv."""

import os
import shlex
import shutil
import subprocess
import sys
import venv

import pytest
from uv import find_uv_bin

from support.delivered import deliver, offers_in, serving
from support.stubs import make_wheel, stub_torch
from torchwheel.indexes.settings import DEFAULT_TORCH_INDEX

PYTHON = object()  # stands for the venv's


@pytest.fixture
def installers(tmp_path, stub_env, index):
    """For pip and for uv: run a `pip install` command into its venv, and then some code there."""
    env = stub_env | {
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_INDEX_URL": stub_env["UV_DEFAULT_INDEX"],
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_NO_CACHE_DIR": "1",
        "UV_NO_CONFIG": "1",
    }

    def installer(name, *program):
        venv.create(tmp_path / name, symlinks=True)
        python = tmp_path / name / "bin/python"

        def install(command, code):
            command = command.replace(DEFAULT_TORCH_INDEX.format(variant=""), f"{index.url}/whl/")
            words = [python if word is PYTHON else word for word in program] + shlex.split(command)[
                2:
            ]
            subprocess.run(words, env=env, cwd=tmp_path, check=True)
            return subprocess.check_output([python, "-Ic", code], text=True).strip()

        return install

    return [
        installer("pip", sys.executable, "-m", "pip", "--python", PYTHON, "install"),
        installer("uv", find_uv_bin(), "pip", "install", "--python", PYTHON),
    ]


@pytest.mark.lengthy
def test_each_command_gives_its_own_wheel_and_torch(project, index, installers, tmp_path):
    """The default index has the same torch releases for CUDA, and PyTorch's has a stale copy."""
    for release in ("2.13.0", "2.14.1"):
        stub_torch(index.variant("cpu"), release)
        stub_torch(index.default, release, "cu130", label=None)
    make_wheel(index.variant("cpu"), "helper", "1")
    make_wheel(index.default, "helper", "2")
    project.replace("pyproject.toml", 'dependencies = ["', 'dependencies = ["helper>=2", "')
    project.configure('destination = "index"').run("build")
    deliver(project.root, torch="2.14.1", files={"demo/__init__.py": "import torch"})
    project.run("index", tmp_path / "elsewhere")
    shutil.move(tmp_path / "elsewhere", tmp_path / "www/our wheels")
    newer, older = offers_in((tmp_path / "www/our wheels/index.html").read_text())
    show = "import demo; print(demo.torch.__version__, hasattr(demo, 'library'))"

    with serving(tmp_path / "www") as (url, _):
        commands = [row[-1].replace("INDEX_URL", f"{url}/our%20wheels") for row in (older, newer)]
        for install in installers:
            code = "import torch; print(torch.__version__)"
            assert install("pip install torch==2.13.0", code) == "2.13.0+cu130"
            assert install(commands[0], show) == "2.13.0+cpu True"
            assert install(commands[1], show) == "2.14.1+cpu False"


def test_it_serves_as_an_index_with_metadata_and_requires_python(project, installers, tmp_path):
    for version, pythons in (("1.0", ">=3.9"), ("2.0", ">=3.99")):
        files = {"demo.py": f"print({version})"}
        headers = {"Requires-Python": pythons}
        deliver(project.root, version, files=files, headers=headers, requires=[])
    project.run("index", tmp_path / "www")

    for install in installers:
        with serving(tmp_path / "www") as (url, requests):
            assert install(f"pip install demo --extra-index-url {url}/cpu", "import demo") == "1.0"
        assert any(path.endswith(".whl.metadata") for path in requests)
        assert not any("demo-2.0" in path for path in requests)
