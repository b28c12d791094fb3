"""Every rule, on a wheel with that one defect and on its twin without it."""

import json
import struct
import warnings
import zipfile
from dataclasses import dataclass, field

import pytest

from support import binaries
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
    wheel,
    with_gpu_code,
    words,
)
from support.made_up_bundles import STAND_IN, bundle
from support.stubs import PLATFORM
from torchwheel.errors import ExitStatus
from torchwheel.findings.render import first_details
from torchwheel.findings.rules import RULES, applies_on, finding, parse_waivers

OLD_STRING = "_ZN3c106detail14torchCheckFailEPKcS2_jRKSs"
NEW_STRING = OLD_STRING.replace("Ss", "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE")
CP311 = f"cp311-cp311-{PLATFORM}"
PYBIND11_3 = "__pybind11_internals_v11_system_libstdcpp_gxx_abi_1xxx_use_cxx11_abi_1__"
PYBIND11_2 = "__pybind11_internals_v5_gcc_libstdcpp_cxxabi1018__"
SCRIPTED = "import torch\n@torch.jit.script\ndef f(x): pass"
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12\n"


def needing(*names, calls=(IN_EVERY_TORCH,), flags=()):
    return library(*calls, needs=(*TORCH, *names), flags=flags)


def promising(*archs):
    return {"demo-1.0.dist-info/torchwheel.json": json.dumps({"target": "cu128", "archs": archs})}


def cuda_wheel(folder, archs, *containers):
    return wheel(folder, with_gpu_code(fatbin(*containers)), promising(*archs))


def appended(path, name):
    with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(path, "a") as archive:
        archive.writestr(name, "")
    return path


def rewritten(path, name, content):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()} | {name: content}
    with zipfile.ZipFile(path, "w") as archive:
        for member, data in members.items():
            if data is not None:
                archive.writestr(member, data)
    return path


def renamed(path, old, new):
    return path.rename(path.with_name(path.name.replace(old, new)))


def shifted(binary, distance):
    """With the first segment's offset moved."""
    data = bytearray(binary)
    struct.pack_into("<Q", data, 64 + 8, distance)
    return bytes(data)


def with_sibling(folder, *flags):
    files = {"demo/lib/libhelper.so": library(needs=(), defines=("help",))}
    return wheel(folder, needing("libhelper.so", calls=("help",), flags=(RPATH, *flags)), files)


def with_openmp(folder, call):
    runtime = library(needs=(), defines=(call,), flags=("-Wl,-soname,libgomp-0123abcd.so.1",))
    user = needing("libgomp-0123abcd.so.1", calls=(call,), flags=(RPATH,))
    return wheel(folder, user, {"demo/libgomp-0123abcd.so.1": runtime})


def with_copies(folder, names):
    core = library(needs=(), flags=("-Wl,-soname,libcore.so.1",))
    return wheel(folder, None, {f"demo/{name}": core for name in names})


def with_pybind11(folder, internals, *strings):
    texts = [internals, "Python version mismatch: module was compiled for Python", *strings]
    source = "const char texts[] = " + " ".join(f'"\\0" "{text}"' for text in texts) + ";"
    return wheel(folder, library("PyErr_SetString", source=source), tag=CP311)


def with_tls(folder, size, model="initial-exec"):
    source = f"__thread char arena[{size}]; char *start(void) {{ return arena; }}"
    return wheel(folder, library(source=source, flags=(f"-ftls-model={model}",)))


def with_code(folder, text, binary=None):
    return wheel(folder, binary, {"demo/__init__.py": text})


def with_folders(folder, *releases):
    files = {f"demo/torch-{release}/_C.so": library(CLASSIC) for release in releases}
    return wheel(folder, None, files | {"demo/_C.so": None}, requires=["torch>=2.10,<2.12"])


@dataclass
class Pair:
    """`make(folder, value)` gives the wheel with the defect for `bad`, and its twin for `good`."""

    rule: str
    says: str
    make: object
    bad: object
    good: object
    severity: str = "error"
    along_with: dict = field(default_factory=dict)


