"""Load this package's compiled PyTorch libraries, or say why that cannot be done.

Copied in by ``torchwheel init --helpers``; it needs Python 3.9 and no torchwheel.
"""

from __future__ import annotations

import functools
import importlib.machinery
import importlib.util
import json
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

__all__ = ["LoadError", "build_info", "gfx_runs", "import_extension", "load_library", "select_arch"]

# Not resolve(): this file may be a symlink, and the libraries lie beside the link.
_HERE = Path(__file__).absolute().parent
_PACKAGE = __name__.rpartition(".")[0]
_SKIP_CHECKS = "TORCHWHEEL_SKIP_CHECKS"
_ARCH = r"(?:sm_?)?(\d+)\.?(\d)([af]?)(\+PTX)?"
_GFX = r"gfx[\da-f]{3,4}|gfx[\d-]+generic"
# Jetson GPUs share no machine code with the rest of their major version.
_JETSON = frozenset({(5, 3), (6, 2), (7, 2), (8, 7), (10, 1)})
_JETSON_FROM_CUDA_13_2 = _JETSON - {(7, 2), (8, 7)}
# The processors that each of LLVM's generic targets runs on.
GFX_GENERICS = {
    "gfx9-generic": "gfx900 gfx902 gfx904 gfx906 gfx909 gfx90c",
    "gfx9-4-generic": "gfx942 gfx950",
    "gfx10-1-generic": "gfx1010 gfx1011 gfx1012 gfx1013",
    "gfx10-3-generic": "gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036",
    "gfx11-generic": "gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153",
    "gfx11-7-generic": "gfx1170 gfx1171 gfx1172",
    "gfx12-generic": "gfx1200 gfx1201",
    "gfx12-5-generic": "gfx1250 gfx1251",
}

_loaded: dict[str, Path] = {}


class LoadError(ImportError):
    """A compiled library cannot be used. The message names the cause and the remedy."""


def load_library(name: str) -> Path:
    """Register the operators of this package's library `name`, once, and return its path."""
    # Choosing again could pick another GPU's copy, and registering an operator twice aborts.
    if name not in _loaded:
        torch = _checked_torch()
        path = _locate(torch, name, [f"{name}.so", f"lib{name}.so", f"{name}.*.so"])
        try:
            torch.ops.load_library(str(path))
        except OSError as error:
            raise _load_failure(torch, path, error) from error
        _loaded[name] = path
    return _loaded[name]


def import_extension(name: str) -> ModuleType:
    """Import this package's extension module `name`, as ``package.name`` wherever it lies."""
    qualified = f"{_PACKAGE}.{name}" if _PACKAGE else name
    if qualified not in sys.modules:
        torch = _checked_torch()
        path = _locate(torch, name, [])
        loader = importlib.machinery.ExtensionFileLoader(qualified, str(path))
        spec = importlib.machinery.ModuleSpec(qualified, loader, origin=str(path))
        spec.has_location = True
        try:
            module = sys.modules[qualified] = importlib.util.module_from_spec(spec)
            loader.exec_module(module)
        except Exception as error:
            sys.modules.pop(qualified, None)
            raise _load_failure(torch, path, error) from error
        if _PACKAGE:
            setattr(sys.modules[_PACKAGE], name, module)
    return sys.modules[qualified]


def select_arch(
    capability: tuple[int, int], archs: Iterable[str], *, cuda: tuple[int, int] = (0, 0)
) -> str | None:
    """Return the one of `archs` that best suits a GPU of `capability`, or None if none runs.

    An arch is spelled ``sm90a`` or ``9.0a``, with ``+PTX`` if it can be compiled for later GPUs.
    `cuda` is the CUDA version in use; the default applies the strictest rules.
    """
    gpu = (capability[0], capability[1])
    jetson = _JETSON_FROM_CUDA_13_2 if cuda >= (13, 2) else _JETSON
    ranked = []
    for arch in archs:
        if not (match := re.fullmatch(_ARCH, arch)):
            continue
        built, kind = (int(match[1]), int(match[2])), match[3]
        family = built[0] == gpu[0] and built < gpu and jetson.isdisjoint({built, gpu})
        renamed = (built, gpu) == ((10, 1), (11, 0))  # one GPU, renumbered by CUDA 13
        native = built == gpu or renamed or (family and kind != "a")
        if native or (match[4] and not kind and built < gpu):
            # Machine code before PTX, then the nearest GPU, then the most specialised code.
            ranked.append((native, built, ["", "f", "a"].index(kind), arch))
    return max(ranked)[-1] if ranked else None


