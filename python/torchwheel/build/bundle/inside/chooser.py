"""Serve this wheel's files for the installed torch. Written by torchwheel, for Python 3.9 and up.

A file that differs between torch releases lies in one of the folders here, and a stand-in keeps
its place in the package. So whatever looks for it finds it, and opening it leads here.
"""

from __future__ import annotations

import ctypes
import os
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec, SourceFileLoader

NAME = ""
# For each build of torch: its folders, the GPU libraries that it needs, and how pip gets it.
BUILDS: dict[str, tuple[list[str], str, str]] = {}
STAND_INS: dict[str, str] = {}  # for libraries: where each lies, and the library's own place

_HERE = os.path.dirname(os.path.abspath(__file__))
_SITE = os.path.dirname(_HERE)


def _torch_version() -> dict[str, str]:
    """What `torch.version` holds. Importing torch is left to the package."""
    torch = sys.modules.get("torch")
    if torch and hasattr(torch, "__version__"):
        return {**vars(torch.version), "__version__": str(torch.__version__)}
    specs = (it.find_spec("torch", None) for it in sys.meta_path if hasattr(it, "find_spec"))
    origin = getattr(next(filter(None, specs), None), "origin", None)
    if not origin or not os.path.isfile(
        path := os.path.join(os.path.dirname(origin), "version.py")
    ):
        return {}
    with open(path, encoding="utf-8") as file:
        lines = [line.partition("=") for line in file]
    values = {name.partition(":")[0].strip(): value.strip() for name, _, value in lines}
    return {name: value[1:-1] for name, value in values.items() if value.startswith(("'", '"'))}


def _choose() -> str:
    version = _torch_version()
    release, _, label = version.get("__version__", "").partition("+")
    # Within a major release, the libraries of CUDA and ROCm serve for each other.
    brought = {f"{it} {str(version.get(it)).partition('.')[0]}" for it in ("cuda", "hip")}
    brought |= {"", "xpu" if version.get("xpu") else label}
    is_checking = os.environ.get("TORCHWHEEL_SKIP_CHECKS", "") in {"", "0"}
    alike = [build for build in BUILDS if build.partition("+")[0] == release]
    if alike and (BUILDS[alike[0]][1] in brought or not is_checking):
        return alike[0]
    found = f"torch {version['__version__']} is installed" if release else "torch is not installed"
    # Any variant meets a requirement on its release, so pip would keep the wrong one.
    wanted = f"--force-reinstall {BUILDS[alike[0]][2]}" if alike else [*BUILDS.values()][-1][2]
    raise ImportError(
        f"{found}, and {NAME} has builds only for torch {', '.join(BUILDS)}. "
        f"Install one of those, for example with:\n    pip install {wanted}"
    )


TORCH = _choose()


def _stored(place: str, error: type[Exception]) -> str:
    for folder in BUILDS[TORCH][0]:
        if os.path.exists(path := os.path.join(_HERE, folder, place)):
            return path
    raise error(f"{NAME} has no {place} for torch {TORCH}")


def _behind(path: object, error: type[Exception]) -> str | None:
    """The library that a path stands in for, if it is one of this wheel's stand-ins."""
    given = os.fsdecode(path) if isinstance(path, (str, bytes, os.PathLike)) else ""
    name = os.path.basename(given)
    for stand_in, place in STAND_INS.items() if name != given else ():
        if name == os.path.basename(stand_in):
            own = os.path.join(_SITE, stand_in)
            if os.path.realpath(given) == os.path.realpath(own):
                return _stored(place, error)
    return None


def _redirect() -> None:
    """Python opens a library in two ways. Any other file passes through both as it did."""
    open_library, create_module = ctypes.CDLL.__init__, ExtensionFileLoader.create_module

    def open_chosen(self: ctypes.CDLL, name: str, *more: int, **options: int) -> None:
        open_library(self, _behind(name, OSError) or name, *more, **options)  # type: ignore[arg-type]

    def create_chosen(self: ExtensionFileLoader, spec: ModuleSpec) -> object:
        if not (library := _behind(spec.origin, ModuleNotFoundError)):
            return create_module(self, spec)
        stand_in, spec.origin = spec.origin, library
        try:
            module = create_module(self, spec)
        finally:
            spec.origin = stand_in
        module.__file__ = stand_in  # the package's other files lie beside that
        return module

    ctypes.CDLL.__init__ = open_chosen  # type: ignore[assignment, method-assign]
    ExtensionFileLoader.create_module = create_chosen  # type: ignore[assignment, method-assign]


_redirect()


def run(place: str, namespace: dict[str, object]) -> None:
    """Run a Python file of this build, in the module of its stand-in."""
    name = str(namespace["__name__"])
    code = SourceFileLoader(name, _stored(place, ModuleNotFoundError)).get_code(name)
    exec(code, namespace)  # type: ignore[arg-type]  # noqa: S102


def become(place: str, namespace: dict[str, object]) -> None:
    """Put a compiled top-level module in the place of the package that stands in for it."""
    from importlib.util import module_from_spec, spec_from_file_location

    name = str(namespace["__name__"])
    spec = spec_from_file_location(name, os.path.join(_SITE, place))
    module = sys.modules[name] = module_from_spec(spec)  # type: ignore[arg-type]
    spec.loader.exec_module(module)  # type: ignore[union-attr]
    namespace.update(vars(module))  # for a caller that has made the module itself
