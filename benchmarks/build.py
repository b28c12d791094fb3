"""Times `torchwheel build` on this repository's last commit, against two hand-written scripts."""

import argparse
import os
import re
import statistics
import sys
import tempfile
import uuid
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from measure import NOX, REPOSITORY, TORCHWHEEL, check_out, print_table, run, spread

from torchwheel.plan import load_plan
from torchwheel.system import storage

BASELINES = Path(__file__).with_name("baselines")
PIP_PACKAGES = ["build", "scikit-build-core", "cmake", "ninja", "auditwheel", "patchelf", "pytest"]
COLD, CLONE, EDIT = "nothing compiled yet", "new clone, warm caches", "one source file edited"
SAME, SAME_NOX = "nothing changed", "nothing changed, through nox"
CASES_OF = {"pip": (COLD, CLONE), "tuned": (CLONE, EDIT, SAME, SAME_NOX)}


@dataclass
class Race:
    """Each contender builds in `folder/<contender>/clone`, and keeps its caches in `folder`."""

    target: str
    folder: Path
    beside: str | None = None  # an earlier commit, whose torchwheel takes its turns too
    is_warm_only: bool = False
    times: dict[tuple[str, str], list[float]] = field(default_factory=lambda: defaultdict(list))
    stages: dict[tuple[str, str], list[float]] = field(default_factory=lambda: defaultdict(list))
    torch_arguments: list[str] = field(default_factory=list)

    def clone(self, contender: str) -> Path:
        place = storage.emptied(self.folder / contender) / "clone"
        run(["git", "clone", "--quiet", REPOSITORY, place], self.folder)
        if contender == "beside":
            run(["git", "checkout", "--quiet", str(self.beside)], place)
        return place

    @property
    def tools(self) -> list[str]:
        return ["ours", "beside"] if self.beside else ["ours"]

    def warm_up(self) -> None:
        """Download everything, and fill the tuned script's caches."""
        done = run([*TORCHWHEEL, "build", self.target, "--json"], self.clone("ours"))
        self.torch_arguments = done.build["install"].split()[3:]
        # The scripts get the ccache and the nvcc that torchwheel has installed, at no cost in time.
        (tools,) = self.folder.glob("ours/clone/.torchwheel/work/*/toolchain")
        for tool in (tools / "gcc/bin/ccache", tools / "cuda"):
            (self.folder / tool.name).symlink_to(tool.resolve())
        if not self.is_warm_only:
            pip = [sys.executable, "-m", "pip", "download", "--dest", "wheels"]
            run([*pip, *self.torch_arguments, *PIP_PACKAGES], self.folder)
        self.script("tuned", self.clone("tuned"))
        self.tool("ours", SAME_NOX, self.folder / "ours/clone", storage.cache_folder())
        if self.beside:
            check_out(self.beside, self.folder / "earlier")
            self.tool("beside", SAME_NOX, self.clone("beside"), storage.cache_folder())
        self.times.clear()
        self.stages.clear()

    def cold_round(self, order: int) -> None:
        self.script("pip", self.clone("pip"), COLD, CLONE)
        storage.remove(self.folder / "pip")
        for tool in self.tools[::order]:
            cache = storage.emptied(self.folder / f"{tool}-cache")
            for downloaded in ("toolchains", "tool"):
                (storage.cache_folder() / downloaded).mkdir(exist_ok=True)
                (cache / downloaded).symlink_to(storage.cache_folder() / downloaded)
            self.tool(tool, COLD, self.clone(tool))

    def round(self, number: int) -> None:
        # They take turns at going first, since a machine's speed drifts.
        order = -1 if number % 2 else 1
        if not self.is_warm_only:
            self.cold_round(order)
        clones = {contender: self.clone(contender) for contender in [*self.tools, "tuned"][::order]}
        for case in (CLONE, EDIT, SAME):
            for contender, clone in clones.items():
                if case == EDIT:
                    with (clone / "csrc/ops.cpp").open("a") as source:
                        source.write(f"int edit_{uuid.uuid4().hex};\n")
                if contender == "tuned":
                    self.script("tuned", clone, *([SAME, SAME_NOX] if case == SAME else [case]))
                else:
                    self.tool(contender, case, clone)
        for tool in self.tools[::order]:
            self.tool(tool, SAME_NOX, clones[tool])

    def tool(self, contender: str, case: str, clone: Path, cache: Path | None = None) -> None:
        for log in clone.glob(".torchwheel/logs/*"):
            log.unlink()
        own = storage.cache_folder() if self.is_warm_only else self.folder / f"{contender}-cache"
        env = {"TORCHWHEEL_CACHE_DIR": cache or own}
        if contender == "beside":
            env["PYTHONPATH"] = self.folder / "earlier/python"
        through_nox = [*NOX, "--session", f"build-{self.target}"]
        command = through_nox if case == SAME_NOX else [*TORCHWHEEL, "build", self.target]
        seconds = run(command, clone, env).seconds
        logs = "".join(log.read_text() for log in clone.glob(".torchwheel/logs/*"))
        for stage, time in re.findall(r"^=== (.+?)(?: with .*)?: ([\d.]+) s$", logs, re.MULTILINE):
            if contender == "ours":
                self.stages[stage, case].append(float(time))
            # No baseline runs the floor, so it is listed apart.
            if stage.startswith("smoke on torch") and "floor-env" in logs:
                seconds -= float(time)
        self.times[contender, case].append(seconds)

    def script(self, contender: str, clone: Path, *cases: str) -> None:
        (cell,) = load_plan(REPOSITORY).select([self.target])
        assert cell.project.pyproject
        script = BASELINES / ("tuned.sh" if contender == "tuned" else "pip_recipe.sh")
        env: dict[str, str | Path] = {"PYTHON": os.path.realpath(sys.executable)}
        env["TORCHWHEEL_TARGET"] = self.target
        if cell.target.archs:
            env["CUDA_HOME"] = (self.folder / "cuda").resolve()
        if contender == "tuned":
            env["PATH"] = f"{self.folder}:{Path(sys.executable).parent}:{os.environ['PATH']}"
            env["CCACHE_DIR"] = self.folder / "tuned-ccache"
            env["PYTHONPYCACHEPREFIX"] = self.folder / "tuned-bytecode"
        else:
            env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": self.folder / "wheels"}
        seconds = run(
            [script, cell.project.pyproject.name, *self.torch_arguments], clone, env
        ).seconds
        for case in cases:
            self.times[contender, case].append(seconds)


