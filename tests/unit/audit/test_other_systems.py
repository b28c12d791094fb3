"""Wheels for Windows and macOS, against the shipped tables. Each defect has a twin that passes."""

import itertools
import zipfile

import pytest

from support.binaries import SINCE_2_10, SINCE_2_13, fatbin, found, library, words
from support.other_systems import (
    EVERYWHERE,
    FLAT,
    MACOS,
    TORCH_CPU,
    WEAK_LOOKUP,
    WINDOWS,
    X86_64,
    dll,
    dylib,
    fat,
    wheel_for,
)
from torchwheel.audit.engine import audit_wheel
from torchwheel.audit.linking import policy
from torchwheel.audit.model import Criteria
from torchwheel.audit.rules import LIMITED
from torchwheel.audit.torches import table
from torchwheel.audit.torches.lookup import known
from torchwheel.errors import ExitStatus
from torchwheel.findings.rules import RULES
from torchwheel.variants import platforms

pytestmark = pytest.mark.usefixtures("lief_in_process")

CHECK_FAIL = "?torchCheckFail@detail@c10@@YAXPEBD0I0@Z"  # in c10.dll
MAC_CHECK_FAIL = "_ZN3c106detail14torchCheckFailEPKcS2_jS2_"
C10 = "@rpath/libc10.dylib"
CUDA = {"torch_cpu.dll": [EVERYWHERE], "c10_cuda.dll": ["f"], "cudart64_12.dll": ["cudaFree"]}
ERROR, WARNING = "error", "warning"
TOO_NEW = {"torch-symbol": ERROR, "stable-abi-floor": ERROR}


def audit(path, *names, **criteria):
    platform = platforms.WINDOWS if WINDOWS in path.name else platforms.MACOS
    return audit_wheel(path, Criteria([known(name, platform) for name in names], **criteria))


def windows(folder, binary=None, files=None, **options):
    return wheel_for(WINDOWS, folder, binary, files, **options)


def macos(folder, binary=None, files=None, **options):
    return wheel_for(MACOS, folder, binary, files, **options)


@pytest.mark.parametrize(
    "make",
    [
        lambda folder: windows(folder, dll({"TORCH_CPU.DLL": [SINCE_2_13]})),
        lambda folder: windows(
            folder, dll({}, delayed={"torch_cpu.dll": [SINCE_2_13]}), requires=["torch"]
        ),
        lambda folder: macos(folder, dylib({TORCH_CPU: [SINCE_2_13]})),
        lambda folder: macos(folder, dylib({FLAT: [SINCE_2_13, "PyErr_Clear", "CFRelease"]})),
        lambda folder: macos(folder, dylib({WEAK_LOOKUP: [SINCE_2_13, "_Znwm"]})),
        lambda folder: macos(
            folder, dylib({"@loader_path/../torch/lib/libtorch_cpu.dylib": [SINCE_2_13]})
        ),
        lambda folder: macos(folder, fat(dylib({}, cpu=X86_64), dylib({TORCH_CPU: [SINCE_2_13]}))),
    ],
    ids=["DLL", "delayed", "two-level", "flat", "weak", "by path", "fat"],
)
def test_the_verdict_comes_from_that_platforms_exports(tmp_path, make):
    result = audit(make(tmp_path), "2.10.0", "2.13.0")
    assert result.verdicts == {"2.10.0+cpu": "fails", "2.13.0+cpu": "links"}
    assert found(result)["torch-symbol"] == ERROR
    assert f"{SINCE_2_13}  (in 2.13.0 to 2.16.0)" in words(result)


@pytest.mark.parametrize(
    ("make", "binary", "symbol", "right", "wrong"),
    [
        (windows, dll, CHECK_FAIL, "c10.dll", "torch_cpu.dll"),
        (macos, dylib, MAC_CHECK_FAIL, C10, TORCH_CPU),
    ],
    ids=["Windows", "macOS"],
)
def test_only_the_library_that_an_import_names_will_do(
    tmp_path, make, binary, symbol, right, wrong
):
    assert words(audit(make(tmp_path, binary({right: [symbol]})))) == ""
    result = audit(make(tmp_path, binary({wrong: [symbol]})))
    assert result.verdicts == {"2.10.0+cpu": "fails"}
    assert "c10::detail::torchCheckFail(" in words(result)
    assert "where it does not look" in words(result)
    wide = audit(make(tmp_path, binary({right: [symbol]}), requires=["torch>=2.10"]))
    assert found(wide) == {"classic-abi-range": ERROR}
    assert wide.advice.requirement == "torch==2.10.0"


