"""Shows that no AVX-512 instruction runs on a CPU without it, such as the one valgrind emulates.

Run it as `valgrind --tool=none python under_valgrind.py`. A stray instruction, in a static
initialiser or in an inline function that the linker shared, ends it with SIGILL.
"""

import runpy
from pathlib import Path

import torch

import torchwheel_kernels as kernels


def main() -> None:
    use_instruction_set = torch.ops.torchwheel_kernels._use_cpu_instruction_set
    chosen = kernels.cpu_instruction_set()
    assert chosen != "avx512", "AVX-512 was chosen: is this running under valgrind?"
    assert not use_instruction_set("avx512")

    for name in dict.fromkeys([chosen, "baseline"]):
        assert use_instruction_set(name)
        runpy.run_path(str(Path(__file__).parents[1] / "smoke.py"), run_name="__main__")


if __name__ == "__main__":
    main()