# fmt: off
PAIRS = [
    Pair("torch-symbol", "c10::TensorImpl::incref_pyobject() const  (in 2.10.0 to",
         lambda f, pin: wheel(f, library(CLASSIC_SINCE_2_10), requires=[pin]),
         "torch==2.9.1", "torch==2.10.0"),
    Pair("torch-symbol", "in libtorch_cpu.so, which it does not link",
         lambda f, needs: wheel(f, library(IN_EVERY_TORCH, needs=needs)), ("libc10.so",), TORCH),
    Pair("torch-symbol", "cudaNoSuchCall  (in no known release)",
         lambda f, call: wheel(f, needing("libcudart.so.12", calls=(call,))),
         "cudaNoSuchCall", "cudaMalloc"),
    Pair("torch-library", "needs libc10_cuda.so, which torch 2.13.0+cpu does not provide",
         lambda f, pin: wheel(f, needing("libc10_cuda.so"), requires=[pin]),
         "torch==2.13.0+cpu", "torch==2.13.0"),
    Pair("torch-folder", "none for 2.11.0+cu130",
         lambda f, releases: with_folders(f, *releases), ["2.10"], ["2.10", "2.11"]),
    Pair("torch-name", "uses torch.jit.script on import, which torch 2.16.0+cu132 lacks",
         lambda f, pin: wheel(f, None, {"demo/__init__.py": SCRIPTED}, requires=[pin]),
         "torch>=2.15", "torch==2.15.0"),
    Pair("torch-unknown", "torch 2.5.1 was not checked",
         lambda f, pin: wheel(f, requires=[pin]), "torch==2.5.1", "torch==2.6.0", "warning"),
    Pair("torch-requirement", "does not require it",
         lambda f, name: wheel(f, requires=[name]), "torchvision", "Torch"),
    Pair("classic-abi-range", "allows several minor releases",
         lambda f, pin: wheel(f, library(CLASSIC), requires=[pin]), "torch>=2.16", "torch~=2.9.0"),
    Pair("string-abi", "has the old std::string",
         lambda f, call: wheel(f, library(call)), OLD_STRING, NEW_STRING,
         along_with={"torch-symbol": "error"}),
    Pair("string-abi", "has the C++11 std::string, and torch 2.6.0+cu124 the old one",
         lambda f, call: wheel(f, library(call), requires=["torch==2.6.0"]), NEW_STRING, OLD_STRING,
         along_with={"torch-symbol": "error"}),
    Pair("stable-abi-floor", "needs the stable ABI of 2.13.0, but declares torch>=2.10",
         lambda f, pin: wheel(f, library(SINCE_2_13), requires=[pin]), "torch>=2.10", "torch>=2.13",
         along_with={"torch-symbol": "error"}),
    Pair("cuda-major", "libcudart.so.13  (torch provides libcudart.so.12)",
         lambda f, name: wheel(f, needing(name)), "libcudart.so.13", "libcudart.so.12",
         along_with={"torch-library": "error"}),
    Pair("cuda-in-cpu-wheel", "needs libc10_cuda.so, though",
         lambda f, name: wheel(f, needing("libc10_cuda.so"), name=name), "demo-cpu", "demo"),
    Pair("no-device-code", "is a cu128 one, but holds no GPU code",
         lambda f, code: wheel(f, code and with_gpu_code(fatbin(code)), version="1.0+cu128"),
         None, ["sm_80"]),
    Pair("missing-arch", "lacks 9.0 in 1 of its 2 groups",
         lambda f, second: cuda_wheel(f, ["8.0", "9.0"], ["sm_80", "sm_90"], second),
         ["sm_80"], ["sm_80", "sm_90a"]),
    Pair("missing-arch", "lacks the PTX of 9.0+PTX",
         lambda f, code: cuda_wheel(f, ["9.0+PTX"], code), ["sm_90"], ["sm_90", "compute_90"]),
    Pair("ptx-only-arch", "has 9.0 only as PTX",
         lambda f, code: cuda_wheel(f, ["9.0"], code), ["compute_90"], ["sm_90"]),
    Pair("platform-tag", "getrandom  (GLIBC_2.25)",
         lambda f, tag: wheel(f, library("getrandom"), tag=f"py3-none-{tag}",
                              requires=["torch==2.6.0"]),
         "manylinux2014_x86_64.manylinux_2_28_x86_64", "manylinux_2_25_x86_64"),
    Pair("platform-tag", "its torch needs as new a system anyway",
         lambda f, tag: wheel(f, library("getrandom"), tag=f"py3-none-{tag}"),
         "manylinux2014_x86_64", PLATFORM, "warning"),
    Pair("platform-tag", "needs GLIBCXX_3.4.26",
         lambda f, tag: wheel(
             f, library("_ZNSt19_Sp_make_shared_tag5_S_eqERKSt9type_info", flags=("-lstdc++",)),
             tag=f"py3-none-{tag}"),
         PLATFORM, "manylinux_2_31_x86_64"),
    Pair("platform-tag", "tagged for any platform",
         lambda f, tag: wheel(f, tag=tag), "py3-none-any", "py3-none-linux_x86_64"),
    Pair("borrowed-libstdcxx", "std::__throw_bad_array_new_length()",
         lambda f, flags: wheel(f, library("_ZSt28__throw_bad_array_new_lengthv", flags=flags),
                                tag="py3-none-linux_x86_64"),
         (), ("-lstdc++",), "warning"),
    Pair("missing-library", "needs libnuma.so.1",
         lambda f, name: wheel(f, needing(name, calls=("elsewhere",))),
         "libnuma.so.1", "libz.so.1"),
    Pair("missing-library", "needs libpython3.11.so.1.0",
         lambda f, names: wheel(f, needing(*names, calls=("PyLong_FromLong",))),
         ["libpython3.11.so.1.0"], []),
    Pair("dependency-library", "left to the dependency apache-tvm-ffi",
         lambda f, names: wheel(f, needing(*names), requires=["torch==2.10.0", "apache-tvm-ffi"]),
         ["libtvm_ffi.so"], [], "warning"),
    Pair("driver-linked", "libcuda.so.1",
         lambda f, call: wheel(f, needing(call[0], calls=call[1:])),
         ("libcuda.so.1", "cuInit"), ("libcudart.so.12", "cudaMalloc"), "warning"),
    Pair("undefined-symbol", "demo::forgotten()",
         lambda f, call: wheel(f, library(call, flags=("-nostdlib",))),
         "_ZN4demo9forgottenEv", "pthread_create"),
    Pair("vendored-runtime", "is a copy of torch",
         lambda f, name: wheel(f, None, {f"demo.libs/{name}": library()}),
         "libtorch_cpu-0123abcd.so", "libtorchvision-0123abcd.so"),
    Pair("vendored-runtime", "is a copy of the driver",
         lambda f, name: wheel(f, None, {f"demo.libs/{name}": library()}),
         "libcuda-0123abcd.so.1", "libcudart-0123abcd.so.12"),
    Pair("vendored-runtime", "though unused once torch is imported",
         lambda f, name: wheel(f, None, {f"demo.libs/{name}": library()}),
         "libgomp-0123abcd.so.1.0.0", "libgfortran-0123abcd.so.5", "warning"),
    Pair("vendored-runtime", "would run beside that of torch 2.10.0+cu128",
         lambda f, call: with_openmp(f, call) if call else wheel(f), "__kmpc_fork_call", None),
    Pair("unserved-alternative", "demo/sm90/_C.so does not load on torch 2.10.0+cu128",
         lambda f, call: wheel(f, None, {"demo/sm90/_C.so": library(call)}),
         "forgotten", IN_EVERY_TORCH, "warning", along_with={}),
    Pair("displaceable-sibling", "finds libhelper.so through a RUNPATH",
         lambda f, tags: with_sibling(f, f"-Wl,--{tags}-new-dtags,-rpath,$ORIGIN/lib"),
         "enable", "disable", "warning"),
    Pair("soversion-copies", "is in the wheel again as libcore.so.1, libcore.so.1.0", with_copies,
         ["libcore.so", "libcore.so.1", "libcore.so.1.0"], ["libcore.so.1"], "warning"),
    Pair("second-libstdcxx", "exports a libstdc++ of its own",
         lambda f, archive: wheel(
             f, library("_ZNSt8ios_base4InitC1Ev", flags=(archive,)), tag="py3-none-linux_x86_64"),
         "-l:libstdc++.a", "-lstdc++", "warning"),
    Pair("pybind11-internals", "so it cannot take or return c10::DispatchKey",
         lambda f, internals: with_pybind11(f, internals, "N3c1011DispatchKeyE"),
         PYBIND11_2, PYBIND11_3),
    Pair("pybind11-internals", f"torch has {PYBIND11_3}", with_pybind11,
         PYBIND11_2, PYBIND11_3, "warning"),
    Pair("fast-math", "flush subnormal numbers to zero",
         lambda f, flag: wheel(f, needing(flags=(flag,))), "-l:crtfastmath.o", "-O2", "warning"),
    Pair("static-tls", "needs 4096 bytes of static TLS",
         lambda f, model: with_tls(f, 4096, model), "initial-exec", "global-dynamic"),
    Pair("static-tls", "needs 1024 bytes", with_tls, 1024, 64, "warning"),
    Pair("abi3-floor", "PyType_GetName  (not in 3.10)",
         lambda f, tag: wheel(f, library("PyType_GetName"), tag=f"{tag}-abi3-{PLATFORM}"),
         "cp39", "cp311"),
    Pair("abi3-floor", "PyObject_GetBuffer  (stable since 3.11)",
         lambda f, tag: wheel(f, library("PyObject_GetBuffer"), tag=f"{tag}-abi3-{PLATFORM}"),
         "cp310", "cp311", "warning"),
    Pair("requires-python", "has the syntax of Python 3.12, but the wheel allows Python 3.10",
         with_code, 'f"{ {"a": 1}["a"] }"', "match 1:\n  case 1: pass"),
    Pair("init-name", "exports PyInit_ops and no PyInit__C",
         lambda f, name: wheel(f, library(defines=(name,))), "PyInit_ops", "PyInit__C"),
    Pair("init-name", "exports no PyInit__C, so `import demo._C` fails", with_code,
         "def run():\n  from . import _C", "from torch import _C"),
    Pair("lfs-pointer", "demo/weights.pt is a Git LFS pointer",
         lambda f, text: wheel(f, None, {"demo/weights.pt": text}), POINTER, "version 2"),
    Pair("stray-package", "tests is installed as a top-level package",
         lambda f, name: wheel(f, None, {f"{name}/__init__.py": ""}),
         "tests", "demo/tests", "warning"),
    Pair("python-tag", "is a pybind11 module, which refuses all but one Python",
         lambda f, tag: renamed(with_pybind11(f, PYBIND11_3), "cp311-cp311", tag),
         "cp311-abi3", "cp311-cp311", "warning", along_with={"metadata-mismatch": "warning"}),
    Pair("metadata-mismatch", "installers take only 1.x",
         lambda f, version: wheel(f) if version == 1 else rewritten(
             wheel(f), "demo-1.0.dist-info/WHEEL", f"Wheel-Version: 2.0\nTag: {binaries.TAG}\n"),
         2, 1, along_with={"record": "error"}),
    Pair("builder-rpath", "/build/torch/lib",
         lambda f, path: wheel(f, needing(flags=(f"-Wl,-rpath,{path}",))),
         "/build/torch/lib", "$ORIGIN/../torch/lib", "warning"),
    Pair("sibling-rpath", "needs libhelper.so from this wheel",
         lambda f, path: with_sibling(f, f"-Wl,-rpath,{path}"), "$ORIGIN", "${ORIGIN}/lib"),
    Pair("python-tag", "for cp311 alone, but the wheel is tagged cp311-abi3",
         lambda f, tag: wheel(f, None, {"demo/_x.cpython-311-x86_64-linux-gnu.so": library()},
                              tag=tag),
         f"cp311-abi3-{PLATFORM}", CP311),
    Pair("python-tag", "uses libtorch_python",
         lambda f, call: wheel(f, needing("libtorch_python.so", calls=(call,))),
         "THPVariableClass", IN_EVERY_TORCH),
    Pair("executable-stack", "asks for an executable stack",
         lambda f, z: wheel(f, needing(flags=(f"-Wl,-z,{z}",))), "execstack", "noexecstack"),
    Pair("misaligned-segment", "offset and address disagree",
         lambda f, distance: wheel(f, shifted(needing(), distance)), 8, 0),
    Pair("metadata-mismatch", "METADATA says demo 1.0, but the file name says demo 1.0+a",
         lambda f, new: renamed(wheel(f), "demo-1.0", new), "demo-1.0+a", "Demo-1.0.0"),
    Pair("metadata-mismatch", "WHEEL has the tags",
         lambda f, new: renamed(wheel(f), "2_28", new), "2_34", "2_28", "warning"),
    Pair("record", "__init__.py has another size",
         lambda f, text: rewritten(wheel(f), "demo/__init__.py", text), "pass", ""),
    Pair("record", "a.py has another hash",
         lambda f, text: rewritten(wheel(f, None, {"a.py": "1"}), "a.py", text), "2", "1"),
    Pair("record", "a.py is in RECORD, but not in the wheel",
         lambda f, text: rewritten(wheel(f, None, {"a.py": ""}), "a.py", text), None, ""),
    Pair("record", "demo/more is not in RECORD",
         lambda f, name: appended(wheel(f), name), "demo/more", "demo/more/"),
    Pair("bundle-layout", "demo/_C.so is missing",
         lambda f, text: bundle(f, files={"demo/_C.so": text}), None, STAND_IN),
    Pair("duplicate-member", "demo/__init__.py is in the wheel 2 times",
         lambda f, name: appended(wheel(f), name), "demo/__init__.py", "demo/"),
    Pair("unsafe-path", "../x would be written outside",
         lambda f, name: wheel(f, None, {name: ""}), "../x", "demo/..x"),
    Pair("no-package", "no Python package",
         lambda f, name: wheel(f, None, {"demo/__init__.py": None, "demo/_C.so": None,
                                         name: library(defines=("PyInit__C",))}),
         "demo/_C.so", "_C.so"),
    Pair("no-binary", "no compiled library",
         lambda f, files: wheel(f, None, files), {"demo/_C.so": None}, {}),
    Pair("no-binary", "demo/_D.so has a library's name, but is empty",
         lambda f, text: wheel(f, None, {"demo/_D.so": text}), "", "INPUT(_C.so)"),
    Pair("no-binary", "demo/_D.so has a library's name, but is text",
         lambda f, text: wheel(f, None, {"demo/_D.so": text}), "version git-lfs\noid", "_C.so"),
    Pair("no-binary", "no compiled library",
         lambda f, tag: wheel(f, None, {"demo/_C.so": None} | promising("9.0"), tag=tag),
         CP311, "py3-none-any", along_with={"no-device-code": "error"}),
]
# fmt: on
each_pair = pytest.mark.parametrize(
    "pair", PAIRS, ids=[f"{n}-{pair.rule}" for n, pair in enumerate(PAIRS)]
)


