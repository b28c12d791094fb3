"""What the build venvs' Pythons were seen to do, as `inside/torchwheel_watch.py` notes it."""

import contextlib
import json
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torchwheel.dev.place import C_FAMILY
from torchwheel.dev.replay import Step
from torchwheel.install import Venv
from torchwheel.system import reaper, storage

_SCRIPT = Path(__file__).parent / "inside" / "torchwheel_watch.py"
_COMPILER = re.compile(r"(.*-)?(g?cc|[gc]\+\+|clang(\+\+)?|nvcc|hipcc|icp?x|ccache|sccache)(-\d+)?")
_ARCHIVER = re.compile(r"(.*-)?ar")


@dataclass
class Journal:
    """`read` says of each staged file that was opened whether that was more than to ship it."""

    work: Path
    read: dict[str, bool] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    other_commands: list[list[str]] = field(default_factory=list)

    @property
    def _file(self) -> Path:
        return self.work / "journal"

    def watch(self, venv: Venv) -> None:
        shutil.copyfile(_SCRIPT, venv.site_packages / _SCRIPT.name)
        call = f"{_SCRIPT.stem}.start({str(self._file)!a}, {str(self.work)!a})"
        pth = venv.site_packages / f"{_SCRIPT.stem}.pth"
        storage.write_atomically(pth, f"import {_SCRIPT.stem}; {call}\n")

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        """The file holds whole environments, so it is private, and goes at the end."""
        self._file.unlink(missing_ok=True)
        self._file.touch(0o600)
        try:
            yield
            entries = [*map(json.loads, self._file.read_bytes().splitlines())]
        finally:
            self._file.unlink()
        storage.emptied(self.work / "manifests")
        # A compile that ran out of memory was begun again, with fewer jobs.
        last = {_identity(entry): entry for entry in entries}
        for entry in (it for it in entries if last[_identity(it)] is it):
            if name := entry.get("read"):
                self.read[name] = self.read.get(name) or entry["is_used"]
            elif step := self._step(entry):
                self.steps.append(step)
            else:
                self.other_commands.append(entry["command"])

        for folder in {*filter(None, map(build_folder, self.steps))}:
            self.read |= dict.fromkeys(self._named_in(folder / "build.ninja"), True)

    def _named_in(self, manifest: Path) -> Iterator[str]:
        """What generators and CMake read. The compilers' own inputs are ninja's to follow."""
        text = storage.read_stamp(manifest) or ""
        for line in re.findall(r"(?m)^build .*", text):
            words = (re.sub(r"\$(.)", r"\1", it) for it in re.findall(r"(?:\$.|[^\s:$])+", line))
            yield from (it for it in words if it[0] == "/" and not C_FAMILY.search(it))

    def _step(self, entry: dict[str, Any]) -> Step | None:
        """None for what compiles nothing, and for a trial, whose files are gone."""
        words, cwd = entry["command"], Path(entry["cwd"])
        env = {k: None if os.environ.get(k) == v else v for k, v in entry["env"].items()}
        env.pop(reaper.MARK, None)
        if entry["manifest"] and "--version" not in words:
            manifest = self.work / "manifests" / f"{len(self.steps)}.ninja"
            storage.write_atomically(manifest, os.fsencode(entry["manifest"]))
            words = [words[0], "-f", str(manifest), *words[1:]]
        step = Step(words, str(cwd), env)
        if folder := build_folder(step):
            is_there = any((folder / it).is_file() for it in ("build.ninja", "Makefile"))
            return step if is_there and folder.is_relative_to(self.work) else None
        program = Path(words[0]).name
        if _COMPILER.fullmatch(program) and "-o" in words[:-1]:
            named = words[words.index("-o") + 1]
        elif _ARCHIVER.fullmatch(program) and len(words) > 3:
            named = words[2]
        else:
            return None
        output = os.path.normpath(cwd / named)
        paths = (os.path.normpath(cwd / word) for word in [*words[1:], *_archives(words)])
        inputs = [it for it in paths if it != output and os.path.isfile(it)]  # noqa: PTH113 - any length will do
        is_own = Path(output).is_file() and Path(output).is_relative_to(self.work)
        return Step(words, str(cwd), env, inputs, output) if inputs and is_own else None


def build_folder(step: Step) -> Path | None:
    """That of ninja or of `cmake --build`, unless the command only installs or asks."""
    program, *words = step.command
    option = {"ninja": "-C", "cmake": "--build"}.get(Path(program).name)
    if not option or {"--version", "-t", "clean"}.intersection(words):
        return None
    if option in words[:-1]:
        return Path(os.path.normpath(Path(step.cwd, words[words.index(option) + 1])))
    return Path(step.cwd) if option == "-C" else None


def _identity(entry: dict[str, Any]) -> object:
    words = (it for it in entry.get("command", ()) if not re.fullmatch(r"(-j)?\d*", it))
    return (*words, *map(entry.get, ("cwd", "manifest", "read", "is_used")))


def _archives(words: list[str]) -> list[str]:
    folders = [word[2:] for word in words if word.startswith("-L")]
    return [f"{it}/lib{word[2:]}.a" for word in words if word.startswith("-l") for it in folders]