def needing(name, symbols=("f",), **options):
    return dll({"torch_cpu.dll": [EVERYWHERE], name: symbols}, **options)


def linking(name, symbols=("f",), **options):
    return dylib({TORCH_CPU: [EVERYWHERE], name: symbols}, **options)


HELPER = dll({}, ["f"])
ADDS_FOLDER = "import os\nos.add_dll_directory(libs)"
OPENS = "import ctypes\nctypes.CDLL(here / 'helper.dll')"
HASHED = f"helper-{'0a' * 16}.dll"


@pytest.mark.parametrize(
    ("binary", "files", "rules"),
    [
        (needing("KERNEL32.dll"), {}, {}),
        (needing("api-ms-win-crt-heap-l1-1-0.dll"), {}, {}),
        (needing("MSVCP140.dll"), {}, {}),
        (needing("MSVCP140D.dll"), {}, {"missing-library": ERROR}),
        (dll(delayed={"optional.dll": ["f"]}), {}, {}),
        (needing("nvcuda.dll", ["cuInit"]), {}, {"driver-linked": WARNING}),
        (needing("helper.dll"), {"demo/Helper.DLL": HELPER}, {}),
        (needing("helper.dll", ["g"]), {"demo/helper.dll": HELPER}, {"undefined-symbol": ERROR}),
        (needing("helper.dll", [1]), {"demo/helper.dll": HELPER}, {}),
        (needing("helper.dll", [2]), {"demo/helper.dll": HELPER}, {"undefined-symbol": ERROR}),
        (needing("libiomp5md.dll", [703]), {}, {}),
        (needing("libiomp5md.dll", [60000]), {}, {"torch-symbol": ERROR}),
        (needing(HASHED), {f"demo.libs/{HASHED}": HELPER}, {"sibling-rpath": ERROR}),
        (needing(HASHED), {f"demo.libs/{HASHED}": HELPER, "demo/__init__.py": ADDS_FOLDER}, {}),
        (
            needing("helper.dll"),
            {"demo/bin/helper.dll": HELPER, "demo/__init__.py": OPENS},
            {"sibling-rpath": WARNING},
        ),
        (needing("a.dll"), {"demo/a.dll": dll({}, forwards={"f": f"torch_cpu.{SINCE_2_10}"})}, {}),
        (
            needing("a.dll"),
            {"demo/a.dll": dll({}, forwards={"f": f"torch_cpu.{SINCE_2_13}"})},
            TOO_NEW,
        ),
        (
            needing("a.dll"),
            {"demo/a.dll": dll({}, forwards={"f": "a.f"})},
            {"undefined-symbol": ERROR},
        ),
        (None, {f"demo.libs/c10-{'0a' * 16}.dll": HELPER}, {"vendored-runtime": ERROR}),
        (needing("libiomp5md.dll"), {"demo/libiomp5md.dll": HELPER}, {"vendored-runtime": WARNING}),
        (
            needing("libomp140.x86_64.dll"),
            {"demo/libomp140.x86_64.dll": HELPER},
            {"vendored-runtime": ERROR},
        ),
        (needing("python311.dll", ["PyErr_Clear"]), {}, {"python-tag": ERROR}),
        (needing("python3.dll", ["PyErr_Clear"]), {}, {}),
        (needing("python3.dll", ["PyType_GetName"]), {}, {"abi3-floor": ERROR}),
        (None, {"demo/__init__.py": "from . import _C"}, {"init-name": ERROR}),
        (dll(exports=["PyInit__C"]), {"demo/__init__.py": "from . import _C"}, {}),
        (None, {"demo/A.py": "", "demo/a.py": ""}, {"duplicate-member": ERROR}),
        (None, {"C:/x.py": ""}, {"unsafe-path": ERROR}),
        (None, {"demo/a.dll": dll(machine=0xAA64)}, {"platform-tag": ERROR}),
        (None, {"demo/a.pyd": dylib()}, {"platform-tag": ERROR}),
        (None, {"demo/a.dylib": dylib()}, {"platform-tag": WARNING}),
        (None, {"demo/a.dll": ""}, {"no-binary": ERROR}),
    ],
    ids=itertools.count(),
)
def test_windows(tmp_path, binary, files, rules):
    assert found(audit(windows(tmp_path, binary, files))) == rules


