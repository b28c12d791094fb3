"""`check` and `bump` ask for a torch on each configured platform."""

import pytest

from support.index import Index
from support.stubs import make_wheel
from torchwheel.errors import TorchwheelError
from torchwheel.indexes.settings import IndexSettings

BOTH = 'python = "3.11"\nplatforms = ["x86_64", "aarch64"]\n'


@pytest.mark.parametrize(
    ("torch", "target", "keys", "problem"),
    [
        ("2.6.0", "cu124", "", "begin with CUDA 12.6"),
        ("2.6.0", "cu126", "", None),
        ("2.6.0", "cu124", 'exclude = "cu124-torch2.6.0-aarch64"', None),
        ("2.6.0", "cu124", 'torch-index = "https://wheels.invalid/{variant}"', None),
        ("2.10.0", "cu128", 'torch-index = "pypi"', "for aarch64 is a CPU build"),
        ("2.11.0", "cu130", 'torch-index = "pypi"', None),
        ("2.10.0", "cpu", 'torch-index = "pypi"', None),
    ],
)
def test_check_knows_what_arm_lacks(tree, torch, target, keys, problem):
    tree.write({"torchwheel.toml": f'torch = "{torch}"\n{BOTH}{keys}\n[targets.{target}]\n'})

    assert [problem in text for text in tree.problems()] == ([True] if problem else [])


@pytest.fixture
def own_index(tree, tmp_path):
    with Index(tmp_path / "index") as index:
        tree.settings = IndexSettings(
            f"{index.url}/whl/{{variant}}", mirror=f"{index.url}/simple", retries=0
        )
        yield index


def torch_for(machine, folder, version, *requires):
    make_wheel(
        folder, "torch", version, requires=requires, tag=f"py3-none-manylinux_2_28_{machine}"
    )


def test_bump_waits_for_every_platform(tree, own_index):
    tree.write({"torchwheel.toml": f'torch = "2.9.0"\n{BOTH}[targets.cpu]\n'})
    torch_for("x86_64", own_index.variant("cpu"), "2.10.0+cpu")
    with pytest.raises(TorchwheelError, match="is not available for cpu") as refused:
        tree.bump("2.10.0")
    assert "for aarch64" in refused.value.evidence

    torch_for("aarch64", own_index.variant("cpu"), "2.10.0+cpu")

    tree.bump("2.10.0")
    assert '"2.10.0"' in tree.read("torchwheel.toml")


def test_pypis_torch_for_arm_is_not_taken_for_cuda_by_a_marked_requirement(tree, own_index):
    tree.write({"torchwheel.toml": f'torch = "2.9.0"\n{BOTH}[targets.cpu]\n[targets.cu128]\n'})
    runtime = "nvidia-cuda-runtime-cu12==12.8.90; platform_machine == 'x86_64'"
    for machine in ("x86_64", "aarch64"):
        torch_for(machine, own_index.default, "2.10.0", runtime)

    unknown = tree.plan("2.10.0").unchecked

    assert {name: (why.split(",")[0], why.split()[-1]) for name, why in unknown.items()} == {
        "cpu": ("for x86_64", "cu128"),
        "cu128": ("for aarch64", "cpu"),
    }
