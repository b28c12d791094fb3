"""`check` and `bump` in a project that has ROCm and XPU targets."""

import pytest

from support.index import Index
from support.other_gpus import other_torch
from support.stubs import stub_companion
from torchwheel.errors import TorchwheelError
from torchwheel.indexes.settings import IndexSettings

CONFIG = """\
torch = "2.9.0"
[targets.cu130]
[targets.rocm7.1]
torch = "2.10.0"
companions = ["torchvision==0.25.0"]
overrides = ["numpy<2"]
[targets.rocm7.14]
torch = "2.14.0"
[targets.xpu]
torch = "2.8.0"
"""
INDEX = "--index-url https://example.invalid/whl"


@pytest.fixture
def tree(tree, tmp_path):
    with Index(tmp_path / "index") as index:
        for variant in ("rocm7.1", "xpu"):
            other_torch(folder := index.variant(variant), variant, "2.11.0")
            stub_companion(folder, "torchvision", "0.26.0", variant, requires=["torch==2.11.0"])
        other_torch(index.variant("rocm7.14"), "rocm7.14", "2.14.0")
        own, default = f"{index.url}/whl/{{variant}}", f"{index.url}/simple"
        tree.settings = IndexSettings(own, mirror=default, retries=0)
        yield tree.write({"torchwheel.toml": CONFIG})


@pytest.mark.parametrize(
    ("name", "text", "owners"),
    [
        ("requirements.txt", "torch==@+rocm7.1", "rocm7.1"),
        ("requirements.txt", "torch==@+rocm7.14", "rocm7.14"),
        ("requirements.txt", "torch==@+rocm7.1.1.git351ff442", "rocm7.1"),
        ("requirements/rocm.txt", "torch==@", "rocm7.1 rocm7.14"),
        ("requirements-rocm71.txt", "torch==@", "rocm7.1"),
        ("requirements_rocm_7_14.txt", "torch==@", "rocm7.14"),
        ("requirements-gpu.txt", "torch==@", "cu130 rocm7.1 rocm7.14 xpu"),
        ("requirements-amd-gpu.txt", "torch==@", "rocm7.1 rocm7.14"),
        ("Dockerfile.rocm", f"RUN pip install torch==@ {INDEX}/rocm7.1", "rocm7.1"),
        ("Dockerfile", f"RUN pip install torch==@ \\\n  {INDEX}/xpu", "xpu"),
        ("Dockerfile", "FROM a AS build-xpu\nRUN pip install torch==@", "xpu"),
        ("CMakeLists.txt", 'set(TORCH_SUPPORTED_VERSION_ROCM "@")', "rocm7.1 rocm7.14"),
        ("a/pyproject.toml", '[dependency-groups]\nsrt_hip = ["torch==@"]', "rocm7.1 rocm7.14"),
    ],
)
def test_a_pin_is_held_to_the_targets_that_it_is_for(tree, name, text, owners):
    releases = {"cu130": "2.9.0", "rocm7.1": "2.10.0", "rocm7.14": "2.14.0", "xpu": "2.8.0"}
    accepted = [
        target
        for target, release in releases.items()
        if not tree.write({name: text.replace("@", release)}).problems()
    ]
    assert accepted == owners.split()


def test_a_pin_for_a_rocm_that_is_no_target_is_listed(tree):
    report = tree.write({"a.sh": f"pip install torch==2.7.0 {INDEX}/rocm6.3"}).verdict()
    assert not report.problems
    assert "is for rocm6.3, which is not a target" in report.unjudged[0].message


def test_a_bump_moves_one_rocm_target_and_its_pins_alone(tree):
    pins = "torch==2.10.0\ntorchvision==0.25.0\ntriton-rocm==3.6.0\n"
    image = "FROM rocm/pytorch:rocm7.1_ubuntu24.04_py3.12_pytorch_release_2.10.0\n"
    tree.write({"requirements/rocm7.1.txt": pins, "Dockerfile.rocm": image})

    bump = tree.bump("2.11.0", "rocm7.1")

    def moved(text):
        return text.replace("2.10.0", "2.11.0").replace("0.25.0", "0.26.0")

    assert tree.read("torchwheel.toml") == moved(CONFIG)
    assert tree.read("requirements/rocm7.1.txt") == moved(pins)
    assert [it.place for it in bump.left] == ["Dockerfile.rocm:1", "requirements/rocm7.1.txt:3"]
    assert [it.place for it in bump.reminders] == ["torchwheel.toml:6"]
    assert not tree.problems()


@pytest.mark.parametrize("header", ["[targets.rocm7.1]", '[targets."rocm7.1"]'])
def test_a_target_that_inherits_gets_a_key_under_its_header(tree, header):
    config = f'torch = "2.14.0"\n[targets.rocm7.14]\n{header}\n'
    tree.write({"torchwheel.toml": config}).bump("2.11.0", "rocm7.1")
    assert tree.read("torchwheel.toml").startswith(f'{config}torch = "2.11.0"')


def test_a_release_that_one_rocm_lacks_changes_nothing(tree):
    with pytest.raises(TorchwheelError, match=r"torch 2\.11\.0 is not available for rocm7\.14"):
        tree.bump("2.11.0", "rocm7.1", "rocm7.14")
    assert tree.read("torchwheel.toml") == CONFIG
