"""Which accelerator a library, or a wheel with no label, is for.

A ROCm extension takes the same names from torch as a CUDA one, and often keeps `cuda` in its own
name. So only the libraries that it needs, and the code that it holds, can tell.
"""

from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

from torchwheel.variants import Provider, facts
from torchwheel.variants.library_names import as_on_linux
from torchwheel.wheel.alternatives import Purpose
from torchwheel.wheel.native import Native

_OF_A_CUDA_TORCH = ("libc10_cuda", "libtorch_cuda")


def families_of(libraries: Mapping[PurePosixPath, Native]) -> dict[PurePosixPath, str]:
    """`cuda`, `rocm` or `xpu`, for each library that is for one, or brings along one that is."""
    found = {path: family for path, native in libraries.items() if (family := _own_family(native))}
    pending = list(found)
    while pending:
        path = pending.pop()
        names = {path.name, libraries[path].soname}
        for other, native in libraries.items():
            if other not in found and not names.isdisjoint(native.needed):
                found[other] = found[path]
                pending.append(other)
    return found


def family_of_wheel(
    libraries: Mapping[PurePosixPath, Native], groups: Iterable[Mapping[PurePosixPath, Purpose]]
) -> str | None:
    """`rocm` or `xpu`, if it is of no use without. One with a library for each kind is neither."""
    families = families_of(libraries)
    own = set(families.values())
    if len(own) != 1 or own == {"cuda"}:
        return None
    (family,) = own
    optional = {
        path
        for group in groups
        if not all(it in families for it in group)
        for path, purpose in group.items()
        if purpose.family == family or purpose.machine.startswith("gfx")
    }
    needed = {name for native in libraries.values() for name in native.needed}
    opened = {path for path in families if needed.isdisjoint({path.name, libraries[path].soname})}
    return family if opened - optional else None


def _own_family(native: Native) -> str | None:
    """A library with code for several chooses among them itself."""
    families = native.code_families or {_family_of_needed(name) for name in native.needed} - {""}
    return next(iter(families)) if len(families) == 1 else None


def _family_of_needed(name: str) -> str:
    if family := facts.family_of_library(name):
        # Code that only asks Intel's driver what GPUs there are is not built for them.
        return "" if Provider.DRIVER.provides(name) else family
    is_cudas = as_on_linux(name).startswith(_OF_A_CUDA_TORCH) or Provider.GPU_RUNTIME.provides(name)
    return "cuda" if is_cudas else ""