@each_pair
def test_the_defect_is_named(pair, tmp_path):
    result = audit(pair.make(tmp_path, pair.bad))
    assert found(result) == {pair.rule: pair.severity} | pair.along_with
    assert pair.says in words(result)
    assert (result.status is ExitStatus.FAILED) == (pair.severity == "error")


@each_pair
def test_its_twin_passes(pair, tmp_path):
    result = audit(pair.make(tmp_path, pair.good))
    assert words(result) == ""
    assert result.status is ExitStatus.OK


def test_every_rule_has_a_pair():
    assert {pair.rule for pair in PAIRS} == {it for it in RULES if applies_on(it, "Linux")}


def test_a_waived_rule_is_shown_and_fails_nothing(tmp_path):
    path = wheel(tmp_path, needing("libnuma.so.1", flags=("-Wl,-z,execstack",)))
    result = audit(path, waive=["executable-stack"])
    assert found(result) == {"missing-library": "error", "executable-stack": "waived"}
    assert audit(path, waive=["executable-stack", "missing-library"]).status is ExitStatus.OK


@pytest.mark.parametrize("remark", ["", "  (in 2.9.0 to 2.16.0)"])
def test_long_parameters_are_left_out_of_a_report(remark):
    parameters = "std::function<void (int)>, " * 5
    details = [f"at::f({parameters}int) const{remark}", f"at::g(int){remark}", "h  (in " + "2" * 99]
    shown = first_details(finding("torch-symbol", None, "", details))
    assert shown == [f"at::f(...) const{remark}", *details[1:]]