def helper(name="@rpath/libh.dylib", exports=("f",), **options):
    return {"demo/lib/libh.dylib": dylib({}, exports, name=name, **options)}


BY_PATH = "@loader_path/lib/libh.dylib"
OPENMP = "@loader_path/.dylibs/libomp.dylib"


@pytest.mark.parametrize(
    ("binary", "files", "rules"),
    [
        (linking("/usr/lib/libc++.1.dylib"), {}, {}),
        (linking("/System/Library/Frameworks/Metal.framework/Versions/A/Metal"), {}, {}),
        (linking("/opt/homebrew/lib/libz.1.dylib"), {}, {"missing-library": ERROR}),
        (linking("/opt/libz.dylib", weak=["/opt/libz.dylib"]), {}, {}),
        (dylib({TORCH_CPU: [EVERYWHERE, SINCE_2_13]}, weak=[SINCE_2_13]), {}, {}),
        (linking("/Users/me/torch/lib/libc10.dylib"), {}, {"torch-library": ERROR}),
        (linking(FLAT, ["_ZN4demo6kernelEv"]), {}, {"undefined-symbol": ERROR}),
        (linking(FLAT, ["_ZNSt3__15mutex4lockEv", "SecRandomCopyBytes"]), {}, {}),
        (linking(BY_PATH), helper("/DLC/libh.dylib"), {}),
        (linking(BY_PATH, ["g"]), helper(), {"undefined-symbol": ERROR}),
        (linking("@rpath/libh.dylib", rpaths=["@loader_path/lib"]), helper(), {}),
        (linking("@rpath/libh.dylib"), helper(), {"sibling-rpath": ERROR}),
        (linking(BY_PATH, [SINCE_2_10]), helper(reexports=[TORCH_CPU]), {}),
        (linking(BY_PATH, [SINCE_2_13]), helper(reexports=[TORCH_CPU]), TOO_NEW),
        (linking(BY_PATH, ["g"]), helper(reexports=["/usr/lib/libz.dylib"]), {}),
        # Torch's has another install name, so only a path finds it.
        (linking("@rpath/libomp.dylib", ["omp_get_thread_num"]), {}, {"missing-library": ERROR}),
        (
            linking(
                "@rpath/libomp.dylib", ["omp_get_thread_num"], rpaths=["@loader_path/../torch/lib"]
            ),
            {},
            {},
        ),
        (
            linking(OPENMP),
            {"demo/.dylibs/libomp.dylib": dylib({}, ["f"], name="/DLC/libomp.dylib")},
            {"vendored-runtime": ERROR},
        ),
        (None, {"demo/libc10.dylib": dylib({}, name=C10)}, {"vendored-runtime": ERROR}),
        (dylib(rpaths=["/Users/me/lib"]), {}, {"builder-rpath": WARNING}),
        (dylib(macos=14), {}, {"platform-tag": WARNING}),
        (dylib(signed=False), {}, {"code-signature": ERROR}),
        (dylib(text=b"before").replace(b"before", b"behind"), {}, {"code-signature": ERROR}),
        (None, {"demo/a.cpython-311-darwin.so": dylib()}, {"python-tag": ERROR}),
        (None, {"demo/a.so": dylib(cpu=X86_64)}, {"platform-tag": ERROR}),
        (None, {"demo/A.class": b"\xca\xfe\xba\xbe\0\0\0\x34"}, {}),
    ],
    ids=itertools.count(),
)
def test_macos(tmp_path, binary, files, rules):
    assert found(audit(macos(tmp_path, binary, files))) == rules


@pytest.mark.parametrize("platform", [WINDOWS, MACOS])
def test_a_linux_library_under_another_tag_gets_no_verdict(tmp_path, platform):
    result = audit(wheel_for(platform, tmp_path, library(EVERYWHERE)), "2.10.0")
    assert (result.status, result.verdicts) == (ExitStatus.FAILED, {})
    assert "is a library for Linux" in words(result)


@pytest.mark.parametrize(
    ("binary", "platform"), [(dll(), "Windows"), (dylib(), "macOS")], ids=["PE", "Mach-O"]
)
def test_a_wheel_for_any_platform_is_read_for_that_of_its_library(tmp_path, binary, platform):
    result = audit_wheel(wheel_for("any", tmp_path, binary), Criteria())
    assert result.verdicts == {"2.10.0+cpu": "links"}
    assert f"is for {platform}" in words(result)


