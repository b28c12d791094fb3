"""What the name of a symbol or library gives away."""

import re

import pycxxfilt

from torchwheel.variants import Provider
from torchwheel.variants.library_names import as_on_linux

# A function, variable, vtable or type whose outermost namespace is one of torch's.
# MSVC writes the namespaces last, so there any name counts that mentions one.
CLASSIC = re.compile(
    r"_Z(T[VISHWT]|GV|Z|T[hv][n\d_]+)?N[KVRO]*(2at|3c10|4c10d|5torch|6caffe2)"
    r"|\?.*@(at|c10|c10d|torch|caffe2)@@"
)
# A C++ name that is not of the language's own runtime.
OWN_CXX = re.compile(r"_Z(T[VIS])?N?K?(?!10__cxxabiv1)\d")
MENTIONS_TORCH = re.compile(r"N(2at|3c10|5torch)\d|^THP")
SHIM = re.compile(r"(aoti_)?torch_")
GPU_RUNTIME = re.compile(r"(__)?(cuda|cublas|cudnn|cufft|curand|cusolver|cusparse|nccl|nvrtc)[A-Z]")
DRIVER = re.compile(r"(cu|nvml)[A-Z]")
DRIVER_LIBRARY = "libcuda.so.1"
PYTHON = re.compile(r"_?Py[A-Z_]")

_STRINGS = {
    f"{own}::basic_string<char, {others}::char_traits<char>, {others}::allocator<char>>": (
        f"{own}::string"
    )
    for own, others in [("std::__cxx11", "std"), ("std::__1", "std::__1"), ("std", "std")]
}
_MSVC_NOISE = r"\b(public:|protected:|private:|class|struct|enum|__cdecl) "
_LONGEST_TO_DEMANGLE = 2000  # the demangler recurses
_NEVER_WITH_TORCH = ("libnpp", "libnvjpeg")  # CUDA's, but for a wheel to carry


def demangle(symbol: str) -> str:
    is_cxx = symbol.startswith(("_Z", "?")) and len(symbol) <= _LONGEST_TO_DEMANGLE
    try:
        text = pycxxfilt.demangle(symbol) if is_cxx else None
    except ValueError:
        return symbol
    if text and symbol.startswith("?"):
        text = re.sub(_MSVC_NOISE, "", text)
    for long, short in _STRINGS.items():
        text = text and text.replace(long, short)
    return text or symbol


def is_gpu_runtime(name: str) -> bool:
    return Provider.GPU_RUNTIME.provides(name) or as_on_linux(name).startswith(_NEVER_WITH_TORCH)


def is_torchs_openmp(name: str) -> bool:
    """Whether some builds of torch for its system bring it, as their OpenMP runtime."""
    return Provider.OPENMP.provides(name) or name.endswith(("libomp.dylib", "libiomp5md.dll"))


def needs_gpu(name: str) -> bool:
    """Whether a library is a GPU's runtime, its driver, or one that only a GPU's torch has."""
    of_torch = Provider.TORCH.provides(name) and re.search(
        "cuda|nvrtc|shmem|hip|xpu", as_on_linux(name)
    )
    return bool(of_torch) or is_gpu_runtime(name) or Provider.DRIVER.provides(name)


def unhashed(name: str) -> str:
    """A vendored library's name before auditwheel, delvewheel or a script made it unique."""
    return re.sub(r"[-.]([0-9a-f]{8}|[0-9a-f]{32})(?=[-.])", "", name)
