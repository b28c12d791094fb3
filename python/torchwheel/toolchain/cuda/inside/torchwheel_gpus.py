"""Answers a build script's questions to `torch.cuda` as a machine with the target's GPUs would.

It is copied into the build venv, so it uses only the standard library, from Python 3.9 on. Every
Python of the build imports it, so it imports next to nothing.
"""

# pathlib takes longer to import than Python takes to start.
# ruff: noqa: PTH123

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType, ModuleType
    from typing import Any

# No arch decides these. Scripts mostly print them.
NOMINAL = {
    "total_memory": 16 << 30,
    "multi_processor_count": 40,
    "max_threads_per_multi_processor": 1024,
    "max_threads_per_block": 1024,
    "regs_per_multiprocessor": 65536,
    "shared_memory_per_block": 48 << 10,
    "shared_memory_per_block_optin": 64 << 10,
    "shared_memory_per_multiprocessor": 64 << 10,
    "L2_cache_size": 4 << 20,
    "warp_size": 32,
    "is_integrated": 0,
    "is_multi_gpu_board": 0,
}
FIRST_WITH_BF16 = 8


def capabilities() -> list[tuple[int, int]]:
    """One for each GPU."""
    pairs = (word.split(".") for word in os.environ["TORCHWHEEL_GPUS"].split())
    return [(int(major), int(minor)) for major, minor in pairs]


def name_of(capability: tuple[int, int]) -> str:
    return "NVIDIA sm_{}{} (torchwheel)".format(*capability)


def note(question: str) -> None:
    with open(os.environ["TORCHWHEEL_GPUS_ASKED"], "a", encoding="utf-8") as file:
        file.write(question + "\n")


class Properties:
    """What `get_device_properties` returns."""

    def __init__(self, capability: tuple[int, int]) -> None:
        self.major, self.minor = capability
        self.name = name_of(capability)

    def __getattr__(self, name: str) -> int:
        if name not in NOMINAL:
            raise AttributeError(f"torchwheel answers from `archs`, which give no {name}")
        note(f"{name} (made up)")
        return NOMINAL[name]

    def __repr__(self) -> str:
        return self.name


class Answers:
    """Each method stands in for the function of that name in `torch.cuda`."""

    def __init__(self) -> None:
        self._gpus, self._current = capabilities(), 0
        self._archs = os.environ.get("TORCH_CUDA_ARCH_LIST", "") if self._gpus else ""

    def is_available(self) -> bool:
        return bool(self._gpus)

    def device_count(self) -> int:
        return len(self._gpus)

    def init(self) -> None:
        self._index(None)

    def current_device(self) -> int:
        return self._index(None)

    def set_device(self, device: object) -> None:
        self._current = self._index(device)

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return self._gpus[self._index(device)]

    def get_arch_list(self) -> list[str]:
        """Torch's own is empty where it sees no GPU."""
        archs = [it.partition("+") for it in self._archs.replace(".", "").replace(";", " ").split()]
        with_ptx = [f"compute_{number}" for number, _, ptx in archs if ptx]
        return [*(f"sm_{number}" for number, _, _ in archs), *with_ptx]

    def get_device_name(self, device: object = None) -> str:
        return name_of(self.get_device_capability(device))

    def get_device_properties(self, device: object = None) -> Properties:
        return Properties(self.get_device_capability(device))

    def mem_get_info(self, device: object = None) -> tuple[int, int]:
        memory = self.get_device_properties(device).total_memory
        return memory, memory

    def is_bf16_supported(self, including_emulation: bool = True) -> bool:  # noqa: FBT001, FBT002
        return self.is_available() and (including_emulation or self.is_tf32_supported())

    def is_tf32_supported(self) -> bool:
        return self.is_available() and self.get_device_capability()[0] >= FIRST_WITH_BF16

    def _index(self, device: object) -> int:
        """From a number, from "cuda:1" or a torch.device, or the current one."""
        if not self._gpus:
            raise RuntimeError("No CUDA GPUs are available")
        number = str(device).rpartition(":")[2]
        index = int(number) if number.isdigit() else self._current
        if index >= len(self._gpus):
            raise AssertionError("Invalid device id")
        return index


def needs_the_truth(caller: FrameType) -> bool:
    """Torch would go on to use the GPU, except where it only chooses the archs for nvcc."""
    is_torch = caller.f_globals.get("__name__", "").partition(".")[0] == "torch"
    return is_torch and caller.f_code.co_name != "_get_cuda_arch_flags"


def stand_in(module: object, label: str, answer: Callable[..., object]) -> None:
    name = answer.__name__
    if not (true := getattr(module, name, None)):  # this release of torch lacks it
        return

    def either(*arguments: object, **keywords: object) -> object:
        if needs_the_truth(sys._getframe(1)):  # noqa: SLF001
            return true(*arguments, **keywords)
        note(f"{label}.{name}")
        return answer(*arguments, **keywords)

    either.__name__ = name
    setattr(module, name, either)


def patch(torch: ModuleType) -> None:
    answers = Answers()
    for name in vars(Answers):
        if not name.startswith("_"):
            stand_in(torch.cuda, "torch.cuda", getattr(answers, name))
    for answer in (answers.is_available, answers.device_count):
        stand_in(getattr(torch, "accelerator", None), "torch.accelerator", answer)


class PatchingFinder:
    """Finds torch where Python would, and has it patched once its import is done."""

    @staticmethod
    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        if name != "torch" or not (spec := PathFinder.find_spec(name)) or not spec.loader:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            execute(module)
            patch(module)

        loader.exec_module = execute_and_patch
        return spec


def install() -> None:
    if PatchingFinder not in sys.meta_path:  # a venv's .pth files are read twice
        sys.meta_path.insert(0, PatchingFinder)
