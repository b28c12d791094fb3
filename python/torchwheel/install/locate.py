"""Choose the source of a cell's torch, and of the oldest torch that its wheel admits."""

from dataclasses import replace

from torchwheel.indexes.client import IndexClient
from torchwheel.indexes.settings import UnreachableError
from torchwheel.indexes.sources import Source, SourceKind, UnavailableError, find_listed
from torchwheel.install.uv import Uv
from torchwheel.plan import Cell
from torchwheel.system import storage
from torchwheel.variants import TorchBuild, Variant, host
from torchwheel.wording import redact


def find_torch(cell: Cell, uv: Uv) -> Source:
    """Raises UnavailableError."""
    try:
        client = IndexClient(uv.settings, recall="offline")
        return find_listed(cell.torch, cell.platform, cell.python, client)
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
        if cell.accelerator.is_on_pypi and (other := _default_build(floor, cell.python, uv)):
            return other
        raise


def _default_build(torch: TorchBuild, python: str, uv: Uv) -> Source | None:
    """The default index's build of that release, in whatever variant it is."""
    source = Source(SourceKind.DEFAULT_INDEX, torch, str(torch.release))
    # A published release keeps its variant, so the index is asked once.
    question = storage.digest(redact(uv.settings.mirror or ""), torch, python, host())
    memo = storage.cache_folder() / "sources" / question
    if not (variant := storage.read_stamp(memo)):
        if (versions := uv.resolve([source.requirement], python)) is None:
            return None
        # Where the requirements do not tell, the check after installing does.
        variant = str(Variant.of_requirements(versions) or torch.variant)
        storage.write_atomically(memo, variant)
    return replace(source, torch=replace(torch, variant=Variant(variant)))


def _from_default_index(cell: Cell, uv: Uv, detour: str) -> Source:
    torch, source = cell.torch, _default_build(cell.torch, cell.python, uv)
    if source and source.torch == torch:
        return replace(source, detour=detour)
    found = f" has no torch {torch.release} for Python {cell.python}"
    if source:
        found = f"'s torch {torch.release} is the {source.torch.variant} variant"
    cause = f"{detour}, and the default index{found}"
    raise UnavailableError(torch, cause, certain=not uv.settings.torch_index)
