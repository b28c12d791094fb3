"""The configuration: `model` declares the keys, `values` checks each, `reader` finds the file."""

from torchwheel.plan.config.model import Config, Target
from torchwheel.plan.config.reader import read_config

__all__ = ["Config", "Target", "read_config"]
