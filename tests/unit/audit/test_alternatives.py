"""Libraries of which the package loads one."""

import json
from pathlib import PurePosixPath

import pytest

from support.binaries import (
    CLASSIC,
    CLASSIC_SINCE_2_10,
    IN_EVERY_TORCH,
    RPATH,
    SINCE_2_13,
    TORCH,
    audit,
    fatbin,
    found,
    library,
    source_with_gpu_code,
    wheel,
    with_gpu_code,
)
from torchwheel.wheel.alternatives import groups_of, releases_of

BUILDS = ("2.10.0", "2.13.0", "2.13.0+cpu")


def needing(*names, flags=()):
    return library(IN_EVERY_TORCH, needs=(*TORCH, *names), flags=flags)


def of(folder, libraries, **options):
    files = {"demo/_C.so": None} | {f"demo/{name}": data for name, data in libraries.items()}
    return wheel(folder, None, files, **options)


def verdicts(path):
    return [*audit(path, *BUILDS).verdicts.values()]


@pytest.mark.parametrize(
    ("paths", "are"),
    [
        ("_ops.so sm90a/_ops.so", True),
        ("gfx942/_ops.so gfx10-3-generic/_ops.so", True),
        ("_C.abi3.so _C_AVX2.abi3.so _C_avx512_bf16.abi3.so", True),
        ("libq_cpu.so libq_cuda128.so libq_rocm64.so libq_xpu2025.so", True),
        ("cu12/lib/libq.so.1 cu13/lib/libq.so.1", True),
        ("libq_pytorch_2.1.0.so libq_pytorch_2.2.1.so", True),
        ("_C.so _moe_C.so", False),
        ("libcore.so libcore.so.1", False),
        ("libcudart.so libcurand.so", False),
        ("a/_C.so b/_C.so", False),
        ("libq_cuda.so libr_cpu.so", False),
    ],
)
def test_paths_tell_which_are_alternatives(paths, are):
    paths = [PurePosixPath("demo", path) for path in paths.split()]
    assert [[*group] for group in groups_of(paths)] == ([paths] if are else [])


def test_a_release_is_read_however_it_is_spelled():
    names = ["torch29", "torch210", "torch291", "torch2_11", "pytorch_2.12.1"]
    releases = releases_of(PurePosixPath(f"demo/_C_{name}.so") for name in names)
    assert [*releases.values()] == [(2, 9), (2, 10), (2, 9, 1), (2, 11), (2, 12, 1)]


def test_a_wheel_fails_only_where_no_alternative_loads(tmp_path):
    libraries = {f"cu{n}/_C.so": needing(f"libcudart.so.{n}") for n in (11, 12, 13)}
    path = of(tmp_path, libraries)
    assert verdicts(path) == ["links", "links", "fails"]
    assert audit(path, *BUILDS[:2]).findings == []


def test_a_library_for_another_accelerator_fails_nothing(tmp_path):
    rocm = library("dlopen", needs=("libamdhip64.so.6",))
    path = of(tmp_path, {"libq_cpu.so": needing(), "libq_rocm64.so": rocm})
    assert found(audit(path, *BUILDS)) == {"platform-tag": "warning"}


def test_a_lacking_cuda_version_is_a_warning_but_a_plain_cuda_library_has_to_load(tmp_path):
    cuda = needing("libcudart.so.12")
    versioned = of(tmp_path / "a", {"_q_cpu.so": needing(), "_q_cuda128.so": cuda})
    plain = of(tmp_path / "b", {"_q_cpu.so": needing(), "_q_cuda.so": cuda})
    assert verdicts(versioned) == ["links", "links", "links"]
    assert found(audit(versioned, "2.13.0")) == {"unserved-alternative": "warning"}
    assert verdicts(plain) == ["links", "fails", "links"]