def gfx_runs(code: str, gpu: str) -> bool:
    """Return whether code for an AMD arch, such as ``gfx90a:xnack-``, runs on `gpu`.

    `gpu` is spelled as torch's ``gcnArchName``. A mode that it leaves out is the usual one.
    """
    (built, *bound), (processor, *modes) = code.split(":"), gpu.split(":")
    actual = {mode[:-1]: mode for mode in ["xnack-", "sramecc+", *modes]}
    fits = built in {processor, "amdgcnspirv"} or processor in GFX_GENERICS.get(built, "").split()
    return fits and all(actual.get(mode[:-1]) == mode for mode in bound)


def build_info() -> dict[str, Any] | None:
    """Return what the wheel was built for, or None if there is no readable record of that."""
    try:
        record = json.loads((_HERE / "_torchwheel.json").read_bytes())
    except (OSError, ValueError):
        return None
    if not isinstance(record, dict):
        return None
    try:  # a bundle has chosen one of its builds
        bundle = record["bundle"]
        return {**record, **bundle["builds"][sys.modules[bundle["package"]].TORCH]["record"]}
    except (KeyError, TypeError):
        return record


@functools.cache
def _record() -> dict[str, Any]:
    """The record, if this loader knows its format. What it cannot read forbids nothing."""
    record = build_info() or {}
    return record if record.get("format") == 1 else {}


def _field(key: str) -> str:
    return value if isinstance(value := _record().get(key), str) else ""


def _checked_torch() -> ModuleType:
    """Import torch, refusing an installation that might link and then compute nonsense."""
    checking = os.environ.get(_SKIP_CHECKS, "") in {"", "0"}
    escape = f"\nTo try anyway, set {_SKIP_CHECKS}=1."
    if checking and len(owners := _owners()) > 1:
        raise LoadError(
            f"{' and '.join(owners)} are installed over each other: they share the files of "
            f"{_PACKAGE}, so removing only one breaks what is left. Uninstall them all:\n"
            f"    pip uninstall {' '.join(owners)}\nthen install the one you want.{escape}"
        )
    try:
        torch = importlib.import_module("torch")
    except (ImportError, OSError) as error:
        absent = isinstance(error, ModuleNotFoundError) and error.name == "torch"
        state = "is not installed" if absent else f"fails to import ({error})"
        message = f"{_PACKAGE} needs torch, which {state}; install with:\n    {_install_command()}"
        raise LoadError(message) from error
    if checking and (mismatch := _mismatch(torch)):
        raise LoadError(mismatch + escape)
    return torch


def _owners() -> list[str]:
    """Name the distributions that installed this package's files."""
    parts = _PACKAGE.split(".")
    site = _HERE.parents[len(parts) - 1]
    plain = re.sub(
        r"_(cpu|cu\d+|rocm[\d_]+|xpu)$", "", re.sub(r"[-_.]+", "_", _field("distribution").lower())
    )
    stems = tuple(stem for stem in (plain, parts[0].lower()) if stem)
    files = tuple("/".join([*parts, file]).encode() for file in ("__init__.py,", "_loader.py,"))
    try:
        # Variants have like names, so a healthy import costs one listing and opens no RECORD.
        alike = [name for name in os.listdir(site) if name.lower().startswith(stems)]  # noqa: PTH208
        records = [site / name / "RECORD" for name in alike if name.endswith(".dist-info")]
        owners = {
            path.parent.name.partition("-")[0].replace("_", "-")
            for path in records
            if len(records) > 1 and path.is_file()
            if any(line.startswith(files) for line in path.read_bytes().splitlines())
        }
    except OSError:
        return []
    return sorted(owners)


