"""A setting without which a project compiles no extension."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

OFF = {"", "0", "false", "off", "no", "n", "none", "disabled"}
FOR_A_GPU = re.compile(r"(?i)cuda|gpu|nvcc|rocm|(?<![a-z])(hip|xpu|mps|metal)(?![a-z])")
_TELLING = re.compile(r"(?i)build|native|ext|compil|c(pp|xx)|cython|ops|kernel|speed|accel")


@dataclass(frozen=True)
class Switch:
    """`file` reads `name`, which must be `wanted`. `key` is where the configuration sets it."""

    file: str
    name: str
    wanted: str
    default: str = ""
    key: str = "env"

    @property
    def title(self) -> str:
        """As the project calls it."""
        return self.wanted if self.wanted.startswith("-D") else self.name.rpartition(".")[2]

    @property
    def is_telling(self) -> bool:
        """Whether its name, too, says that it is the one."""
        return bool(_TELLING.search(self.title))

    @property
    def is_for_a_gpu(self) -> bool:
        return bool(FOR_A_GPU.search(self.title))

    @property
    def line(self) -> str:
        return f"{self.key} = {{ {self.name} = {json.dumps(self.wanted)} }}"

    def is_off(self, env: Mapping[str, str], config_settings: Mapping[str, object]) -> bool:
        now = str((env if self.key == "env" else config_settings).get(self.name, self.default))
        if self.wanted.startswith("-D"):
            return self.wanted not in now
        return (now.lower() in OFF) != (self.wanted in OFF)