def test_what_only_an_alternative_needs_goes_with_it(tmp_path):
    libraries = {
        "_C_cu12.so": needing("libold.so", flags=(RPATH,)),
        "libold.so": needing("libcudart.so.12"),
        "_C_cu13.so": needing("libcudart.so.13"),
    }
    assert verdicts(of(tmp_path, libraries)) == ["links", "links", "fails"]


def test_those_that_another_library_links_are_all_loaded(tmp_path):
    libraries = {
        "_main.so": needing("libq_cpu.so", "libq_cuda12.so", flags=(RPATH,)),
        "libq_cpu.so": needing(),
        "libq_cuda12.so": needing("libcudart.so.12"),
    }
    assert verdicts(of(tmp_path, libraries)) == ["links", "fails", "fails"]


def test_a_release_in_a_files_name_counts_as_its_folder_would(tmp_path):
    libraries = {"_C_torch29.so": library(CLASSIC), "_C_torch210.so": library(CLASSIC_SINCE_2_10)}
    result = audit(of(tmp_path, libraries, requires=["torch>=2.9.1,<2.12"]))
    assert [*result.verdicts.values()] == ["links", "links", "fails"]
    assert found(result) == {"torch-folder": "error"}


@pytest.mark.parametrize(("archs", "rules"), [(["8.0", "9.0"], set()), (["7.5"], {"missing-arch"})])
def test_an_arch_is_kept_if_one_alternative_has_it(tmp_path, archs, rules):
    record = json.dumps({"target": "cu128", "archs": archs})
    files = {"demo/sm90a/_C.so": with_gpu_code(fatbin(["sm_90a"]))}
    files["demo-1.0.dist-info/torchwheel.json"] = record
    result = audit(wheel(tmp_path, with_gpu_code(fatbin(["sm_80"])), files))
    assert set(found(result)) == rules
    assert {str(it.arch) for it in result.gpus if it.extent == "native"} >= {"8.0", "9.0"}


@pytest.mark.parametrize("other", ["_C_torch213.so", "_C_scalar.so", "_C_cpu.so", "sm90/_C.so"])
def test_a_library_with_a_plain_name_has_to_load(tmp_path, other):
    path = of(tmp_path, {"_C.so": needing("libnuma.so.1"), other: needing()})
    assert found(audit(path, "2.13.0")) == {"missing-library": "error"}


def test_a_plain_one_may_be_for_another_cuda_or_the_releases_that_have_none(tmp_path):
    libraries = {"_C.so": needing("libcudart.so.12"), "_C_cu13.so": needing("libcudart.so.13")}
    assert verdicts(of(tmp_path / "a", libraries)) == ["links", "links", "fails"]
    libraries = {"_C.so": library(SINCE_2_13), "_C_torch210.so": library(CLASSIC)}
    assert verdicts(of(tmp_path / "b", libraries)) == ["links", "links", "links"]


@pytest.mark.parametrize(
    ("code", "verdict"),
    [
        ("torch.ops.load_library(here / '_C_cuda.so')", "fails"),
        ("from . import _C_cuda", "fails"),
        ("if torch.version.cuda:\n    from . import _C_cuda", "links"),
    ],
)
def test_one_that_the_package_always_loads_is_no_alternative(tmp_path, code, verdict):
    libraries = {"_C.so": needing(), "_C_cuda.so": needing("libc10_cuda.so"), "__init__.py": code}
    assert verdicts(of(tmp_path, libraries)) == ["links", "links", verdict]


def test_the_gpu_code_of_one_that_never_loads_keeps_no_promise(tmp_path):
    old = library(needs=("libcudart.so.11.0",), source=source_with_gpu_code("sm_80"))
    record = json.dumps({"target": "cu128", "archs": ["8.0"]})
    files = {"demo/_C_cu11.so": old, "demo-1.0.dist-info/torchwheel.json": record}
    result = audit(wheel(tmp_path, with_gpu_code(fatbin(["sm_90"])), files))
    assert found(result) == {"missing-arch": "error"}
