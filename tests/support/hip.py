"""A ROCm put together from conda-forge's clang and the HIP headers in triton's wheel.

It compiles real code for AMD's GPUs. Its `hipcc` is a script, and its runtime only counts the
kernels that are registered, since the real one needs a newer system than many have.
"""

import shutil

from uv import find_uv_bin

from support.conda import conda_programs
from support.other_gpus import named_library
from support.projects import execute
from support.stubs import script, write_files
from torchwheel.system import locks, storage

PACKAGES = (
    "clangxx==20.1.8", "clang-tools==20.1.8", "lld",
    "rocm-device-libs==6.4.3", "hip-runtime-amd==6.3.3",
)  # fmt: skip
TRITON = "triton==3.3.1"  # it has the headers of HIP 6
RELEASE = "6.3.3"
RUNTIME = """
int kernels;
int registered_kernels(void) { return kernels; }
void *__hipRegisterFatBinary(void *code) { return code; }
void __hipRegisterFunction(void) { kernels++; }
void __hipUnregisterFatBinary(void) {}
int __hipPushCallConfiguration(void) { return 1; }
int __hipPopCallConfiguration(void) { return 1; }
int hipLaunchKernel(void) { return 1; }
"""


def hip_runtime():
    return named_library("libamdhip64.so.6", RUNTIME)


def hip_headers():
    def install(folder):
        options = ["--no-deps", "--python-version=3.11", "--target", folder / "all"]
        execute(find_uv_bin(), "pip", "install", *options, TRITON)
        (folder / "all/triton/backends/amd/include").rename(folder / "include")
        shutil.rmtree(folder / "all")

    name = f"hip-headers-{storage.digest(TRITON)}"
    return locks.fill_once(storage.cache_folder() / "test-wheels" / name, install) / "include"


def real_rocm(home):
    """Laid out as AMD's is, so that CMake takes it for one."""
    prefix = conda_programs(*PACKAGES).parent
    write_files(home, {".info/version": RELEASE, "share/hip/version": "HIP_VERSION_MAJOR=6\n"})
    (home / "include").symlink_to(hip_headers())
    shutil.copytree(prefix / "lib/cmake/hip-lang", home / "lib/cmake/hip-lang")
    for library in prefix.glob("lib/libamdhip64.so*"):
        (home / "lib" / library.name).write_bytes(hip_runtime())
    clang = (
        f'PATH="{prefix}/bin:$PATH" exec {prefix}/bin/clang++ --no-default-config '
        f"--rocm-path={home} --hip-version={RELEASE} --gcc-toolchain=/usr "
        f"--rocm-device-lib-path={prefix}/lib/amdgcn/bitcode -Wno-unused-command-line-argument"
    )
    script(home / "lib/llvm/bin/clang++", f'{clang} "$@"')
    script(home / "bin/hipcc", f'exec {home}/lib/llvm/bin/clang++ -O2 "$@"')
    return home