def test_a_mistyped_rule_gets_the_nearest():
    with pytest.raises(ValueError, match="did you mean 'executable-stack'"):
        parse_waivers(["exec-stack"])


def test_the_floor_is_checked_even_against_one_newer_torch(tmp_path):
    result = audit(wheel(tmp_path, library(SINCE_2_13), requires=["torch>=2.10"]), "2.13.0")
    assert result.verdicts == {"2.13.0+cu130": "links"}
    assert found(result) == {"stable-abi-floor": "error"}


def test_gpu_coverage_is_counted_for_each_group_of_kernels(tmp_path):
    code = binaries.fatbin(["sm_80", "compute_80"], ["sm_86", "sm_90a", "sm_100f", "lto_120"])
    rows = audit(wheel(tmp_path, with_gpu_code(code))).gpus
    counts = {str(row.arch): (row.native, row.from_ptx) for row in rows}
    expected = {"7.5": (0, 0), "8.0": (1, 0), "8.9": (2, 0), "9.0": (1, 1), "10.7": (1, 1)}
    assert counts.items() >= (expected | {"12.0": (0, 1)}).items()
    assert {row.total for row in rows} == {2}


def test_a_vendored_libgomp_is_no_error_while_torchs_answers_for_it(tmp_path):
    assert found(audit(with_openmp(tmp_path, "GOMP_parallel"))) == {"vendored-runtime": "warning"}


