"""The link check: which builds a wheel is held to, what decides a verdict, and the advice."""

import json
import subprocess
import sys

import pytest

from support.binaries import (
    CLASSIC,
    CLASSIC_SINCE_2_10,
    IN_EVERY_TORCH,
    RPATH,
    SINCE_2_10,
    SINCE_2_13,
    TORCH,
    audit,
    found,
    library,
    wheel,
)
from support.stubs import PLATFORM, write_files
from torchwheel.audit.linking import policy
from torchwheel.audit.torches import table
from torchwheel.errors import ExitStatus

RANGE = ["torch>=2.10,<2.14,!=2.12.*"]
RECORD = {"demo_cpu-1.0+cu128.dist-info/torchwheel.json": json.dumps({"target": "cu132"})}
BY_PYTHON = [
    "torch==2.8.0; python_version < '3.12'",
    "torch==2.9.1; python_version >= '3.12'",
    "torch==2.6.0; sys_platform == 'darwin'",
    "torch==2.7.0; extra == 'old'",
]


@pytest.mark.parametrize(
    ("options", "builds"),
    [
        ({}, "2.10.0+cu128 2.11.0+cu130 2.13.0+cu130"),
        ({"name": "demo-cpu"}, "2.10.0+cu128 2.11.0+cu130 2.13.0+cpu 2.13.0+cu130"),
        ({"name": "demo-cu126"}, "2.10.0+cu128"),
        ({"name": "demo-cpu", "version": "1.0+cu132.torch2.13.0"}, "2.11.0+cu130 2.13.0+cu130"),
        ({"version": "1.0+cu12torch2.10cxx11abitrue"}, "2.10.0+cu128"),
        (
            {"name": "demo-cpu", "version": "1.0+cu128", "files": RECORD},
            "2.11.0+cu130 2.13.0+cu130",
        ),
        ({"requires": BY_PYTHON}, "2.8.0+cu128 2.9.1+cu128"),
        ({"requires": BY_PYTHON, "tag": f"cp311-cp311-{PLATFORM}"}, "2.8.0+cu128"),
        ({"requires": BY_PYTHON, "tag": f"cp312-abi3-{PLATFORM}"}, "2.9.1+cu128"),
        ({"requires": ["torch>=2.8"], "tag": f"cp39-cp39-{PLATFORM}"}, "2.8.0+cu128"),
        ({"requires": ["torch===2.13.0"]}, "2.13.0+cu130"),
        ({"requires": ["torch==2.13.0+cpu"]}, "2.13.0+cpu"),
    ],
)
def test_a_wheel_is_held_to_what_its_users_would_get(tmp_path, options, builds):
    result = audit(wheel(tmp_path, **{"requires": RANGE} | options))
    assert result.verdicts == dict.fromkeys(builds.split(), "links")


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"requires": ["torch==2.9.1+cpu"]}, "2.9.1+cpu"),
        ({"requires": ["torch==2.13.0"], "version": "1+cu126"}, "2.13.0+cu126"),
        ({"requires": ["torch>=9"]}, ">=9"),
        ({"requires": ["torch==2.9.1"], "version": "1+rocm6.4"}, "2.9.1+rocm6.4"),
    ],
)
def test_no_other_build_stands_in_for_one_that_is_not_known(tmp_path, options, name):
    result = audit(wheel(tmp_path, **options), waive=["no-device-code"])
    assert result.verdicts == {name: "unknown"}
    assert result.status is ExitStatus.UNCHECKED


def test_releases_older_than_the_table_are_said_to_be_unchecked(tmp_path):
    assert "before 2.6.0" in audit(wheel(tmp_path, requires=["torch>=2.4"])).not_checked[0]
    assert audit(wheel(tmp_path, requires=["torch>=2.6"])).not_checked == []


def test_each_release_is_judged_by_its_own_folder(tmp_path):
    files = {
        "demo/torch-2.9/_C.so": library(CLASSIC),
        "demo/torch-2.10/_C.so": library(CLASSIC_SINCE_2_10),
        "demo/torch-2.11/_C.so": library("_ZN3c104goneEv"),
    }
    result = audit(wheel(tmp_path, None, files, requires=["torch>=2.9.1,<2.12"]))
    assert [*result.verdicts.values()] == ["links", "links", "fails"]
    assert [finding.member for finding in result.findings] == ["demo/torch-2.11/_C.so"]


@pytest.mark.parametrize("other", ["libnuma.so.1", "libcuda.so.1"])
def test_other_needs_neither_decide_the_verdict_nor_hide_what_does(tmp_path, other):
    path = wheel(tmp_path, library(SINCE_2_10, "elsewhere", needs=(*TORCH, other)))
    assert [*audit(path, "2.9.1", "2.10.0").verdicts.values()] == ["fails", "links"]


def test_a_cuda_library_may_come_from_the_wheel_or_its_own_requirements(tmp_path):
    binary = library("cudaMalloc", needs=(*TORCH, "libcudart.so.12"), flags=(RPATH,))
    carried = {"demo/libcudart.so.12": library(needs=(), defines=("cudaMalloc",))}
    required = ["torch", "nvidia-cuda-runtime-cu12"]
    results = [
        audit(wheel(tmp_path, binary, **options), "2.13.0+cpu")
        for options in ({}, {"files": carried}, {"requires": required})
    ]
    assert [result.verdicts["2.13.0+cpu"] for result in results] == ["fails", "links", "links"]
    assert [*map(found, results)] == [
        {"torch-library": "error"},
        {},
        {"dependency-library": "warning"},
    ]


