"""What a bump has to do with the variant of PyPI's torch, which changes now and then."""

from dataclasses import replace

from packaging.version import Version

from torchwheel.pins.bump.availability import Indexes
from torchwheel.pins.bump.config_edits import add_variant
from torchwheel.pins.bump.edits import Edit
from torchwheel.pins.bump.move import Move
from torchwheel.pins.reading.inventory import Inventory
from torchwheel.plan import Target
from torchwheel.variants import REFERENCE
from torchwheel.variants.releases import variant_on_pypi


def with_its_variant(
    inventory: Inventory, move: Move, indexes: Indexes
) -> tuple[Inventory, list[Edit]]:
    """The project with the `variants` entries that the release needs, and the edits for them."""
    targets, edits = [], []
    for target in inventory.config.targets:
        is_assumed = target.follows_pypi and str(move.new) not in target.variants
        is_asked = is_assumed and target.name in move.after and not move.is_drop_for(target)
        torch = indexes.on_pypi(target, move.new) if is_asked else None
        if torch and torch != target.build_of(move.new, REFERENCE):
            edits.append(add_variant(inventory, target.name, torch))
            variants = {**target.variants, str(move.new): torch.variant}
            targets.append(replace(target, variants=variants))
        else:
            targets.append(target)
    return replace(inventory, config=replace(inventory.config, targets=tuple(targets))), edits


def hint(inventory: Inventory, target: Target, new: Version) -> str:
    """For a target whose variant was PyPI's, and is not so in the new release."""
    then, now = (variant_on_pypi(it, REFERENCE) for it in (max(target.torch), new))
    if target.follows_pypi or not then == target.variant != now:
        return ""
    table = f"[{inventory.config.prefix}targets.pypi]"
    return f" (PyPI's torch {new} is {now}; a target {table} follows PyPI from release to release)"