@pytest.mark.parametrize(
    ("code", "soname", "severity"),
    [
        ("ctypes.CDLL(here / 'lib/libhelper.so')", "libhelper.so", "warning"),
        ("for it in here.rglob('*.so'): torch.ops.load_library(it)", "libhelper.so", "warning"),
        ("ctypes.CDLL(here / 'lib/libhelper.so')", "libother.so", "error"),
        ("ctypes.CDLL(here / '_C.so'); torch.ops.helper", "libhelper.so", "error"),
        ("ctypes.CDLL(next(here.glob('_C*.so')))", "libhelper.so", "error"),
    ],
)
def test_a_sibling_that_the_package_loads_first_needs_no_rpath(tmp_path, code, soname, severity):
    helper = library(needs=(), flags=(f"-Wl,-soname,{soname}",))
    files = {"demo/__init__.py": code, "demo/lib/libhelper.so": helper}
    assert found(audit(wheel(tmp_path, needing("libhelper.so"), files))) == {
        "sibling-rpath": severity
    }


@pytest.mark.parametrize("linker", ["bfd", "gold"])
def test_fast_math_is_seen_in_a_stripped_library(tmp_path, linker):
    flags = ("-l:crtfastmath.o", "-s", f"-fuse-ld={linker}")
    assert "fast-math" in found(audit(wheel(tmp_path, needing(flags=flags))))


@pytest.mark.parametrize(("release", "severity"), [("2.6", "error"), ("2.7", "warning")])
def test_a_library_may_need_as_new_a_system_as_its_own_torch(tmp_path, release, severity):
    files = {f"demo/torch-{release}/_D.so": library("getrandom")}
    path = wheel(tmp_path, None, files, requires=["torch"], tag="py3-none-manylinux2014_x86_64")
    assert found(audit(path))["platform-tag"] == severity


def test_a_wheel_for_any_platform_may_carry_libraries_for_several(tmp_path):
    path = wheel(tmp_path, None, {"demo/_C.dll": "MZ"}, tag="py3-none-any")
    assert found(audit(path)) == {"platform-tag": "warning"}
