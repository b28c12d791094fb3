"""Which torch a wheel has to require, going by what its compiled code takes from torch."""

import itertools
import mmap
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from packaging.requirements import Requirement

from torchwheel.audit.linking import symbols
from torchwheel.audit.torches.table import shipped
from torchwheel.build.declared import is_own_torch
from torchwheel.build.stages.repair.linkage import Linkage
from torchwheel.plan import Cell, is_torch
from torchwheel.system import Log
from torchwheel.variants import Provider
from torchwheel.wheel.built import Wheel
from torchwheel.wheel.elf import read_elf

# Inline code knows the layout of torch's objects. `headeronly` and pybind11 are free of that.
_HEADER = rb"/torch/include/(ATen|c10|torch(?!/headeronly))/"
# In a symbol, in debug information, or in a string for dlopen or dlsym.
_TRACE = re.compile(
    rb"N[KVRO]*(2at|3c10|4c10d|5torch(?!10headeronly)|6caffe2)\d\d?[A-Za-z_]{3}"
    rb"|aoti_torch_|THPVariable|lib(c10|torch)(_(cpu|cuda|python))?\.so|" + _HEADER
)
_IMPORTS_TORCH = re.compile(rb"(?m)^(\xef\xbb\xbf)?(from|import|import .*,) +torch\b")


def required_torch(
    declared: Wheel, binaries: Sequence[Linkage], cell: Cell, work: Path, log: Log
) -> str | None:
    """None if the wheel is to keep what it declares. `work` is the cell's work folder."""
    needed = {name for binary in binaries for name in binary.needed}
    is_linked = any(map(Provider.TORCH.provides, needed))
    # The stable ABI does not bridge a GPU runtime's majors, and a later torch may move on.
    if runtime := ", ".join(sorted(filter(Provider.GPU_RUNTIME.provides, needed))):
        if cell.target.stable_abi or not is_linked:
            anyway = (
                "in spite of the stable ABI" if cell.target.stable_abi else "without linking it"
            )
            remedy = (
                "" if cell.accelerator.is_apart else "; link statically to allow other releases"
            )
            log.note(
                f"the wheel requires {cell.exact_torch} {anyway}, because it needs "
                f"{runtime}, which another torch may not provide{remedy}"
            )
        return cell.exact_torch
    if is_linked or cell.target.stable_abi:
        return cell.torch_requirement
    if use := _unlinked_use(binaries, work / "build"):
        log.note(f"the wheel requires {cell.exact_torch} without linking it, because {use}")
        return cell.exact_torch
    if not own_torch(declared, cell):
        openmp = (f"it needs torch's {it}" for it in sorted(needed) if Provider.OPENMP.provides(it))
        cython = (it.read_bytes() for it in (work / "tree").rglob("*.pyx") if it.is_file())
        by_key = "of `import-torch-first`" if cell.target.import_torch_first else None
        if reason := next(openmp, by_key) or _import_of_torch(declared, cython):
            log.note(f"the wheel requires torch without linking it, because {reason}")
            return "torch"
    return None if admits_the_cell(declared, cell) else cell.exact_torch


def required_by_python(declared: Wheel, cell: Cell, log: Log) -> str | None:
    """For a parent whose extension puts no limit on torch."""
    if reason := _import_of_torch(declared):
        log.note(f"the parent package requires torch, because {reason}")
        return "torch"
    return None if admits_the_cell(declared, cell) else cell.exact_torch


def own_torch(declared: Wheel, cell: Cell) -> str:
    """What it asks of torch in this cell, or nothing."""
    own = [Requirement(it) for it in declared.requires if is_own_torch(it) and cell.applies(it)]
    return "torch" + ",".join(str(it.specifier) for it in own if it.specifier) if own else ""


def admits_the_cell(declared: Wheel, cell: Cell) -> bool:
    """If not, the wheel could not be checked with its own requirement, and so gets the cell's."""
    own = own_torch(declared, cell) or "torch"
    return Requirement(own).specifier.contains(str(cell.torch), prereleases=True)


def _import_of_torch(declared: Wheel, compiled: Iterable[bytes] = ()) -> str | None:
    """A project that has torch in an extra has left the choice to its users."""
    if any(map(is_torch, declared.requires)):
        return None
    sources = itertools.chain(declared.sources.values(), compiled)
    return "its Python imports it" if any(map(_IMPORTS_TORCH.search, sources)) else None


def _unlinked_use(binaries: Sequence[Linkage], build: Path) -> str | None:
    for binary in binaries:
        with binary.path.open("rb") as file:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                has_trace = _TRACE.search(data) is not None
            imports = read_elf(file, with_gpu_code=False).imports
        shims = filter(symbols.SHIM.match, imports)
        if has_trace or any(shipped().builds_with(name) for name in shims):
            return f"{binary.path.name} refers to torch's code"
    if any(re.search(_HEADER, it.read_bytes()) for it in build.rglob(".ninja_deps")):
        return "it was compiled with torch's headers"
    return None