def report(race: Race) -> None:
    rows = []
    for baseline, cases in (CASES_OF | {"beside": (COLD, *CASES_OF["tuned"])}).items():
        name = race.beside if baseline == "beside" else baseline
        for case in cases:
            if theirs := race.times[baseline, case]:
                ours = race.times["ours", case]
                ratio = statistics.median(theirs) / statistics.median(ours)
                rows.append([case, spread(ours), f"{name}, {spread(theirs)}", f"{ratio:.2f}"])
    print_table([race.target, "torchwheel", "baseline", "times faster"], rows)
    cases = [case for case in (COLD, CLONE, EDIT) if race.times["ours", case]]
    stages = dict.fromkeys(stage for stage, _ in race.stages)
    profile = [[s, *(f"{statistics.median(race.stages[s, c]):.1f}" for c in cases)] for s in stages]
    print_table(["stage, in seconds", *cases], profile)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", nargs="?", default="cpu")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--beside", metavar="COMMIT", help="also time the tool as it was then")
    parser.add_argument("--warm", action="store_true", help="leave out pip, and the cold build")
    arguments = parser.parse_args()
    # Beside the caches, so that uv can link instead of copying.
    storage.cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=storage.cache_folder().parent) as folder:
        race = Race(arguments.target, Path(folder), arguments.beside, arguments.warm)
        race.warm_up()
        for number in range(arguments.rounds):
            race.round(number)
    report(race)


if __name__ == "__main__":
    main()
