"""From the configuration to what is to be built and checked. It starts no process."""

from torchwheel.plan.cells import Cell
from torchwheel.plan.checks import Check, CheckFailedError, CheckId, Operators, Outcome
from torchwheel.plan.config.model import Config, Target
from torchwheel.plan.graph import (
    Artifact,
    Compilation,
    WheelRole,
    artifacts_of,
    checks_of,
    required_of,
)
from torchwheel.plan.loading import Plan, load_plan, read_cells, require_projects
from torchwheel.plan.project import Project, is_torch, package_named, with_torch, without_torch
