"""Compilations, artifacts and checks."""

from dataclasses import replace

import pytest

from torchwheel.plan import CheckId, artifacts_of
from torchwheel.variants.platforms import PLATFORMS

PYTHONS = 'torch = "2.13.0"\npython = ["3.12", "3.11", "3.13t"]\n'


def pending(artifact, done=()):
    return {cell.python: checks for cell, checks in artifact.pending_checks(done)}


def test_the_pythons_of_a_target_and_torch_share_an_artifact(plan_of):
    config = 'torch = ["2.13.0", "2.14.1"]\npython = ["3.12", "3.11"]\ndestination = "index"\n'

    artifacts = artifacts_of(plan_of(config + "[targets.cpu]\n[targets.cu130]").cells)

    assert [[it.cell.id for it in artifact.compilations] for artifact in artifacts] == [
        [f"{target}-torch{release}-cp311"]
        for target in ("cpu", "cu130")
        for release in ("2.13.0", "2.14.1")
    ]


@pytest.mark.parametrize(
    ("tag", "served"),
    [
        ("cp311-cp311", ["3.11"]),
        ("cp311-abi3", ["3.11", "3.12"]),
        ("py3-none", ["3.11", "3.12", "3.13t"]),
    ],
)
def test_a_wheels_tag_tells_which_cells_it_serves(plan_of, tag, served):
    (artifact,) = artifacts_of(plan_of(PYTHONS + "[targets.cpu]").cells)
    name = f"demo-1-{tag}-linux_{artifact.cells[0].platform.machine}.whl"

    assert [cell.python for cell in artifact.narrowed_to(name).cells] == served


def test_a_cell_takes_the_wheels_and_requirements_of_its_own_platform(plan_of):
    (cell,) = plan_of('torch = "2.13.0"\n[targets.cpu]').cells

    for own in PLATFORMS:
        there = replace(cell, platform=own)
        for other in PLATFORMS:
            assert there.installs(f"demo-1-py3-none-{other.manylinux_tag}.whl") == (own is other)
            assert there.applies(f"x; platform_machine == '{other.machine}'") == (own is other)


def test_the_audit_the_old_cpu_and_the_floor_come_once_and_the_rest_on_each_python(plan_of):
    keys = 'stable-abi = "2.10"\nsmoke = "smoke.py"\ntest-command = "true"\n[targets.cu130]'
    (artifact,) = artifacts_of(plan_of(PYTHONS + keys, {"smoke.py": ""}).cells)
    each = ["import", "smoke", "glibc", "tests", "gpu"]

    first = ["audit", *each[:3], "old-cpu", *each[3:], "floor"]
    assert pending(artifact) == {"3.11": first, "3.12": each, "3.13t": each}
    done = [CheckId.IMPORT.passed("").on(artifact.cells[1])]
    assert pending(artifact, done) == {"3.11": each, "3.13t": each}


def test_a_check_that_does_not_apply_is_not_planned(plan_of):
    config = 'torch = "2.10.0"\nstable-abi = "2.10"\ntoolchain = "host"\n[targets.cpu]'
    (artifact,) = artifacts_of(plan_of(config).cells)

    assert list(pending(artifact).values()) == [["audit", "import", "old-cpu"]]


def test_a_parent_is_compiled_without_the_extensions_settings(plan_of):
    config = 'torch = "2.13.0"\nparent = "app"\nconfig-settings = { a = "1" }\n[targets.cpu]'
    plan = plan_of(config, {"app/pyproject.toml": '[project]\nname = "app"'})

    parent = artifacts_of(plan.cells)[0].parent

    assert (parent.role, parent.cell.distribution) == ("parent", "app-cpu")
    assert not parent.cell.target.config_settings
