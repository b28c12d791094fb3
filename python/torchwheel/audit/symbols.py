"""What the name of a symbol or library gives away."""

import re

import pycxxfilt

from torchwheel.variants import Provider

# A function, variable, vtable or type whose outermost namespace is one of torch's.
CLASSIC = re.compile(r"_Z(T[VISHWT]|GV|Z|T[hv][n\d_]+)?N[KVRO]*(2at|3c10|4c10d|5torch|6caffe2)")
MENTIONS_TORCH = re.compile(r"N(2at|3c10|5torch)\d|^THP")
SHIM = re.compile(r"(aoti_)?torch_")
GPU_RUNTIME = re.compile(r"(__)?(cuda|cublas|cudnn|cufft|curand|cusolver|cusparse|nccl|nvrtc)[A-Z]")
DRIVER = re.compile(r"(cu|nvml)[A-Z]")
DRIVER_LIBRARY = "libcuda.so.1"
PYTHON = re.compile(r"_?Py[A-Z_]")

_STRING = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char>>"
_LONGEST_TO_DEMANGLE = 2000  # the demangler recurses
_NEVER_WITH_TORCH = ("libnpp", "libnvjpeg")  # CUDA's, but for a wheel to carry


def demangle(symbol: str) -> str:
    is_cxx = symbol.startswith("_Z") and len(symbol) <= _LONGEST_TO_DEMANGLE
    try:
        text = pycxxfilt.demangle(symbol) if is_cxx else None
    except ValueError:
        return symbol
    return text.replace(_STRING, "std::__cxx11::string") if text else symbol


def is_gpu_runtime(name: str) -> bool:
    return Provider.GPU_RUNTIME.provides(name) or name.startswith(_NEVER_WITH_TORCH)


def needs_gpu(name: str) -> bool:
    """Whether a library is a GPU's runtime, its driver, or one that only a GPU's torch has."""
    of_torch = Provider.TORCH.provides(name) and re.search("cuda|nvrtc|shmem|hip|xpu", name)
    return bool(of_torch) or is_gpu_runtime(name) or Provider.DRIVER.provides(name)


def unhashed(name: str) -> str:
    """A vendored library's name before auditwheel, or a script like it, made it unique."""
    return re.sub(r"[-.][0-9a-f]{8}(?=[-.])", "", name)
