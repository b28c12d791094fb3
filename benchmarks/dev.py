"""Times `torchwheel dev` on this repository's last commit, beside ninja and `import torch`."""

import argparse
import statistics
import tempfile
import uuid
from collections import defaultdict
from pathlib import Path

from measure import REPOSITORY, TORCHWHEEL, Run, print_table, run

from torchwheel.dev.choice import choose
from torchwheel.dev.journal import build_folder
from torchwheel.dev.place import Place
from torchwheel.dev.replay import Recipe
from torchwheel.system import storage

EDITED = "csrc/cpu/instruction_set.cpp"
MORE_FILES = 5000
IDLE, LARGE = "nothing edited", f"nothing edited, with {MORE_FILES} more files"
EDIT = "one small C++ file edited"
BASELINES = {IDLE: "`import torch`", LARGE: "`import torch`", EDIT: "ninja alone"}


def edit(file: Path) -> None:
    """In a way that no compiler cache has seen."""
    with file.open("a") as opened:
        opened.write(f"int edit_{uuid.uuid4().hex};\n")


def race(clone: Path, target: str, rounds: int) -> dict[tuple[str, str], list[Run]]:
    dev = [*TORCHWHEEL, "dev", target, "--"]
    run([*dev, "python", "-c", "import torch"], clone)
    place = Place.of(clone, choose(clone, target)[0])
    state, recipe = place.load(), Recipe.load(place)
    assert state
    assert recipe
    (step,) = recipe.steps
    ninja = [place.folder / "tools/ninja", "-C", str(build_folder(step))]
    import_torch = [place.venv / "bin/python", "-c", "import torch"]
    bytecode = {"PYTHONPYCACHEPREFIX": state.exports["PYTHONPYCACHEPREFIX"]}
    runs = defaultdict(list)

    def idle(case: str) -> None:
        for _ in range(rounds):
            runs[case, "dev"].append(done := run([*dev, "true"], clone))
            assert "backend" not in done.output, done.output
            runs[case, "baseline"].append(run(import_torch, clone, bytecode))

    idle(IDLE)
    for _ in range(rounds):
        edit(place.folder / "tree" / EDITED)
        runs[EDIT, "baseline"].append(run([*recipe.around, *ninja], clone, step.environ()))
        edit(clone / EDITED)
        runs[EDIT, "dev"].append(done := run([*dev, "true"], clone))
        assert "Linking" in done.output, done.output
        assert "backend" not in done.output, done.output
    for number in range(MORE_FILES):
        storage.write_atomically(clone / f"tests/more/{number // 50}/test_{number}.py", "")
    run(["git", "add", "tests"], clone)
    run([*dev, "true"], clone)
    idle(LARGE)
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", nargs="?", default="cpu")
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    # Beside the cache, so that the venvs are hard links.
    with tempfile.TemporaryDirectory(dir=storage.cache_folder().parent) as folder:
        run(["git", "clone", "--quiet", REPOSITORY, clone := Path(folder, "clone")], REPOSITORY)
        runs = race(clone, arguments.target, arguments.rounds)
    rows = []
    for case, baseline in BASELINES.items():
        for clock, field in (("wall", "seconds"), ("CPU", "cpu_seconds")):
            ours, theirs = (
                statistics.median(getattr(it, field) for it in runs[case, who])
                for who in ("dev", "baseline")
            )
            figures = (f"{ours:.2f} s", baseline, f"{theirs:.2f} s", f"{ours / theirs:.2f}")
            rows.append([case, clock, *figures, f"{ours - theirs:+.2f} s"])
    print_table(["case", "time", "`dev`", "beside", "that", "ratio", "difference"], rows)


if __name__ == "__main__":
    main()
