"""Run again the compile commands that the backend ran, and put what they make in the venv."""

import json
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

from torchwheel.dev.edits import copies_of
from torchwheel.dev.place import C_FAMILY, Place, State, stamp
from torchwheel.errors import BuildError
from torchwheel.system import Runner, storage

_THREADS = re.compile(r"^--threads=(\d+) ")  # as a build gives them to nvcc


@dataclass(frozen=True)
class Step:
    """A command. One without `inputs` is a build tool, which knows for itself what is to do."""

    command: list[str]
    cwd: str
    env: dict[str, str | None]  # None for the user's own value, which may be a secret
    inputs: list[str] = field(default_factory=list)
    output: str = ""

    def limited_to(self, jobs: int | None) -> Self:
        """With no threads. The last -j counts, also among those that CMake passes on."""
        if not jobs:
            return self
        env = {k: v and _THREADS.sub("", v) for k, v in self.env.items()}
        return replace(self, command=[*self.command, *[f"-j{jobs}"] * (not self.inputs)], env=env)

    def run(self, around: Sequence[str], runner: Runner, jobs: int | None) -> int | None:
        """Returns the limit for the next steps, which is lower if memory has run out."""
        while True:
            env = (step := self.limited_to(jobs)).environ()
            if (done := runner.run([*around, *step.command], env=env, cwd=Path(step.cwd))).ok:
                return jobs
            from torchwheel.build.load.pace import Pace
            from torchwheel.findings.diagnosis import diagnose

            threads = _THREADS.match(env.get("NVCC_PREPEND_FLAGS", ""))
            at_once = 1 if self.inputs else jobs or int(env.get("MAX_JOBS") or os.cpu_count() or 1)
            error = diagnose("the compile failed", done, fix="see above")
            jobs = Pace(at_once, int(threads[1]) if threads else 1).after(error, runner.log).jobs

    def environ(self) -> dict[str, str]:
        values = {name: os.environ.get(name) if it is None else it for name, it in self.env.items()}
        return {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True)
class Product:
    """A file of the venv, and where the build makes it. A library may get another RPATH."""

    made_at: str
    installed: str
    run_path: str = ""

    def install(self, patchelf: str, runner: Runner, source: Path | None = None) -> None:
        """In one step, so that a process which has loaded the old one keeps it."""
        with storage.replacing(Path(self.installed)) as copy:
            shutil.copy(source or self.made_at, copy)
            command = [patchelf, "--force-rpath", "--set-rpath", self.run_path, str(copy)]
            if self.run_path and not (done := runner.run(command, env={})).ok:
                raise BuildError(f"{self.installed} could not get its RPATH", evidence=done.output)


@dataclass
class Recipe:
    """`outcomes` has, for each staged file, what a compile after an edit to it has to renew."""

    steps: list[Step]
    products: list[Product]
    outcomes: dict[str, list[str]]
    patchelf: str
    around: list[str]  # what precedes each command
    stamps: dict[str, str] = field(default_factory=dict)  # after the last run that ended well

    @classmethod
    def load(cls, place: Place) -> Self | None:
        try:
            stored = json.loads(storage.read_stamp(place.folder / "recipe.json") or "")
            steps, products = stored.pop("steps"), stored.pop("products")
            return cls([Step(**it) for it in steps], [Product(**it) for it in products], **stored)
        except (KeyError, TypeError, ValueError):
            return None

    def save(self, place: Place) -> None:
        inputs = (name for step in self.steps for name in step.inputs)
        self.stamps = {name: stamp(name) for name in (*inputs, *self._made)}
        steps, products = [*map(asdict, self.steps)], [*map(asdict, self.products)]
        text = json.dumps(vars(self) | {"steps": steps, "products": products})
        storage.write_atomically(place.folder / "recipe.json", text)

    @property
    def _made(self) -> list[str]:
        return [product.made_at for product in self.products]

    def follow(self, place: Place, state: State, runner: Runner, jobs: int | None) -> bool:
        """False if the commands have missed something, so that the backend has to run."""
        staged = _stage(state.pending, state.trees)
        may_be_included = self._may_be_included(staged, state)
        for step in self.steps:
            compiles = any(map(C_FAMILY.search, step.inputs))
            is_current = all(stamp(name) == self.stamps[name] for name in step.inputs)
            if step.inputs and is_current and not (compiles and may_be_included):
                continue
            if not Path(step.cwd).is_dir():
                return False
            jobs = step.run(self.around, runner, jobs)
        for name in staged:
            if any(_time(it) < _time(name) for it in self.outcomes.get(name, ())):
                return False
        if not all(map(stamp, self._made)):
            return False
        for product in self.products:
            if stamp(product.made_at) != self.stamps[product.made_at]:
                product.install(self.patchelf, runner)
        self.save(place)
        return True

    def _may_be_included(self, staged: Sequence[str], state: State) -> bool:
        """Where there is no ninja, nobody knows which headers a compile has read."""
        sources = {name for step in self.steps for name in step.inputs if C_FAMILY.search(name)}
        if not sources or not sources.issuperset(staged):
            return bool(sources)
        names = [os.fsencode(Path(name).name) for name in staged]
        code = filter(Path.is_file, map(Path, filter(C_FAMILY.search, state.stamps)))
        return any(name + b'"' in text for text in map(Path.read_bytes, code) for name in names)


def _stage(edited: Sequence[str], trees: Mapping[str, str]) -> list[str]:
    """Each copy gets the present time, whatever that of its original."""
    staged = []
    for original in edited:
        for copy in copies_of(original, trees):
            with storage.replacing(copy) as partial:
                shutil.copy(original, partial)
            staged.append(str(copy))
    return staged


def _time(name: str) -> int:
    return Path(name).stat().st_mtime_ns if stamp(name) else 0
