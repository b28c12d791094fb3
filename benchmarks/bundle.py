"""What a bundle adds to an import: the time that it takes to choose among twelve builds."""

import compileall
import statistics
import sys
import tempfile
from pathlib import Path

from measure import print_table, run

from torchwheel.build.bundle.layout import chooser_with
from torchwheel.system import storage

ROUNDS = 101
BUILDS = {f"2.{it}.0+cu130": ([f"torch-2.{it}.0"], "cuda 13", "") for it in range(5, 17)}
STAND_INS = {f"ops/lib{it}.so": f"ops/lib{it}.so" for it in range(10)}
# The time of torch's own import is left out, so its stand-in imports only what the chooser shares.
TORCH = {
    "torch/__init__.py": "import ctypes, importlib.machinery\nfrom . import version\n"
    "__version__ = version.__version__\n",
    "torch/version.py": "__version__ = '2.13.0+cu130'\ncuda = '13.0'\n",
}
TIMED = "import time\nt = time.perf_counter()\nimport {}\nprint(time.perf_counter() - t)"
ORDERS = ("torch", "torch, _ops_bundle", "_ops_bundle, torch", "_ops_bundle")


def main() -> None:
    chooser = chooser_with({"NAME": "ops", "BUILDS": BUILDS, "STAND_INS": STAND_INS})
    with tempfile.TemporaryDirectory() as name:
        site, rows = Path(name), []
        for file, text in (TORCH | {"_ops_bundle/__init__.py": chooser}).items():
            storage.write_atomically(site / file, text)
        for bytecode in ("none", "cached"):
            commands = [[sys.executable, "-B", "-c", TIMED.format(it)] for it in ORDERS]
            turns = [[float(run(it, site).output) for it in commands] for _ in range(ROUNDS)]
            # Within each turn, since the machine's speed drifts by more than the difference.
            added = [
                (after - torch, before - torch, alone) for torch, after, before, alone in turns
            ]
            figures = map(statistics.median, zip(*added, strict=True))
            rows.append([bytecode, *(f"{1000 * it:.1f} ms" for it in figures)])
            compileall.compile_dir(site, quiet=1)
    print_table(
        ["bytecode", "added after torch", "added before torch", "with no torch import"], rows
    )


if __name__ == "__main__":
    main()
