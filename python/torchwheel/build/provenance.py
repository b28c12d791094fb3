"""The record inside a wheel of what it was built for. It holds no path or credential."""

from torchwheel import __version__
from torchwheel.build.job import Job
from torchwheel.indexes.settings import DEFAULT_TORCH_INDEX
from torchwheel.toolchain import Toolchain

FORMAT = 1
IN_DIST_INFO = "torchwheel.json"
IN_PACKAGE = "_torchwheel.json"  # beside each _loader.py


def describe_build(
    job: Job, toolchain: Toolchain, name: str, version: str, torch_requirement: str
) -> dict[str, object]:
    cell, target = job.cell, job.cell.target
    return {
        "format": FORMAT,
        "distribution": name,
        "version": version,
        "target": target.name,
        "torch": str(cell.torch.release),
        "requires": torch_requirement,
        "stable_abi": str(target.stable_abi) if target.stable_abi else None,
        "archs": [str(arch) for arch in target.archs],
        # For the wheel's users, so never the builder's mirror.
        "torch_index": DEFAULT_TORCH_INDEX.format(variant=target.name),
        "revision": job.revision.commit,
        "dirty": job.revision.dirty,
        "toolchain": str(toolchain),
        "torchwheel": __version__,
    }
