"""How time, memory and disk grow with the number of files, cells and projects."""

import json
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path

from measure import NOX, REPOSITORY, TORCHWHEEL, print_table, run

from torchwheel.plan import load_plan
from torchwheel.system import storage


def median(what: str, command: Sequence[str], cwd: Path, times: int = 7) -> list[str]:
    runs = [run(command, cwd) for _ in range(times)]
    seconds = statistics.median(each.seconds for each in runs)
    return [what, f"{seconds:.2f} s", f"{max(each.megabytes for each in runs):.0f} MB"]


def start_up(folder: Path) -> list[list[str]]:
    # nox fails on a noxfile without any session.
    (folder / "noxfile.py").write_text("import nox\n@nox.session\ndef nothing(session): ...\n")
    return [
        median("`nox -l`, empty noxfile", [*NOX, "-l"], folder),
        median("`nox -l`, this repository", [*NOX, "-l"], REPOSITORY),
        median("`torchwheel --help`", [*TORCHWHEEL, "--help"], folder),
    ]


def cells(folder: Path, count: int) -> list[str]:
    releases = json.dumps([f"2.13.{patch}" for patch in range(count // 4)])
    keys = f'torch = {releases}\npython = ["3.11", "3.12"]\ndestination = "index"\n'
    (folder / "torchwheel.toml").write_text(keys + "[targets.cpu]\n[targets.cu130]\n")
    return median(f"`torchwheel list`, {count} cells", [*TORCHWHEEL, "list"], folder)


def files(clone: Path, count: int) -> list[list[str]]:
    """The kernels with more headers around them, and without the tests, which cost the same."""
    release = load_plan(REPOSITORY).select(["cpu"])[0].torch.release
    (clone / "torchwheel.toml").write_text(f'torch = "{release}"\n[targets.cpu]\n')
    for number in range(count):
        header = clone / f"csrc/more/{number // 100}/{number}.h"
        header.parent.mkdir(parents=True, exist_ok=True)
        header.write_text(f"inline int number_{number}() {{ return {number}; }}\n" * 40)
    build = [*TORCHWHEEL, "build"]
    run(build, clone)
    return [
        median(f"`build --force`, {count:,} more files", [*build, "--force"], clone, 3),
        median(f"`build`, up to date, {count:,} more files", build, clone, 3),
    ]


def own_disk(clone: Path) -> float:
    """The megabytes in a cell's venvs that are not hard links into uv's cache."""
    paths = (path for venv in clone.glob(".torchwheel/work/*/*-env") for path in venv.rglob("*"))
    stats = ((path.is_dir(), path.lstat()) for path in paths)
    return sum(stat.st_blocks for is_dir, stat in stats if is_dir or stat.st_nlink == 1) * 512 / 1e6


def main() -> None:
    storage.cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=storage.cache_folder().parent) as name:
        folder, clone = Path(name), Path(name, "clone")
        rows = [*start_up(folder), cells(folder, 20), cells(folder, 200)]
        run(["git", "clone", "--quiet", REPOSITORY, clone], folder)
        rows += [*files(clone, 2_000), *files(clone, 20_000)]
        print_table(["command", "time", "peak memory"], rows)
        print(f"\nThe venvs of a further cell take {own_disk(clone):.0f} MB of their own.")


if __name__ == "__main__":
    main()
