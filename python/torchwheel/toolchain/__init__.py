"""The compilers that a cell is built with."""

from torchwheel.install.venv import Venv
from torchwheel.job import Job
from torchwheel.toolchain import cuda, host
from torchwheel.toolchain.model import Toolchain

__all__ = ["Toolchain", "provide"]


def provide(job: Job, build_env: Venv) -> Toolchain:
    """Find or install the cell's compilers."""
    toolkit = None
    if job.cell.torch.variant.cuda:
        toolkit = host.chosen_toolkit(job) or cuda.install_toolkit(job, build_env)
    return Toolchain(host.compiler(job), toolkit)
