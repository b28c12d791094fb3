"""A target whose variant is PyPI's, and so differs from release to release."""

import pytest

from support.index import Index
from support.stubs import PLATFORM, make_wheel
from torchwheel.errors import TorchwheelError
from torchwheel.indexes.settings import IndexSettings

CONFIG = 'torch = ["2.10.0", "2.13.0"]\nbundle = true\n[targets.pypi]  # plain\n'
ENTRY = '"2.99.0" = "cu199"'
RUNTIMES = {"2.9.0": "-cu12==12.8.90", "2.16.0": "==13.2.1", "2.99.0": "==19.9.1"}
TAG = f"py3-none-{PLATFORM}"


@pytest.fixture
def pypi(tree, tmp_path):
    with Index(tmp_path / "pypi") as index:
        for release, runtime in RUNTIMES.items():
            requires = [f"nvidia-cuda-runtime{runtime}"]
            make_wheel(index.default, "torch", release, requires=requires, tag=TAG)
        tree.settings = IndexSettings(None, mirror=f"{index.url}/simple", retries=0)
        tree.write({"torchwheel.toml": CONFIG})
        yield index


def with_own_index(tree, pypi, *builds):
    for build in builds:
        make_wheel(pypi.variant(build.partition("+")[2]), "torch", build, tag=TAG)
    template = f"{pypi.url}/whl/{{variant}}"
    tree.settings = IndexSettings(template, mirror=f"{pypi.url}/simple", retries=0)


@pytest.mark.parametrize(("release", "variant"), [("2.9.0", "cu128"), ("2.16.0", "cu132")])
def test_a_release_is_looked_for_in_its_own_variant(tree, pypi, release, variant):
    with_own_index(tree, pypi, "2.13.0+cu130", f"{release}+{variant}")

    assert not tree.add(release).unchecked
    assert "variants" not in tree.read("torchwheel.toml")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", f"variants = {{ {ENTRY} }}\n"),
        ("variants = {}", f"variants = {{{ENTRY}}}"),
        ('variants = { "2.13.0" = "cu130" }', f'variants = {{ {ENTRY}, "2.13.0" = "cu130" }}'),
        ('variants."2.13.0" = "cu130"', f'variants.{ENTRY}\nvariants."2.13.0" = "cu130"'),
        ("[targets.pypi.variants]\n", f"[targets.pypi.variants]\n{ENTRY}\n"),
        (f"variants = {{ {ENTRY} }}", f"variants = {{ {ENTRY} }}"),
    ],
)
def test_a_variant_that_was_not_foreseen_is_written_down(tree, pypi, before, after):
    bump = tree.write({"torchwheel.toml": CONFIG + before}).add("2.99.0")

    assert tree.read("torchwheel.toml") == CONFIG.replace('0"]', '0", "2.99.0"]') + after
    assert not bump.unchecked


def test_pypi_is_asked_even_if_the_assumed_variant_exists_too(tree, pypi):
    with_own_index(tree, pypi, "2.99.0+cu132", "2.99.0+cu199")
    tree.bump("2.99.0", old="2.13.0")

    assert ENTRY in tree.read("torchwheel.toml")


def test_a_target_that_pypi_has_left_is_told_how_to_follow(tree, pypi):
    hint = "PyPI's torch 2.16.0 is cu132; a target [targets.pypi] follows"
    tree.write({"torchwheel.toml": 'torch = "2.13.0"\n[targets.cu130]\n'})
    assert hint in tree.plan("2.16.0").unchecked["cu130"]

    with_own_index(tree, pypi, "2.13.0+cu130")
    with pytest.raises(TorchwheelError) as refused:
        tree.plan("2.16.0")
    assert hint in refused.value.fix


@pytest.mark.parametrize(
    ("name", "pin", "problem"),
    [
        ("Dockerfile.cu128", "torch==2.10.0 torchvision==0.25.0", None),
        ("Dockerfile", "torch==2.13.0+cu130", None),
        ("Dockerfile.gpu", "torch==2.10.0", None),
        ("Dockerfile", "torch==2.13.0+cu128", "but pypi has torch 2.10.0 for cu128"),
        ("Dockerfile.cu130", "torch==2.10.0 && echo cuda", "but pypi has torch 2.13.0 for cu130"),
        ("Dockerfile.cu130", "torchvision==0.25.0", "requires torch==2.10.0"),
    ],
)
def test_a_pin_for_a_variant_is_for_the_releases_of_that_variant(tree, name, pin, problem):
    tree.write({"torchwheel.toml": CONFIG, name: f"RUN pip install {pin}"})

    assert [problem in text for text in tree.problems()] == ([True] if problem else [])
    assert not tree.verdict().unjudged


def test_such_a_pin_does_not_move_to_a_release_of_another_variant(tree, pypi):
    tree.write({"requirements.txt": "torch==2.10.0+cu128"}).bump("2.9.0", old="2.10.0")
    assert tree.read("requirements.txt") == "torch==2.9.0+cu128"

    (left,) = tree.bump("2.16.0", old="2.9.0").left

    assert tree.read("requirements.txt") == "torch==2.9.0+cu128"
    assert left.message.endswith("it is for cu128, and pypi has torch 2.16.0 as cu132")


def test_arm_follows_pypi_to_its_cpu_builds(tree):
    keys = 'torch-index = "pypi"\nplatforms = ["x86_64", "aarch64"]\n'
    tree.write({"torchwheel.toml": keys + CONFIG})
    tree.write({"pyproject_cpu.toml": '[build-system]\nrequires = ["torch"]\n'})

    assert [text.partition(";")[0] for text in tree.problems()] == [
        "pyproject_cpu.toml:2: the build requirement torch is loose"
    ]
