"""The `platforms` key, as far as planning goes."""

import platform

import pytest

from torchwheel.plan import artifacts_of
from torchwheel.plan.config.reader import ConfigError

HEAD = 'torch = "2.13.0"\npython = ["3.11", "3.12"]\n'
BOTH = f'{HEAD}platforms = ["x86_64", "aarch64"]\n'


def ids(cells):
    return [cell.id for cell in cells]


def test_ids_end_in_the_processor_only_with_the_key(plan_of):
    assert ids(plan_of(f"{HEAD}[targets.cpu]").cells)[0] == "cpu-torch2.13.0-cp311"
    assert ids(plan_of(f"{BOTH}[targets.cpu]").cells) == [
        "cpu-torch2.13.0-cp311-x86_64",
        "cpu-torch2.13.0-cp312-x86_64",
        "cpu-torch2.13.0-cp311-aarch64",
        "cpu-torch2.13.0-cp312-aarch64",
    ]


def test_each_processor_has_a_wheel_of_its_own(plan_of):
    artifacts = artifacts_of(plan_of(f"{BOTH}[targets.cpu]").cells)

    assert [{cell.platform.machine for cell in it.cells} for it in artifacts] == [
        {"x86_64"},
        {"aarch64"},
    ]


def test_only_another_processor_is_a_cross_build(plan_of):
    for cell in plan_of(f"{BOTH}[targets.cpu]").cells:
        assert cell.is_cross == (cell.platform.machine != platform.machine())


@pytest.mark.parametrize(
    ("pattern", "count"),
    [
        ("cpu", 4),
        ("cpu-torch2.13.0", 4),
        ("*-aarch64", 2),
        ("cpu-torch2.13.0-aarch64", 2),
        ("*-cp312", 2),
        ("cpu-torch2.13.0-cp312", 2),
        ("cpu-torch2.13.0-cp312-aarch64", 1),
    ],
)
def test_names_from_before_the_key_still_select(plan_of, pattern, count):
    assert len(plan_of(f"{BOTH}[targets.cpu]").select([pattern])) == count


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("cu126", "8.0 9.0+PTX"),
        ("cu128", "8.0 9.0 10.0 12.0+PTX"),
        ("cu130", "8.0 9.0 10.0 11.0 12.0+PTX"),
    ],
)
def test_default_archs_are_those_of_torchs_wheels_for_arm(plan_of, target, expected):
    (cell,) = plan_of(f'torch = "2.10.0"\nplatforms = "aarch64"\n[targets.{target}]').cells

    assert " ".join(map(str, cell.target.archs)) == expected


def test_chosen_archs_hold_for_every_processor(plan_of):
    cells = plan_of(f'{BOTH}[targets.cu130]\narchs = ["9.0"]').cells

    assert {str(arch) for cell in cells for arch in cell.target.archs} == {"9.0"}


@pytest.mark.parametrize(
    ("written", "advice"),
    [
        ('["linux/amd64", "linux/arm64"]', 'write ["x86_64", "aarch64"]'),
        ('"manylinux_2_28_aarch64"', 'write ["aarch64"]'),
        ('"macosx_arm64"', "only for Linux"),
        ('"ppc64le"', "x86_64"),
        ("[]", "name at least one"),
    ],
)
def test_other_names_are_refused_with_the_right_one(plan_of, written, advice):
    with pytest.raises(ConfigError) as refused:
        plan_of(f"{HEAD}platforms = {written}\n[targets.cpu]")

    assert advice in refused.value.evidence