def _version(text: str) -> tuple[tuple[int, ...], str]:
    """Split ``2.13.0a0+git1`` into ``((2, 13, 0), "a0")``. The release is empty if unreadable."""
    match = re.match(r"(\d+)\.(\d+)(?:\.(\d+))?([^+]*)", text)
    return (tuple(int(n or 0) for n in match.groups()[:3]), match[4]) if match else ((), "")


def _mismatch(torch: ModuleType) -> str | None:
    """Explain how the installed torch differs from what the wheel needs, if it does."""
    found = _version(torch.__version__)
    pin = re.fullmatch(r"torch\s*(==|>=)\s*(\d+\.\d[\w.+]*)", _field("requires"))
    exact = pin[2] if pin and pin[1] == "==" else ""
    floor = _field("stable_abi") or (pin[2] if pin else "")
    if exact and found != _version(exact):
        reason = "It works with that release alone, even where it links with another."
    elif found[0] and found[0] < _version(floor)[0]:
        reason = f"It needs torch {floor} or later."
    elif not (reason := _other_accelerator(torch, is_exact=bool(exact))):
        return None
    return (
        f"{_field('distribution') or _PACKAGE} was built for torch {_field('torch')} "
        f"({_field('target')}), found {torch.__version__}; install with:\n"
        f"    {_install_command()}\n{reason}"
    )


def _other_accelerator(torch: ModuleType, *, is_exact: bool) -> str:
    """Explain how torch is not for the wheel's kind of GPU, or return nothing."""
    if not (target := re.fullmatch(r"cu(\d\d)\d+|rocm(\d+)[.\d]+|xpu", _field("target"))):
        return ""
    brand = "CUDA" if target[1] else "ROCm" if target[2] else "XPU"
    # The first torches for XPU say so only in their label.
    label = torch.__version__.partition("+")[2]
    variable = {"CUDA": "cuda", "ROCm": "hip", "XPU": "xpu"}[brand]
    if not (brings := getattr(torch.version, variable, brand.lower() in label and label)):
        kind = "an XPU" if brand == "XPU" else f"a {brand}"
        return f"It needs {kind} build of torch; without one, use a cpu build of this package."
    if target[2]:  # HIP's version is not ROCm's, which only newer torches note
        labelled = re.search(r"rocm(\d+\.\d+)", label)
        brings = getattr(torch.version, "rocm", None) or (labelled[1] if labelled else brings)
    if (major := target[1] or target[2]) and is_exact and str(brings).partition(".")[0] != major:
        return f"It needs the {brand} {major} libraries, and this torch has {brings}."
    return ""


def _install_command() -> str:
    release, target, index = _field("torch"), _field("target"), _field("torch_index")
    if not release:
        return "pip install torch"
    # Any variant satisfies a bare ==, so pip would keep the wrong one if not told otherwise.
    if target and target in index:
        return f"pip install torch=={release.partition('+')[0]}+{target} --index-url {index}"
    return f"pip install --force-reinstall torch=={release}" + (index and f" --index-url {index}")


def _load_failure(torch: ModuleType, path: Path, error: Exception) -> LoadError:
    if mismatch := _mismatch(torch):
        advice = mismatch
    elif _field("requires") or _field("distribution"):
        fit = "The installed torch meets this wheel's requirement"
        if not _field("requires"):
            fit = "This wheel does not require a particular torch"
        advice = (
            f"{fit}. If a library is missing, install it; otherwise reinstall "
            f"{_field('distribution') or _PACKAGE} or tell its maintainers."
        )
    else:
        advice = (
            f"{_PACKAGE} has no usable build record. If it was compiled against another torch "
            f"than the installed {torch.__version__}, rebuild it with --no-build-isolation."
        )
    # torch hides the dynamic loader's message behind "Could not load this library".
    message = f"Could not load {path}:\n    {error.__cause__ or error}\n{advice}"
    return LoadError(message, name=_PACKAGE, path=str(path))


