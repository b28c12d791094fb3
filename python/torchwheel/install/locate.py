"""Find what a cell's venvs are made of: its Python, its torch, and the torch of its floor."""

import os
import re
import sys
from dataclasses import replace
from pathlib import Path

from torchwheel.findings.diagnosis import MachineError
from torchwheel.indexes.client import IndexClient
from torchwheel.indexes.settings import OutageError, UnreachableError
from torchwheel.indexes.sources import Source, SourceKind, UnavailableError, find_listed
from torchwheel.install.uv import Uv
from torchwheel.plan import Cell
from torchwheel.system import storage
from torchwheel.variants import CPU, RUNNING_PYTHON, TorchBuild, Variant
from torchwheel.variants.supply import is_cpu_on_pypi
from torchwheel.wording import redact


def find_torch(cell: Cell, uv: Uv) -> Source:
    """Raises UnavailableError, or MachineError if an index is failing."""
    try:
        client = IndexClient(uv.settings, recall="offline")
        return find_listed(cell.torch, cell.platform, cell.python, client)
    except OutageError as outage:
        problem = f"torch {cell.torch} could not be looked up"
        fix = "run again later; to take torch from elsewhere, set TORCHWHEEL_TORCH_INDEX"
        raise MachineError(problem, cause=outage.problem, fix=fix) from None
    except UnreachableError as detour:
        return _from_default_index(cell, uv, detour.problem)


def find_floor(cell: Cell, floor: TorchBuild, own: Source, uv: Uv) -> Source:
    """A stable-ABI wheel links no GPU library, so PyPI's build of its family will do as well.

    A cpu wheel would load on that too, but it is not worth gigabytes to someone who builds one.
    """
    if own.kind is SourceKind.WHEELHOUSE:  # whoever brings their own torch wants no index asked
        uv = replace(uv, settings=replace(uv.settings, torch_index=None))
    try:
        return find_torch(replace(cell, torch=floor), uv)
    except UnavailableError:
        other = _default_build(floor, cell, uv) if cell.accelerator.is_on_pypi else None
        if other and other.torch.variant.accelerator.family == cell.accelerator.family:
            return other
        raise


def _default_build(torch: TorchBuild, cell: Cell, uv: Uv) -> Source | None:
    """The default index's build of that release, in whatever variant it is."""
    source = Source(SourceKind.DEFAULT_INDEX, torch, str(torch.release))
    if (versions := uv.resolve([source.requirement], cell.python, cell.platform)) is None:
        return None
    # Where the requirements do not tell, the check after installing does.
    likely = CPU if is_cpu_on_pypi(torch.release, cell.platform) else torch.variant
    variant = Variant.of_requirements(versions) or likely
    return replace(source, torch=replace(torch, variant=variant))


def _from_default_index(cell: Cell, uv: Uv, detour: str) -> Source:
    # A published release keeps its variant, so one that is the wrong variant is asked about once.
    torch, question = cell.torch, (redact(uv.settings.mirror or ""), cell.torch, cell.platform)
    memo = storage.cache_folder() / "sources" / storage.digest(question)
    if not memo.exists() and (source := _default_build(torch, cell, uv)):
        if source.torch == torch:
            return replace(source, detour=detour)
        storage.write_atomically(memo, str(source.torch.variant))
    found = f" has no torch {torch.release} for Python {cell.python}"
    if variant := storage.read_stamp(memo):
        found = f"'s torch {torch.release} is the {variant} variant"
    where = f"for {cell.platform.machine}, " if cell.target.platforms else ""
    cause = f"{detour}, and {where}the default index{found}"
    raise UnavailableError(torch, cause, certain=not uv.settings.torch_index, instead=variant)


def find_python(version: str) -> str:
    """An interpreter's path, or else the bare version, for uv to find or download."""
    if version == RUNNING_PYTHON:
        return os.path.realpath(sys.executable)
    return str(_in_pyenv(version) or version)


def lacks_headers(python: Path, version: str) -> bool:
    """Distributions put Python.h in a package of its own."""
    return not (python.resolve().parents[1] / f"include/python{version}/Python.h").exists()


def _in_pyenv(version: str) -> Path | None:
    """Uv sees only pyenv's shims, and those fail for every version but the selected one."""
    root = storage.with_home(os.environ.get("PYENV_ROOT") or "~/.pyenv")
    number, free_threaded, _ = version.partition("t")
    name = re.compile(rf"{re.escape(number)}\.(\d+){free_threaded}")
    by_patch = {
        int(m[1]): path for path in root.glob("versions/*") if (m := name.fullmatch(path.name))
    }
    return by_patch[max(by_patch)] / "bin" / "python" if by_patch else None
