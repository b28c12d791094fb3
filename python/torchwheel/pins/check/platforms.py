"""Whether each of a target's `platforms` has its torch, as far as can be told offline."""

from collections.abc import Iterator

from torchwheel.findings import Finding
from torchwheel.pins.reading.inventory import Inventory
from torchwheel.plan import Cell
from torchwheel.plan.config.reader import config_problem
from torchwheel.variants import supply


def without_torch(inventory: Inventory) -> Iterator[Finding]:
    config = inventory.config
    for cell in {it.group: it for it in inventory.built if it.target.platforms}.values():
        if reason := _why_absent(cell):
            message = f'{reason}; change `platforms` there, or add "{cell.group}" to `exclude`'
            key = f"{config.prefix}targets.{cell.target.name}"
            yield config_problem(config.file.name, key, message)


def _why_absent(cell: Cell) -> str | None:
    """An index of the user's own may have any build, as NVIDIA's for Jetson does."""
    index, release, platform = cell.target.torch_index, cell.torch.release, cell.platform
    if index == "pypi" and cell.accelerator.is_on_pypi and supply.is_cpu_on_pypi(release, platform):
        return f"`torch-index` is pypi, whose torch {release} for {platform.machine} is a CPU build"
    return supply.why_unpublished(cell.torch, platform) if index in {None, "pypi"} else None
