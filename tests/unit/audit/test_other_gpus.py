"""Wheels for ROCm and XPU, and wheels that serve those beside CUDA."""

import json

import pytest

from support.binaries import (
    CLASSIC,
    TORCH,
    audit,
    found,
    library,
    source_with_gpu_code,
    wheel,
    words,
)
from support.other_gpus import (
    SOURCE_WITH_SYCL_CODE,
    other_torch,
    section,
    source_with_gfx_code,
)
from support.stubs import torch_symbol
from torchwheel import cli
from torchwheel.errors import ExitStatus
from torchwheel.variants import Provider, facts
from torchwheel.wheel.archive import UnreadableError
from torchwheel.wheel.contents import read_contents

HIP = (*TORCH, "libc10_hip.so", "libamdhip64.so.7")


def rocm(*groups, calls=CLASSIC, needs=HIP):
    return library(calls, needs=needs, source=source_with_gfx_code(*groups or [["gfx942"]]))


def xpu():
    needs = (*TORCH, "libc10_xpu.so", "libsycl.so.8", "libintlc.so.5")
    return library(CLASSIC, needs=needs, source=SOURCE_WITH_SYCL_CODE)


def cuda():
    return library(CLASSIC, needs=(*TORCH, "libc10_cuda.so"), source=source_with_gpu_code("sm_90"))


def promising(*archs, target="rocm7.1"):
    return {"demo-1.0.dist-info/torchwheel.json": json.dumps({"target": target, "archs": archs})}


def served(result):
    return {str(row.arch): row.extent for row in result.gpus if row.extent != "none"}


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("TORCHWHEEL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TORCHWHEEL_TORCH_INDEX", "pypi")

    def run(*arguments):
        status = cli.run(["audit", "--json", "--offline", *map(str, arguments)])
        return status, json.loads(capsys.readouterr().out)["wheels"][0]

    return run


@pytest.mark.parametrize(
    ("make", "options", "build"),
    [
        (rocm, {}, "2.10.0+rocm"),
        (rocm, {"name": "demo-rocm"}, "2.10.0+rocm"),
        (rocm, {"version": "1.0+rocm7.1"}, "2.10.0+rocm7.1"),
        (xpu, {}, "2.10.0+xpu"),
        (xpu, {"name": "demo-xpu"}, "2.10.0+xpu"),
    ],
)
def test_it_is_neither_broken_nor_sound_for_want_of_its_torch(
    tmp_path, command, make, options, build
):
    path = wheel(tmp_path, make(), **options)
    for torch, name in (([], build), (["--torch=2.10.0"], build), (["--torch=2.13.0+cpu"], None)):
        status, report = command(path, *torch)
        assert (status, report["ok"]) == (ExitStatus.UNCHECKED, False)
        assert report["torch"] == {name or "2.13.0+cpu": "unknown"}
        assert [it["rule"] for it in report["findings"]] == ["torch-unknown"]
        assert report["requirement"] is None


def test_its_own_torch_judges_it(tmp_path, command):
    torch = other_torch(tmp_path, release="2.10.0")

    def verdicts(**options):
        binary = rocm(**{"calls": torch_symbol("2.10.0")} | options)
        return command(wheel(tmp_path, binary), "--torch", torch, "--torch=2.13.0+cpu")[1]["torch"]

    assert verdicts() == {"2.10.0+rocm7.1": "links"}
    assert verdicts(calls=torch_symbol("2.9.1")) == {"2.10.0+rocm7.1": "fails"}
    assert verdicts(needs=(*TORCH, "libamdhip64.so.6")) == {"2.10.0+rocm7.1": "fails"}


def test_a_rocm_library_with_cuda_in_its_name_has_to_load_on_rocm(tmp_path, command):
    symbol = torch_symbol("2.10.0")
    files = {
        "demo/_C.so": None,
        "demo/_ops_cpu.so": library(symbol),
        "demo/_ops_cuda.so": rocm(calls=torch_symbol("2.9.1")),
    }
    path = wheel(tmp_path, files=files)
    assert audit(path, "2.10.0").verdicts == {"2.10.0+cu128": "unknown"}
    assert command(path, "--torch", other_torch(tmp_path, release="2.10.0"))[0] == ExitStatus.FAILED


def test_the_library_that_brings_a_rocm_one_along_is_for_rocm_too(tmp_path):
    files = {"demo/libkernels.so": rocm()}
    path = wheel(tmp_path, library(needs=("libkernels.so",), flags=("-Wl,-rpath,$ORIGIN",)), files)
    assert audit(path).verdicts == {"2.10.0+rocm": "unknown"}


