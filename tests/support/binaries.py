"""Small libraries and wheels, each a sound one until a test gives it one defect."""

import functools
import struct
import tempfile
from pathlib import Path

from support.stubs import PLATFORM, make_wheel, shared_library
from torchwheel.audit.engine import audit_wheel
from torchwheel.audit.model import Criteria
from torchwheel.audit.torches.lookup import known

# Symbols of real releases, which the shipped table knows.
IN_EVERY_TORCH = "aoti_torch_get_dim"
SINCE_2_10 = "torch_library_impl"
SINCE_2_13 = "torch_new_stable_ivalue"
CLASSIC = "_ZN3c106detail14torchCheckFailEPKcS2_jS2_"
CLASSIC_SINCE_2_10 = "_ZNK3c1010TensorImpl15incref_pyobjectEv"

TORCH = ("libc10.so", "libtorch_cpu.so")
RPATH = "-Wl,--disable-new-dtags,-rpath,$ORIGIN"
TAG = f"py3-none-{PLATFORM}"


@functools.cache
def library(*calls, needs=TORCH, defines=(), flags=(), source=""):
    """A library that calls those functions, and has those DT_NEEDED entries."""
    lines = [f'void f{n}(void) __asm__("{name}");' for n, name in enumerate(calls)]
    lines += [f"void run(void) {{ {''.join(f'f{n}();' for n in range(len(calls)))} }}"]
    lines += [f"void {name}(void) {{}}" for name in defines]
    with tempfile.TemporaryDirectory() as folder:
        stubs = [Path(folder, name) for name in needs]
        for stub in stubs:
            stub.write_bytes(shared_library("", f"-Wl,-soname,{stub.name}"))
        return shared_library("\n".join([*lines, source]), "-Wl,--no-as-needed", *stubs, *flags)


def fatbin(*containers, payload=8):
    """Each container is a list such as `["sm_80", "compute_90a"]`."""
    packed = b""
    for container in containers:
        entries = b"".join(_entry(name, payload) for name in container)
        packed += struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries
    return packed


def _entry(name, payload):
    kind, _, arch = name.partition("_")
    flags = {"a": 0x100000, "f": 0x200000}.get(arch[-1], 0)
    number = {"compute": 1, "sm": 2, "lto": 8}[kind]
    header = struct.pack("<H2xIQ12xI8xQ16x", number, 64, payload, int(arch.rstrip("af")), flags)
    return header + b"x" * payload


def _embedding(data):
    array = f"const char code[] = {{{','.join(map(str, data))}}};"
    return f'__attribute__((section(".nv_fatbin"))) {array}'


def with_gpu_code(data):
    return library(IN_EVERY_TORCH, source=_embedding(data))


def source_with_gpu_code(*archs):
    return _embedding(fatbin(archs))


def wheel(folder, binary=None, files=None, *, name="demo", version="1.0", **options):
    """In `files`, None takes a member out."""
    members = {"demo/__init__.py": "", "demo/_C.so": binary or library(IN_EVERY_TORCH)}
    members = {k: v for k, v in (members | (files or {})).items() if v is not None}
    options = {"requires": ["torch==2.10.0"], "tag": TAG} | options
    return make_wheel(folder, name, version, members, **options)


def audit(path, *torches, **criteria):
    return audit_wheel(path, Criteria([known(name) for name in torches], **criteria))


def found(result):
    """The rules that spoke, each with its severity."""
    return {str(finding.rule): finding.severity.value for finding in result.findings}


def words(result):
    return "\n".join("\n".join([it.message, *it.details]) for it in result.findings)