def _locate(torch: ModuleType, name: str, patterns: list[str]) -> Path:
    """Find the copy of `name` for this machine: by Python's own suffixes, then by `patterns`."""
    patterns = [name + suffix for suffix in importlib.machinery.EXTENSION_SUFFIXES] + patterns
    # An editable install keeps the sources in one folder and the libraries in another.
    search = getattr(sys.modules.get(_PACKAGE), "__path__", [])
    roots = list(dict.fromkeys([_HERE, *map(Path, search)]))
    copies: dict[str, Path] = {}  # by arch folder; "" is the flat library
    for root in roots:
        arch_folders = [path.name for path in root.glob("sm*") if re.fullmatch(_ARCH, path.name)]
        arch_folders += [path.name for path in root.glob("gfx*") if re.fullmatch(_GFX, path.name)]
        for folder in ["", *arch_folders]:
            matches = (path for glob in patterns for path in sorted((root / folder).glob(glob)))
            if first := next(matches, None):
                copies.setdefault(folder, first)
    if not copies:
        others = sorted({path.name for root in roots for path in root.rglob("*.so")})
        raise LoadError(
            f"{_PACKAGE} has no library {name} for this Python in {', '.join(map(str, roots))} "
            f"(it has: {', '.join(others) or 'none'}). Install a build for this Python; if that "
            f"folder is a source checkout, it may be hiding one, so run from elsewhere."
        )
    return copies[_choose_folder(torch, list(copies)) if any(copies) else ""]


def _choose_folder(torch: ModuleType, folders: list[str]) -> str:
    folders = sorted(folders, key=lambda folder: (int(re.sub(r"\D", "", folder) or 0), folder))
    if getattr(torch.version, "hip", None) and any(name.startswith("gfx") for name in folders):
        return _choose_gfx_folder(torch, [name for name in folders if not name.startswith("sm")])
    folders = [name for name in folders if not name.startswith("gfx")] or folders
    if not (torch.version.cuda and torch.cuda.is_available()):
        # Any copy has the schemas and the CPU kernels: take the flat one, else the oldest GPU's.
        return folders[0]
    try:
        gpu = torch.cuda.get_device_capability()
    except RuntimeError as error:
        raise LoadError(f"{_PACKAGE} could not ask which GPU to load for: {error}") from error
    major, minor, _ = _version(torch.version.cuda)[0]
    if best := select_arch(gpu, folders, cuda=(major, minor)):
        return best
    if "" in folders:
        return ""
    # A folder's name does not tell whether it holds PTX; the record does.
    archs = _record().get("archs")
    recorded = {f"sm{arch}".replace(".", "") for arch in archs} if isinstance(archs, list) else ()
    if best := select_arch(gpu, {f"{name}+PTX" for name in folders}.intersection(recorded)):
        return best.removesuffix("+PTX")
    raise LoadError(
        f"{_PACKAGE} has no kernels for {torch.cuda.get_device_name()} (compute capability "
        f"{gpu[0]}.{gpu[1]}); it has {', '.join(folders)}. Install or build a wheel whose "
        f"archs include {gpu[0]}.{gpu[1]}, or choose another GPU with CUDA_VISIBLE_DEVICES."
    )


def _choose_gfx_folder(torch: ModuleType, folders: list[str]) -> str:
    if not torch.cuda.is_available():
        return folders[0]
    try:
        gpu = torch.cuda.get_device_properties(torch.cuda.current_device()).gcnArchName
    except RuntimeError as error:
        raise LoadError(f"{_PACKAGE} could not ask which GPU to load for: {error}") from error
    # The GPU's own code before a generic target's, and the flat library last.
    fitting = sorted((name for name in folders if gfx_runs(name, gpu)), key=len)
    if fitting or "" in folders:
        return fitting[0] if fitting else ""
    processor = gpu.partition(":")[0]
    raise LoadError(
        f"{_PACKAGE} has no kernels for {torch.cuda.get_device_name()} ({processor}); it has "
        f"{', '.join(folders)}. Install or build a wheel whose archs include {processor}, or "
        f"choose another GPU with HIP_VISIBLE_DEVICES."
    )
