"""Find the environment variables by which a project's own build turns CUDA on and off.

Left alone, such a build looks at the machine, and a builder has nvcc or a GPU only by chance.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from torchwheel.variants.names import Variant

_READS = {
    "setup.py": r"""(?:getenv\(|environ\.get\(|environ\[)\s*["']([A-Z][A-Z0-9_]*)["']""",
    "CMakeLists.txt": r"ENV\{([A-Z][A-Z0-9_]*)\}",
}
_OFF = re.compile(r"(\w+_)?((NO|DISABLE|SKIP|WITHOUT)_CUDA|ONLY_CPU|CPU_ONLY|FORCE_CPU)")
_ON = re.compile(r"(\w+_)?(BUILD|ENABLE|FORCE|USE|WITH)_CUDA")
_ARCHS = re.compile(r"(?!TORCH_CUDA_ARCH_LIST$)\w*(CUDA|GPU)_ARCH\w*")


@dataclass(frozen=True)
class Switches:
    """The variables that a project's build scripts read, by what their names suggest."""

    names: tuple[str, ...]

    def to_set(self, variant: Variant) -> list[str]:
        """Those that should be 1 to build this variant."""
        return list(filter((_ON if variant.accelerator.has_gpu else _OFF).fullmatch, self.names))

    @property
    def for_archs(self) -> list[str]:
        """Those that name GPUs. torchwheel does not set them, as it cannot know their spelling."""
        return list(filter(_ARCHS.fullmatch, self.names))


def find_switches(folder: Path) -> Switches:
    names = {
        name
        for script, pattern in _READS.items()
        if (folder / script).is_file()
        for name in re.findall(pattern, (folder / script).read_text("utf-8", errors="replace"))
    }
    return Switches(tuple(sorted(names)))
