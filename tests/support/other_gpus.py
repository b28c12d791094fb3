"""Stand-ins for ROCm and XPU: their torches, their toolkits, and clang's offload bundles."""

import struct
import sys
import zlib

from support.stubs import (
    PLATFORM,
    TORCH_INIT,
    digits,
    make_wheel,
    script,
    shared_library,
    torch_symbol,
    write_files,
)

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# STUB_GPU is the GPU's arch on ROCm, and its name on XPU.
GPUS = """
for _library in sorted((pathlib.Path(__file__).parent / "lib").glob("*.so"), reverse=True):
    ctypes.CDLL(str(_library))
_hidden = os.environ.get("HIP_VISIBLE_DEVICES") == "-1" or "ONEAPI_DEVICE_SELECTOR" in os.environ
_gpu = "" if _hidden else os.environ.get("STUB_GPU", "")
cuda = types.SimpleNamespace(
    is_available=lambda: bool(_gpu and version.hip),
    get_device_capability=lambda: (9, 4),
    get_device_properties=lambda _: types.SimpleNamespace(gcnArchName=_gpu),
    get_device_name=lambda: "AMD Instinct",
    current_device=lambda: 0,
)
xpu = types.SimpleNamespace(
    is_available=lambda: bool(_gpu and version.xpu), get_device_name=lambda: _gpu
)
"""


def named_library(soname, source=""):
    return shared_library(source, f"-Wl,-soname,{soname}")


def other_torch(folder, variant="rocm7.1", release="2.13.0", *, requires=(), files=None, **noted):
    """`noted` replaces variables of its version.py. Its GPU's runtime lies in torch/lib."""
    if variant == "xpu":
        own, sonames = {"xpu": "20250300"}, ["libc10_xpu.so", "libtorch_xpu.so", "libsycl.so.8"]
    else:
        own = {"hip": f"{variant[4:]}.25424"}
        sonames = ["libc10_hip.so", "libtorch_hip.so", f"libamdhip64.so.{variant[4]}"]
    values = {"cuda": None, "hip": None, "xpu": None} | own | noted
    lines = [f"{name}: object = {value!r}\n" for name, value in values.items()]
    symbol = torch_symbol(release)
    members = {
        "torch/__init__.py": TORCH_INIT + GPUS,
        "torch/version.py": "".join([f"__version__ = '{release}+{variant}'\n", *lines]),
        "torch/include/stub.h": f'int torch_release(void) __asm__("{symbol}");\n',
        "torch/lib/libc10.so": named_library(
            "libc10.so", f"int {symbol}(void) {{ return {digits(release)}; }}"
        ),
    }
    for soname in ["libtorch_cpu.so", *sonames]:
        members[f"torch/lib/{soname.partition('.so')[0]}.so"] = named_library(soname)
    version, tag = f"{release}+{variant}", f"py3-none-{PLATFORM}"
    return make_wheel(folder, "torch", version, members | (files or {}), requires=requires, tag=tag)


def stub_rocm(home, release="7.1.1", compiles="exit 0"):
    said = f'[ "$1" = --version ] && echo "HIP version: {release}" && exit'
    script(home / "bin/hipcc", f"{said}\n{compiles}")
    return write_files(home, {".info/version": f"{release}-38\n"})


def stub_oneapi(home, release="2025.3.1", compiles="exit 0"):
    said = f'[ "$1" = --version ] && echo "Intel(R) oneAPI DPC++/C++ Compiler {release}" && exit'
    script(home / "bin/icpx", f"{said}\n{compiles}")
    script(home / "bin/ocloc", "exit 0")
    return home


def bundle(archs, payload=8):
    """As clang lays it out, with an empty entry for the host."""
    ids = ["host-x86_64-unknown-linux-gnu-", *(f"hipv4-amdgcn-amd-amdhsa--{it}" for it in archs)]
    start = 32 + sum(24 + len(it) for it in ids)
    packed = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(ids))
    for number, name in enumerate(ids):
        place = start + max(0, number - 1) * payload, payload if number else 0
        packed += struct.pack("<QQQ", *place, len(name)) + name.encode()
    return packed + b"x" * payload * len(archs)


def compressed(plain, version=3, method="zstd"):
    data = zstd.compress(plain) if method == "zstd" else zlib.compress(plain)
    sizes = {
        1: lambda: struct.pack("<I", len(plain)),
        2: lambda: struct.pack("<II", 24 + len(data), len(plain)),
        3: lambda: struct.pack("<QQ", 32 + len(data), len(plain)),
    }[version]()
    return b"CCOB" + struct.pack("<HH", version, method == "zstd") + sizes + bytes(8) + data


def aligned(*bundles):
    return b"".join(it + bytes(-len(it) % 4096) for it in bundles[:-1]) + bundles[-1]


def section(name, data):
    array = f"const char code_{name.strip('.')}[] = {{{','.join(map(str, data))}}};"
    return f'__attribute__((section("{name}"))) {array}\n'


def source_with_gfx_code(*groups):
    """Each group is the archs of one source file."""
    return section(".hip_fatbin", aligned(*map(bundle, groups)))


SOURCE_WITH_SYCL_CODE = section(".tgtimg", b"image")
