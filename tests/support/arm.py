"""A stub project for both processors, with the real cross compiler and emulator."""

import subprocess

from support.advice import BACKENDS, serve
from support.managed import managed_project
from support.projects import QUICK, SOURCE
from support.stubs import TORCH_INIT, digits, make_wheel, torch_symbol, version_py
from torchwheel.indexes.settings import IndexSettings
from torchwheel.install import Uv
from torchwheel.system import Runner
from torchwheel.toolchain import gcc
from torchwheel.variants.platforms import AARCH64

BOTH = 'platforms = ["x86_64", "aarch64"]'
ARM = 'platforms = "aarch64"\nsmoke = "smoke.py"'
ON_ARM = """\
import os, platform, subprocess, sys, demo
assert platform.machine() == "aarch64" and os.environ["TORCHWHEEL_EMULATED"]
if "TORCHWHEEL_GLIBC" not in os.environ:
    asks = [sys.executable, "-c", "import demo, platform; print(platform.machine())"]
    assert subprocess.check_output(asks) == b"aarch64\\n"
"""
PROGRAM = '#include <stdio.h>\nint main(void) { puts("int made = 1;"); }\n'
FOR_ARM = ("--platform=manylinux2014_aarch64", "--platform=manylinux_2_28_aarch64")


def stub_torch_for_arm(folder, release="2.13.0", variant="cpu"):
    compiler = gcc.install(AARCH64, Uv(Runner(), IndexSettings.from_environment()), None)
    folder.mkdir(parents=True, exist_ok=True)
    symbol, library = torch_symbol(release), folder / "libc10.so"
    command = [compiler.program("gcc"), "-shared", "-xc", "-", "-Wl,-soname,libc10.so"]
    source = f"int {symbol}(void) {{ return {digits(release)}; }}"
    subprocess.run([*command, "-o", library], input=source, text=True, check=True)
    files = {
        "torch/__init__.py": TORCH_INIT,
        "torch/version.py": version_py(release, variant),
        "torch/include/stub.h": f'int torch_release(void) __asm__("{symbol}");\n',
        "torch/lib/libc10.so": library.read_bytes(),
    }
    tag = f"py3-none-{AARCH64.manylinux_tag}"
    return make_wheel(folder, "torch", f"{release}+{variant}", files, tag=tag)


def arm_project(root, stub_env, index, keys=BOTH):
    stub_torch_for_arm(index.variant("cpu"))
    # Every build asks for it, the index has only x86_64's, and the stub backend never runs it.
    make_wheel(index.default, "ninja", "1.13.2", tag=f"py3-none-{AARCH64.manylinux_tag}")
    return managed_project(root, stub_env, QUICK, keys)


def project_for_arm(root, stub_env, index, backend="own", keys=""):
    """For aarch64 alone, with real build tools, and a smoke script that knows where it runs."""
    stub_torch_for_arm(index.variant("cpu"))
    serve(index, "cmake", "ninja", *FOR_ARM)
    if backend == "meson":
        serve(index, "meson-python", "patchelf")
        serve(index, "patchelf", *FOR_ARM)
    files = BACKENDS[backend] | {"smoke.py": ON_ARM}
    return managed_project(root, stub_env, files, f"{ARM}\n{keys}")


def at_load(instruction, arch):
    start = f'__attribute__((constructor)) void start(void) {{ __asm__("{instruction}"); }}'
    return {"src/demo/_C.c": f"// -march={arch}\n{SOURCE}{start}"}
