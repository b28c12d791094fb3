"""One identity for a wheel whose parts each have their own."""

from pathlib import Path

import pytest

from torchwheel.build.bundle import metadata
from torchwheel.errors import BuildError
from torchwheel.wheel.built import Wheel

CONFIG = 'torch = ["2.13.0", "2.14.1"]\nbundle = true\npython = "3.12"\n{}\n[targets.cpu]'


@pytest.fixture
def cell(plan_of):
    return plan_of(CONFIG.format("")).cells[0]


def versioned(*versions):
    return [Wheel(Path(), "demo", version, (), (), ()) for version in versions]


@pytest.mark.parametrize(
    ("keys", "versions", "merged"),
    [
        ("", ["1.0", "1.0"], "1.0"),
        ("", ["1.0+g12ab", "1.0+g12ab"], "1.0+g12ab"),
        ("", ["1.0+pt213", "1.0+pt214"], "1.0"),
        ("destination = 'index'", ["1+cpu.torch2.13.0.g1", "1+cpu.torch2.14.1.g1"], "1+cpu.g1"),
    ],
)
def test_a_local_version_keeps_what_all_agree_on(plan_of, keys, versions, merged):
    assert (
        metadata.version_of(versioned(*versions), plan_of(CONFIG.format(keys)).cells[0]) == merged
    )


def test_a_version_that_follows_torch_is_refused(cell):
    with pytest.raises(BuildError, match="different versions") as caught:
        metadata.version_of(versioned("1.0.213", "1.0.214"), cell)

    assert caught.value.evidence == "torch 2.13.0+cpu: 1.0.213\ntorch 2.14.1+cpu: 1.0.214"


def test_only_the_requirement_on_torch_may_differ(cell):
    shared = ["numpy", 'torch>=2; extra == "dev"']
    lists = [[f"torch[opt-einsum]=={it}", *shared] for it in ("2.13.0", "2.14.1")]

    assert metadata.requirements_of(lists, "torch>=2", cell) == ["torch[opt-einsum]>=2", *shared]
    with pytest.raises(BuildError, match="require of torchvision"):
        metadata.requirements_of([["torchvision==0.28.0"], ["torchvision==0.29.1"]], "torch", cell)


@pytest.mark.parametrize(
    ("tags", "merged"),
    [
        (["cp39-abi3-manylinux_2_28_x86_64"] * 2, "cp39-abi3-manylinux_2_28_x86_64"),
        (
            [
                "cp39-abi3-manylinux_2_34_x86_64",
                "cp310-abi3-manylinux1_x86_64.manylinux_2_5_x86_64",
            ],
            "cp312-cp312-manylinux_2_34_x86_64",
        ),
    ],
)
def test_the_tag_promises_no_more_than_any_part(cell, tags, merged):
    files = [Path(f"demo-1-{tag}.whl") for tag in tags]

    assert [*map(str, metadata.tags_of(files, cell))] == [merged]
