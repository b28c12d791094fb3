"""Time `torchwheel check` and `bump` on the serving-stack test project, padded with other files.

    python benchmarks/pins.py [FILES...]

One file in 10 is of a kind that is read, and one in 100 holds a pin. The indexes are switched off.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.stack import stack
from support.stubs import write_files

REPEATS = 3
SCRIPT = "set -eu\n" + 'cp "$SOURCE" "$DESTINATION"  # a line like any other\n' * 40


def padding(count: int) -> dict[str, str]:
    files = {}
    for number in range(count):
        stem = f"modules/{number // 50}/{number}"
        if number % 10:
            files[f"{stem}.py"] = "import torch\n"
        else:
            files[f"{stem}.sh"] = SCRIPT + "pip install torch==2.9.0\n" * (number % 100 == 0)
    return files


def measure(root: Path, *arguments: str) -> tuple[float, float]:
    """Seconds on the clock and on the CPU, git's included."""
    command = [sys.executable, "-m", "torchwheel", *arguments]
    env = os.environ | {"UV_OFFLINE": "1"}
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, cwd=root, env=env, check=True, stdout=subprocess.DEVNULL)
    after, ended = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    return ended - started, sum(after[:2]) - sum(before[:2])


def main() -> None:
    print(f"{'files':>7}  {'command':7}  {'clock':>7}  {'CPU':>7}   (the best of {REPEATS})")
    for count in map(int, sys.argv[1:] or (0, 5_000, 50_000)):
        with tempfile.TemporaryDirectory() as folder:
            files = stack() | padding(max(0, count - len(stack())))
            root = write_files(Path(folder), files)
            for git in (["init", "--quiet"], ["add", "--all"]):
                subprocess.run(["git", *git], cwd=root, check=True)
            runs = {
                "check": [measure(root, "check") for _ in range(REPEATS)],
                "bump": [measure(root, "bump", f"2.{10 + n}.0") for n in range(REPEATS)],
            }
        for name, times in runs.items():
            clock, cpu = map(min, zip(*times, strict=True))
            print(f"{len(files):7}  {name:7}  {clock:6.2f}s  {cpu:6.2f}s", flush=True)


if __name__ == "__main__":
    main()