@pytest.mark.parametrize(
    ("absent", "is_undefined"),
    [("libcudart.so.11.0", False), ("libnvidia-encode.so.1", False), ("libcuda.so.1", True)],
)
def test_a_symbol_is_undefined_only_if_no_absent_library_may_have_it(
    tmp_path, absent, is_undefined
):
    result = audit(wheel(tmp_path, library("NvEncodeAPICreateInstance", needs=(*TORCH, absent))))
    assert ("undefined-symbol" in found(result)) == is_undefined


def test_a_renamed_copy_does_not_stand_in_for_the_library(tmp_path):
    copy = library(needs=(), flags=("-Wl,-soname,libcudart.so.12",))
    binary = library(needs=(*TORCH, "libcudart.so.12"))
    path = wheel(tmp_path, binary, {"demo.libs/libcudart.0123abcd.so.12": copy})
    assert audit(path, "2.13.0").verdicts == {"2.13.0+cu130": "fails"}


def test_what_torch_opens_globally_need_not_be_linked(tmp_path):
    result = audit(wheel(tmp_path, library("cudaMalloc")), "2.10.0", "2.13.0+cpu")
    assert [*result.verdicts.values()] == ["links", "fails"]


def test_a_weak_symbol_may_be_missing(tmp_path):
    source = f"__attribute__((weak)) void {SINCE_2_13}(void); void *p = {SINCE_2_13};"
    assert audit(wheel(tmp_path, library(source=source))).verdicts == {"2.10.0+cu128": "links"}


def test_a_wheel_without_torch_gets_no_verdict_but_every_other_rule(tmp_path):
    result = audit(wheel(tmp_path, library("forgotten", needs=()), requires=[]))
    assert (result.verdicts, found(result)) == ({}, {"undefined-symbol": "error"})


@pytest.mark.parametrize(("tags", "loads"), [("disable", True), ("enable", False)])
def test_an_rpath_is_passed_on_and_a_runpath_is_not_as_in_the_real_loader(tmp_path, tags, loads):
    flags = (f"-Wl,--{tags}-new-dtags", "-Wl,-rpath,$ORIGIN/lib")
    files = {
        "demo/_C.so": library("first", needs=("libfirst.so",), flags=flags),
        "demo/lib/libfirst.so": library("second", needs=("libsecond.so",), defines=("first",)),
        "demo/lib/libsecond.so": library(needs=(), defines=("second",)),
    }
    module = write_files(tmp_path / "site", files) / "demo/_C.so"
    command = [sys.executable, "-c", f"import ctypes; ctypes.CDLL({str(module)!r})"]
    assert (subprocess.run(command, capture_output=True, check=False).returncode == 0) == loads
    assert found(audit(wheel(tmp_path, None, files))) == (
        {} if loads else {"sibling-rpath": "error", "displaceable-sibling": "warning"}
    )


def test_the_shipped_table_is_small_and_has_every_minor_release():
    shipped = table.shipped()
    minors = sorted({build.release.minor for build in shipped.pypi})
    assert minors == list(range(6, max(16, minors[-1]) + 1))
    assert shipped.builds_with(IN_EVERY_TORCH) == list(shipped.torches)
    assert table.shipped_file(shipped.platform).stat().st_size < 2_000_000


def test_every_shipped_torch_has_what_its_own_libraries_need():
    for torch in table.shipped().torches.values():
        own = [library for library in torch.libraries if library.name.startswith("libtorch")]
        needed = {name for library in own for name in library.needed}
        assert needed - policy.system_libraries() - torch.by_name.keys() == set(), torch.build


@pytest.mark.parametrize(
    ("libraries", "dependency", "rules"),
    [
        ("libdisort_release.so", "pydisort", {"dependency-library"}),
        ("libcue_ops.so", "cuequivariance-ops-cu13", {"dependency-library"}),
        ("libharp.so libdisort.so", "pyharp", {"dependency-library"}),
        ("libharp.so libnuma.so.1", "pyharp", {"dependency-library", "missing-library"}),
        ("libmpi.so.40", "mpi4py", {"missing-library"}),
        ("libusb-1.0.so.0", "pyusb", {"missing-library"}),
    ],
)
def test_a_library_is_left_to_a_dependency_that_is_named_like_it(
    tmp_path, libraries, dependency, rules
):
    binary = library(needs=(*TORCH, *libraries.split()))
    assert {*found(audit(wheel(tmp_path, binary, requires=["torch==2.10.0", dependency])))} == rules


@pytest.mark.parametrize(
    ("needs", "status"), [(["libharp.so"], ExitStatus.UNCHECKED), ([], ExitStatus.FAILED)]
)
def test_a_dependency_whose_library_is_linked_may_be_the_one_to_pin_torch(tmp_path, needs, status):
    binary = library(CLASSIC_SINCE_2_10, needs=(*TORCH, *needs))
    path = wheel(tmp_path, binary, requires=["pyharp"])
    assert audit(path).status is status
    assert audit(path, "2.9.1").status is ExitStatus.FAILED
    assert (audit(path, "2.10.0").status is ExitStatus.OK) == (status is ExitStatus.UNCHECKED)