@pytest.mark.parametrize(
    ("label", "make", "rules"),
    [
        ("cpu", rocm, {"torch-library", "cuda-in-cpu-wheel"}),
        ("cu128", rocm, {"torch-library", "no-device-code"}),
        ("rocm7.1", cuda, {"torch-unknown", "no-device-code"}),
        ("xpu", rocm, {"torch-unknown", "no-device-code"}),
    ],
)
def test_a_label_that_the_libraries_belie_fails(tmp_path, label, make, rules):
    result = audit(wheel(tmp_path, make(), version=f"1.0+{label}"), "2.10.0")
    assert (found(result).keys(), result.status) == (rules, ExitStatus.FAILED)


@pytest.mark.parametrize(
    "names", [("q_cuda128", "q_rocm71", "q_xpu2025"), ("flash", "attention", "gemm")]
)
def test_a_wheel_for_all_three_is_judged_by_its_cuda_libraries(tmp_path, names):
    files = {f"demo/{it}.so": make() for it, make in zip(names, (cuda, rocm, xpu), strict=True)}
    result = audit(wheel(tmp_path, files=files))
    assert (result.verdicts, result.findings) == ({"2.10.0+cu128": "links"}, [])
    assert served(result) == {"9.0": "native", "gfx942": "native"}
    assert [text.partition(",")[0] for text in result.not_checked] == [
        "whether its 1 ROCm library would link",
        "whether its 1 XPU library would link",
        "which GPUs its XPU kernels run on",
    ]


@pytest.mark.parametrize(
    ("groups", "gpus"),
    [
        ([["gfx942", "gfx1100"], ["gfx942"]], {"gfx942": "native", "gfx1100": "partial"}),
        ([["gfx90a:xnack-", "gfx90a:xnack+"]], {"gfx90a": "native"}),
        ([["gfx90a:xnack+"]], {"gfx90a:xnack+": "native"}),
        ([["gfx12-generic"]], {"gfx1200": "native", "gfx1201": "native"}),
    ],
)
def test_the_gpus_that_it_runs_on(tmp_path, groups, gpus):
    assert served(audit(wheel(tmp_path, rocm(*groups)))) == gpus


def test_spirv_serves_any_gpu_as_ptx_would(tmp_path):
    gpus = served(audit(wheel(tmp_path, rocm(["gfx942", "amdgcnspirv"]))))
    assert gpus.pop("gfx942") == "native"
    assert set(gpus.values()) == {"ptx"}


@pytest.mark.parametrize(
    ("promised", "code", "is_kept"),
    [
        ("gfx942", ["gfx942"], True),
        ("gfx942", ["gfx90a", "amdgcnspirv"], False),
        ("gfx90a:xnack+", ["gfx90a"], True),
        ("gfx90a", ["gfx90a:xnack-"], True),
        ("gfx90a", ["gfx90a:xnack+"], False),
        ("gfx1101", ["gfx11-generic"], True),
        ("gfx11-generic", ["gfx11-generic"], True),
        ("gfx11-generic", ["gfx1100"], False),
    ],
)
def test_a_build_is_held_to_its_archs(tmp_path, promised, code, is_kept):
    result = audit(wheel(tmp_path, rocm([promised], code), promising(promised)))
    assert ("missing-arch" not in found(result)) == is_kept
    assert is_kept or f"lacks {promised} in 1 of its 2 groups" in words(result)


def test_a_damaged_bundle_is_named_with_its_library(tmp_path):
    binary = library(source=section(".hip_fatbin", b"CCOB\3\0\1\0" + b"\xff" * 40))
    with pytest.raises(UnreadableError, match=r"demo/_C\.so is damaged: the HIP bundle at byte"):
        audit(wheel(tmp_path, binary))


def test_a_folder_for_each_gpu_keeps_the_promise_together(tmp_path):
    files = {f"demo/{it}/_ops.so": rocm([it]) for it in ("gfx942", "gfx12-generic")}
    result = audit(wheel(tmp_path, files=files | promising("gfx942", "gfx1201")))
    assert found(result).keys() == {"torch-unknown"}
    assert served(result) == dict.fromkeys(["gfx942", "gfx1200", "gfx1201"], "native")


def test_oneccl_gives_no_wheel_away_as_one_for_xpu(tmp_path):
    """DeepSpeed's CPU backend links it. So it is vendored, except beside a torch that brings it."""
    own = wheel(tmp_path, library(CLASSIC, needs=(*TORCH, "libccl.so.1")))
    assert read_contents(own).apparent_variant is None
    assert not any(provider.provides("libccl.so.1") for provider in Provider)
    assert "libccl.so*" in facts.also_brought("xpu")