def test_each_release_gets_its_own_folder(tmp_path):
    files = {
        "demo/_C.pyd": None,
        "demo/torch-2.10/bin/ops.dll": dll(),
        "demo/torch-2.13/bin/ops.dll": dll({"torch_cpu.dll": [SINCE_2_13]}),
    }
    result = audit(windows(tmp_path, None, files), "2.10.0", "2.11.0", "2.13.0")
    assert [*result.verdicts.values()] == ["links", "fails", "links"]
    assert found(result) == {"torch-folder": ERROR}


def test_markers_are_those_of_the_wheels_platform(tmp_path):
    requires = [
        "torch==2.10.0; sys_platform == 'win32'",
        "torch==2.11.0; platform_machine == 'arm64'",
    ]
    assert [*audit(windows(tmp_path, requires=requires)).verdicts] == ["2.10.0+cpu"]
    assert [*audit(macos(tmp_path, requires=requires)).verdicts] == ["2.11.0+cpu"]


def test_a_cuda_wheel_is_not_broken_because_pypis_torch_is_for_the_cpu(tmp_path):
    path = windows(tmp_path, dll(CUDA, sections={".nv_fatb": fatbin(["sm_90"])}))
    result = audit(path)
    assert (result.status, result.verdicts) == (ExitStatus.UNCHECKED, {"2.10.0+cpu": "unknown"})
    assert "needs c10_cuda.dll, cudart64_12.dll" in words(result)
    assert [str(row.arch) for row in result.gpus if row.native] == ["9.0"]
    for named in ("2.10.0", "2.10.0+cpu"):
        assert audit(path, named).verdicts == {"2.10.0+cpu": "fails"}


def test_what_a_cpu_build_can_tell_of_a_cuda_wheel_still_counts(tmp_path):
    path = windows(tmp_path, dll(CUDA | {"torch_cpu.dll": [SINCE_2_13]}))
    assert audit(path).verdicts == {"2.10.0+cpu": "fails"}
    path = windows(tmp_path, dll(CUDA), version="1.0+cpu")
    assert found(audit(path, "2.10.0")) == {"torch-library": ERROR, "cuda-in-cpu-wheel": ERROR}


def test_a_cuda_alternative_that_was_passed_over_is_named(tmp_path):
    files = {"demo/_C.pyd": None, "demo/_ops_cpu.pyd": dll(), "demo/_ops_cuda.pyd": dll(CUDA)}
    result = audit(windows(tmp_path, None, files))
    assert (result.status, result.verdicts) == (ExitStatus.OK, {"2.10.0+cpu": "links"})
    assert "whether its 1 CUDA library would link" in result.not_checked[0]


def test_a_library_for_cuda_that_only_adds_to_another_is_passed_over_too(tmp_path):
    files = {"demo/cuda_stream.dll": dll(CUDA)}
    assert audit(windows(tmp_path, None, files)).verdicts == {"2.10.0+cpu": "links"}
    assert audit(windows(tmp_path, None, files), "2.10.0+cpu").verdicts == {"2.10.0+cpu": "links"}
    linked = windows(
        tmp_path, needing("cuda_stream.dll", [1]), {"demo/cuda_stream.dll": dll(CUDA, ["f"])}
    )
    assert audit(linked).verdicts == {"2.10.0+cpu": "unknown"}
    files["demo/gpu.py"] = "import ctypes\nctypes.CDLL('cuda_stream.dll')"
    assert audit(windows(tmp_path, None, files), "2.10.0+cpu").verdicts == {"2.10.0+cpu": "fails"}
    files["demo/__init__.py"] = "import ctypes\nctypes.CDLL('cuda_stream.dll')"
    assert audit(windows(tmp_path, None, files)).verdicts == {"2.10.0+cpu": "unknown"}


def test_backslashes_in_the_record_are_a_warning(tmp_path):
    path = windows(tmp_path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data.replace(b"/", b"\\") if "RECORD" in name else data)
    assert found(audit(path)) == {"record": WARNING}


def test_an_import_from_torch_by_number_is_not_checked(tmp_path):
    result = audit(windows(tmp_path, dll({"torch_cpu.dll": [7]})))
    assert result.not_checked == ["what it imports from torch by number, not by name"]


