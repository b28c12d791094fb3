"""Real CUDA builds of torch from the default index: about 8 GB of downloads, once."""

import os
import subprocess

import pytest

from support.projects import QUICK, Project
from torchwheel.indexes.client import IndexClient, by_release
from torchwheel.indexes.files import requirements_of
from torchwheel.indexes.settings import IndexSettings
from torchwheel.install.companions import bound_on
from torchwheel.pins import compatibility
from torchwheel.variants import REFERENCE

pytestmark = pytest.mark.real_torch

CONFIG = 'torch = "{torch}"\nsmoke = "smoke.py"\n{keys}\n[targets.cu128]\narchs = ["8.0"]\n'
CONFIG += 'waive = ["no-device-code"]\n'  # these tests are about the venvs
SOURCE = "int answer(void) { return 42; }\n"


@pytest.fixture
def project(tmp_path):
    env = {name: value for name, value in os.environ.items() if not name.startswith("CUDA")}
    env |= {"TORCHWHEEL_TORCH_INDEX": "pypi", "UV_PYTHON_DOWNLOADS": "never"}
    return Project(tmp_path, env).write(QUICK | {"src/demo/_C.c": SOURCE})


def in_both_venvs(project, code):
    pythons = (project.work(f"{venv}/bin/python") for venv in ("build-env", "smoke-env"))
    return {subprocess.check_output([python, "-c", code], text=True).strip() for python in pythons}


def test_the_cuda_set(project):
    keys = 'companions = ["torchvision", "torchaudio"]'
    project.replace(
        "pyproject.toml", "dependencies = [", 'dependencies = ["torchvision", "torchaudio", '
    )
    smoke = "import demo, torch, torchaudio, torchvision\nassert torch.ops.torchvision.nms\n"
    project.write({"torchwheel.toml": CONFIG.format(torch="2.10.0", keys=keys), "smoke.py": smoke})

    project.run("build")

    code = "print(*(__import__(n).__version__ for n in ('torch', 'torchvision', 'torchaudio')))"
    assert in_both_venvs(project, code) == {"2.10.0+cu128 0.25.0+cu128 2.10.0+cu128"}


def test_an_override_wins_over_torchs_own_pin(project):
    keys = 'overrides = ["nvidia-cudnn-cu12==9.16.0.29"]'
    config = CONFIG.format(torch="2.9.1", keys=keys)
    project.write({"torchwheel.toml": config, "smoke.py": "import demo"}).run("build")

    code = "import torch; print(torch.__version__, torch.backends.cudnn.version())"
    assert in_both_venvs(project, code) == {"2.9.1+cu128 91600"}


@pytest.mark.parametrize(
    ("name", "other"), [("torchvision", "torch"), ("torchaudio", "torch"), ("torch", "triton")]
)
def test_what_check_knows_is_what_the_index_says(name, other):
    settings, known = IndexSettings.from_environment(), compatibility.bounds(name)
    listed = IndexClient(settings).wheels(settings.default_page(name), name)
    wheels = by_release(listed, None, REFERENCE, "3.11")

    assert known
    assert known == {
        release: bound_on(other, requirements_of(wheels[release], settings), REFERENCE, "3.11")
        for release in known
    }
