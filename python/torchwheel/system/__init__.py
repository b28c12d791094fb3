"""The machine: processes, files, locks, git and secrets. It knows nothing of torch."""

from torchwheel.system.log import Log, Progress
from torchwheel.system.process import Command, Completed, Runner
from torchwheel.system.toml import read_text, read_toml, value_at