def test_of_a_universal_wheel_the_part_for_apples_processors_is_linked(tmp_path):
    both = fat(dylib({TORCH_CPU: [SINCE_2_13]}, cpu=X86_64), dylib())
    result = audit(wheel_for("macosx_10_9_universal2", tmp_path, both))
    assert (words(result), result.verdicts) == ("", {"2.10.0+cpu": "links"})
    assert "its part for x86_64" in result.not_checked[0]
    assert "has no part for x86_64" in words(audit(wheel_for("macosx_10_9_universal2", tmp_path)))


@pytest.mark.parametrize("requirement", ["torch", "torch==2.2.2"])
def test_a_wheel_for_an_intel_mac_is_unknown(tmp_path, requirement):
    binary = dylib(cpu=X86_64, signed=False)
    result = audit(wheel_for("macosx_11_0_x86_64", tmp_path, binary, requires=[requirement]))
    assert (result.status, found(result)) == (ExitStatus.UNCHECKED, {"torch-unknown": WARNING})
    assert result.advice.requirement is None


def test_pybind11_is_compared_with_that_platforms_torch(tmp_path):
    def make(internals):
        texts = [internals, b"Python version mismatch: module was compiled for Python"]
        data = b"\0".join([*texts, b".?AVProcessGroup@c10d@@\0"])
        binary = needing("python311.dll", ["PyErr_SetString"], sections={".data": data})
        return windows(tmp_path, binary, python="cp311-cp311")

    assert found(audit(make(b"__pybind11_internals_v5_msvc__"))) == {"pybind11-internals": ERROR}
    assert found(audit(make(b"__pybind11_internals_v11_msvc_md_mscver19__"))) == {}


def test_rules_that_do_not_apply_are_named_and_remedies_are_the_systems(tmp_path):
    on_windows, on_macos = audit(windows(tmp_path, needing("z.dll"))), audit(macos(tmp_path))
    assert {"executable-stack", "builder-rpath", "code-signature"} <= {*on_windows.not_applied}
    assert {*on_macos.not_applied} < {*on_windows.not_applied}
    assert "record" not in on_windows.not_applied
    assert "delvewheel" in on_windows.findings[0].fix
    limited = {name for name, rule in RULES.items() if "only-on" in rule}
    assert limited == {*LIMITED.values(), "executable-stack"}  # which shares a check


@pytest.mark.parametrize(
    "platform", [platforms.AARCH64, platforms.WINDOWS, platforms.MACOS], ids=lambda it: it.name
)
def test_each_table_is_small_and_whole(platform):
    shipped = table.shipped(platform)
    assert [it.release for it in shipped.pypi] == [it.release for it in table.shipped().pypi]
    assert shipped.builds_with(EVERYWHERE)[-14:] == list(shipped.torches)[-14:]  # Windows: 2.7 on
    assert table.shipped_file(platform).stat().st_size < 2_000_000
    for torch in shipped.torches.values():
        own = [it for it in torch.libraries if "torch_cpu" in it.name or it.is_bindings]
        needed = {name for it in own for name in it.needed}
        lacking = [it for it in needed if not torch.loaded_by([it])]
        assert len(own) == 2
        assert [it for it in lacking if not policy.is_of_system(it, platform.system)] == []


def test_a_wheel_may_have_a_dll_for_each_python(tmp_path):
    files = {f"demo/ops_py3{n}.dll": needing(f"python3{n}.dll") for n in range(10, 15)}
    assert words(audit(windows(tmp_path, None, files))) == ""
    assert "no copy for cp312" in words(
        audit(windows(tmp_path, None, files | {"demo/ops_py312.dll": None}))
    )


@pytest.mark.parametrize(
    ("tag", "name", "rules"),
    [
        ("universal2", "_C_avx2.so", {}),
        ("universal2", "_other.so", {"platform-tag": "error"}),
        ("arm64", "_C_avx2.so", {"platform-tag": "error"}),
    ],
)
def test_a_universal_wheel_may_have_an_alternative_for_intel_alone(tmp_path, tag, name, rules):
    both, intel = fat(dylib(cpu=X86_64), dylib()), {f"demo/{name}": dylib(cpu=X86_64)}
    assert found(audit(wheel_for(f"macosx_11_0_{tag}", tmp_path, both, intel))) == rules
