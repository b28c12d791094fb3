"""The circumstances that a build is read under."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from torchwheel.init import tables


@dataclass(frozen=True)
class Situation:
    """One target's circumstances. With `gpu` None, it stands for any: no switch is decided."""

    gpu: bool | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    options: Mapping[str, str] = field(default_factory=dict)  # CMake's, meson's or the script's

    @property
    def is_open(self) -> bool:
        return self.gpu is None

    def knows(self, variable: str) -> bool:
        """Whether `env` tells if an environment variable is set."""
        return not self.is_open and not tables.matches("switches", "given", variable)
