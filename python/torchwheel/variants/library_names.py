"""One spelling for a library that has a name of its own on each system."""

import re

_DRIVERS = {"nvcuda.dll": "libcuda.so.1", "nvml.dll": "libnvidia-ml.so.1"}
_DLL = r"(?:lib)?(.+?)(?:64_(\d+)(?:_\d+)?|-(\d{1,3}))?\.dll"
_DYLIB = r"(?:.*/)?(.+?)((?:\.\d+)*)\.dylib"


def as_on_linux(library: str) -> str:
    """Such as libc10.so for c10.dll or @rpath/libc10.dylib. Any other name is left as it is."""
    if library.endswith(".dylib") and (found := re.fullmatch(_DYLIB, library)):
        return f"{found[1]}.so{found[2]}"
    if library[-4:].lower() == ".dll" and (found := re.fullmatch(_DLL, library.lower())):
        version = found[2] or found[3]
        return _DRIVERS.get(found[0], f"lib{found[1]}.so{f'.{version}' if version else ''}")
    return library
