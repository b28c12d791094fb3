"""The cells of a bundle, its requirement, and the target that follows PyPI."""

import itertools
import random

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from torchwheel.audit.torches.table import shipped
from torchwheel.plan import CheckId, artifacts_of
from torchwheel.variants.releases import requirement_for

THREE = 'torch = ["2.14.1", "2.10.0", "2.13.0"]\nbundle = true\npython = "3.11"\n'


@pytest.mark.parametrize(
    ("releases", "requirement"),
    [
        (["2.13.0"], "torch==2.13.0"),
        (["2.14.1", "2.13.0"], "torch>=2.13.0,<=2.14.1,!=2.14.0"),
        (["2.9.0", "2.12.1"], "torch>=2.9.0,<=2.12.1,!=2.9.1,!=2.10.*,!=2.11.*,!=2.12.0"),
        (["2.16.0", "2.38.1"], None),
    ],
)
def test_the_requirement_names_the_gaps(releases, requirement):
    text = requirement_for([*map(Version, releases)])

    if requirement:
        assert text == requirement
    else:
        assert [*Requirement(text).specifier.filter(["2.37.2", "2.38.0", "2.38.1"])] == ["2.38.1"]


def test_the_requirement_admits_the_listed_releases_in_any_variant_and_no_other():
    known, chance = sorted({build.release for build in shipped().torches}), random.Random(0)
    for _ in range(200):
        listed = set(chance.sample(known, chance.randint(1, 6)))
        specifier = Requirement(requirement_for(listed)).specifier
        for release, label in itertools.product(known, ("", "+cpu", "+cu130")):
            assert (f"{release}{label}" in specifier) == (release in listed)


def test_one_artifact_has_a_compilation_and_all_checks_for_each_release(plan_of):
    plan = plan_of(THREE.replace('"3.11"', '["3.12", "3.11"]') + "[targets.cpu]")

    (artifact,) = artifacts_of(plan.select(["cpu-torch2.13.0"]))

    releases = ("2.10.0", "2.13.0", "2.14.1")
    assert [it.cell.id for it in artifact.compilations] == [
        f"cpu-torch{it}-cp311" for it in releases
    ]
    audited = {cell.id: CheckId.AUDIT in its for cell, its in artifact.pending_checks(())}
    assert audited == {
        f"cpu-torch{it}-{python}": python == "cp311"
        for it in releases
        for python in ("cp311", "cp312")
    }


def test_pypis_target_has_the_plain_name_and_each_releases_variant(plan_of):
    cells = plan_of(f'{THREE}platforms = ["x86_64", "aarch64"]\n[targets.pypi]').cells

    builds = {(str(cell.torch), cell.platform.machine) for cell in cells}
    assert builds == {
        ("2.10.0+cu128", "x86_64"),
        ("2.10.0+cpu", "aarch64"),
        *itertools.product(["2.13.0+cu130", "2.14.1+cu130"], ["x86_64", "aarch64"]),
    }
    assert {cell.distribution for cell in cells} == {"demo"}
    assert all(cell.variables["TORCHWHEEL_TARGET"] == cell.torch.variant.name for cell in cells)
    assert all(bool(cell.target.archs) == cell.accelerator.has_gpu for cell in cells)


@pytest.mark.parametrize("key", ['"2.30.0"', "2.30.0"])
def test_a_release_that_is_too_new_can_be_given_its_variant(plan_of, key):
    config = 'torch = ["2.13.1", "2.29.0", "2.30.0"]\nbundle = true\n[targets.fast]\n'

    cells = plan_of(f'{config}variant = "PyPI"\nvariants = {{ {key} = "cu140" }}').cells

    newest = max(shipped().pypi).variant.name
    assert [cell.torch.variant.name for cell in cells] == ["cu130", newest, "cu140"]
    assert cells[0].distribution == "demo-fast"


def test_exclude_takes_a_release_out_of_one_pythons_bundle(plan_of):
    config = THREE.replace('"3.11"', '["3.11", "3.12"]')
    every = plan_of(f"{config}[targets.cpu]").cells
    fewer = plan_of(f'{config}exclude = "*2.14.1-cp311"\n[targets.cpu]').cells

    assert all(cell.is_bundled_alike for cell in every)
    assert not any(cell.is_bundled_alike for cell in fewer)
    assert {cell.python: len(cell.parts) for cell in fewer} == {"3.11": 2, "3.12": 3}


@pytest.mark.parametrize(
    ("config", "said"),
    [
        (f'{THREE}stable-abi = "2.10"\n[targets.cpu]', "bundle: is not needed with `stable-abi`"),
        ('torch = ["2.10.0", "2.13.0"]\n[targets.pypi]', "or bundle = true, which puts both"),
        (f'{THREE}[targets.cpu]\nvariants = {{ "2.10.0" = "cu126" }}', "name the target `pypi`"),
        (f'{THREE}[targets.pypi]\nvariants = {{ "2.10" = "cu126" }}', "not an exact release"),
        (f'{THREE}[targets.pypi]\nvariants = {{ "2.10.0" = "xpu" }}', "is not a CUDA variant"),
        (f'{THREE}[targets.pypi]\nvariants = "cu126"', "expected a table such as"),
        ("bundle = true\n[targets.pypi]", "torch: is missing"),
    ],
)
def test_a_mistake_names_its_remedy(problems_of, config, said):
    (problem,) = problems_of(config)

    assert said in problem
