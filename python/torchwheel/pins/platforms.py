"""Whether each of a target's `platforms` has its torch, as far as can be told offline."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from torchwheel.findings import Finding
from torchwheel.pins.inventory import Inventory
from torchwheel.plan import Cell
from torchwheel.plan.config.reader import config_problem
from torchwheel.variants import Platform, TorchBuild, supply


def without_torch(inventory: Inventory) -> Iterator[Finding]:
    config = inventory.config
    for model in inventory.cells:
        target = model.target
        for machine, release in itertools.product(target.platforms, target.torch):
            torch = TorchBuild(release, target.variant)
            cell = replace(model, torch=torch, platform=Platform.named(machine))
            is_built = any(not replace(cell, python=it).is_excluded for it in target.python)
            if is_built and (reason := _why_absent(cell)):
                message = f'{reason}; change `platforms` there, or add "{cell.group}" to `exclude`'
                key = f"{config.prefix}targets.{target.name}"
                yield config_problem(config.file.name, key, message)


def _why_absent(cell: Cell) -> str | None:
    """An index of the user's own may have any build, as NVIDIA's for Jetson does."""
    index, release, platform = cell.target.torch_index, cell.torch.release, cell.platform
    if index == "pypi" and cell.accelerator.is_on_pypi and supply.is_cpu_on_pypi(release, platform):
        return f"`torch-index` is pypi, whose torch {release} for {platform.machine} is a CPU build"
    return supply.why_unpublished(cell.torch, platform) if index in {None, "pypi"} else None
