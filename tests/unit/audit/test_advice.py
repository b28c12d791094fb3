"""The requirement that would be true."""

import pytest
from packaging.requirements import Requirement

from support.binaries import CLASSIC_SINCE_2_10, SINCE_2_10, TORCH, audit, library, wheel
from torchwheel.audit.torches.table import shipped
from torchwheel.errors import ExitStatus


@pytest.mark.parametrize(
    ("call", "needs", "requirement"),
    [
        (SINCE_2_10, (), "torch>=2.10.0"),
        (SINCE_2_10, ("libcudart.so.12",), "torch>=2.10.0,<2.11.0"),
        (CLASSIC_SINCE_2_10, (), "torch==2.10.0"),
        ("_ZN3c104goneEv", (), None),
    ],
)
def test_the_advised_requirement_is_one_that_passes(tmp_path, call, needs, requirement):
    binary = library(call, needs=(*TORCH, *needs))
    before = audit(wheel(tmp_path, binary, requires=["torch"]))
    assert (before.status, before.advice.requirement) == (ExitStatus.FAILED, requirement)
    if requirement:
        assert audit(wheel(tmp_path, binary, requires=[requirement])).status is ExitStatus.OK


def test_a_true_requirement_is_not_narrowed_to_the_shipped_builds_of_a_variant(tmp_path):
    path = wheel(tmp_path, library(SINCE_2_10), name="demo-cu130", requires=["torch>=2.10"])
    assert audit(path).advice.requirement == "torch>=2.10"


def test_a_wheel_that_does_not_link_torch_keeps_its_requirement(tmp_path):
    path = wheel(tmp_path, library(needs=()), requires=["torch>=1.13"])
    assert audit(path).advice.requirement == "torch>=1.13"


@pytest.mark.parametrize(
    ("name", "declared"),
    [("demo", "torch"), ("demo-cpu", "torch==2.13.0"), ("demo-cu130", "torch>=2.10")],
)
@pytest.mark.parametrize(
    "needs", [(), ("libcudart.so.13",), ("libc10_cuda.so",), ("libgomp.so.1",)]
)
@pytest.mark.parametrize("call", [SINCE_2_10, CLASSIC_SINCE_2_10, "aoti_torch_get_dim"])
def test_it_holds_on_every_known_build_that_it_admits(tmp_path, name, declared, needs, call):
    path = wheel(tmp_path, library(call, needs=(*TORCH, *needs)), name=name, requires=[declared])
    specifier = Requirement(audit(path).advice.requirement).specifier
    admitted = [*specifier.filter(map(str, shipped().torches))]
    result = audit(path, *admitted)
    assert set(result.verdicts.values()) == {"links"}
    assert [it for it in result.findings if it.torch] == []


def test_the_cpu_build_is_ruled_out_by_name(tmp_path):
    binary = library(CLASSIC_SINCE_2_10, needs=(*TORCH, "libc10_cuda.so"))
    advice = audit(wheel(tmp_path, binary, requires=["torch==2.13.0"])).advice
    assert advice.requirement == "torch==2.13.0,!=2.13.0+cpu"


def test_a_range_that_rests_on_torchs_cuda_is_closed(tmp_path):
    binary = library(SINCE_2_10, needs=(*TORCH, "libcudart.so.13"))
    advice = audit(wheel(tmp_path, binary, name="demo-cu130", requires=["torch>=2.10"])).advice
    assert advice.requirement.startswith("torch>=2.11.0,<2.")


def test_nothing_is_offered_that_admits_a_build_which_could_not_be_checked(tmp_path):
    path = wheel(tmp_path, library(CLASSIC_SINCE_2_10), requires=["torch==2.10.0+cpu"])
    advice = audit(path).advice
    assert advice.requirement is None
    assert "allows 2.10.0+cpu" in advice.reason


@pytest.mark.parametrize(
    ("code", "requirement"),
    [
        ("@torch.jit.script\ndef f(): pass", "torch>=2.10.0,<2.16.0"),
        ("'''\n@torch.jit.script\n'''", "torch>=2.10.0"),
    ],
)
def test_it_stops_short_of_a_release_that_lacks_a_python_name(tmp_path, code, requirement):
    path = wheel(tmp_path, library(SINCE_2_10), {"demo/__init__.py": code}, requires=["torch<2.12"])
    assert audit(path).advice.requirement == requirement
