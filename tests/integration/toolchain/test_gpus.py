"""A CUDA build's questions about the GPU are answered from `archs`, and a check's never are."""

import json

import pytest

from support.advice import set_keys

ASKS = """\
    import sys, torch
    assert torch.cuda.is_available() and torch.cuda.get_device_capability() == (8, 0)
    child = "import torch; print(torch.cuda.get_device_capability('cuda:1'))"
    assert subprocess.check_output([sys.executable, "-Ic", child]) == b"(9, 0)\\n"
    smi = "nvidia-smi --query-gpu=compute_cap --format=csv,noheader"
    assert subprocess.check_output(smi, shell=True) == b"8.0\\n9.0\\n"
    stem, metadata = """
SEES_THE_MACHINE = """\
import os, shutil, sys, torch
assert not torch.cuda.is_available()
assert "torchwheel_gpus" not in sys.modules and "TORCHWHEEL_GPUS" not in os.environ
assert ".torchwheel" not in (shutil.which("nvidia-smi") or "")
"""


@pytest.fixture
def asking(cuda_project):
    """Both the wheel's hook and the sdist's ask."""
    set_keys(cuda_project, 'archs = ["9.0+PTX", "8.0"]')
    return cuda_project.replace("backend.py", "    stem, metadata = ", ASKS)


def notes(project):
    (build,) = project.run("build", "--json").json["builds"]
    return [note for note in build["notes"] if "`archs`" in note]


def test_the_build_is_answered_and_the_checks_are_not(asking):
    set_keys(asking, 'smoke = "machine.py"\ntest-command = "python {project}/machine.py"')
    asking.write({"machine.py": SEES_THE_MACHINE, "src/demo/sub.py": SEES_THE_MACHINE})

    summary = asking.run("build").stdout

    (record,) = (
        json.loads(it.read_text()) for it in asking.root.glob(".torchwheel/records/*.json")
    )
    (note,) = (note for note in record["notes"] if "`archs`" in note)
    assert note in summary
    assert "from `archs` (8.0, 9.0)" in note
    assert note.endswith("get_device_capability, nvidia-smi --query-gpu=compute_cap")
    passed = {check["id"] for check in record["checks"] if check["outcome"] == "passed"}
    assert passed >= {"import", "smoke", "tests"}
    assert "gpu" not in passed


def test_the_builders_own_gpu_changes_nothing(asking):
    assert notes(set_keys(asking, 'env = { STUB_GPU = "86" }'))


@pytest.mark.lengthy
def test_a_build_that_no_longer_asks_has_no_note(cuda_project):
    asks = "    import torch; torch.cuda.is_available()\n    torch = "
    assert notes(cuda_project.replace("backend.py", "    torch = ", asks))
    assert not notes(cuda_project.replace("backend.py", "; torch.cuda.is_available()", ""))


@pytest.mark.lengthy
def test_the_lock_the_sdist_and_its_trial_are_answered(asking, index):
    asking.commit().run("lock")
    asking.write({".gitignore": "dist"}).commit()

    asking.run("release", "--check-url", f"{index.url}/simple")

    assert any(name.endswith(".tar.gz") for name in asking.dist())
