"""The `toolchain` folder in a cell's work folder: small programs, and links to the real ones."""

import os
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torchwheel.toolchain.compiles import Compiles

SCRIPTS = Path(__file__).with_name("scripts")
LAUNCH = SCRIPTS / "launch.py"


@dataclass(frozen=True)
class Wrappers:
    """`work` is the work folder. The other fields are for a toolkit to add to."""

    work: Path
    variables: dict[str, str] = field(default_factory=dict)
    last_flags: list[str] = field(default_factory=list)  # of every call of the compiler
    rewrites: list[str] = field(default_factory=list)  # shell code that changes every call
    hidden_inputs: list[str] = field(default_factory=list)  # of a compile, which ccache cannot see

    @property
    def folder(self) -> Path:
        return self.work / "toolchain"

    @property
    def bin(self) -> Path:
        return self.folder / "bin"

    def wrap(
        self, name: str, before: Sequence[str | Path], after: Sequence[str] = (), first: str = ""
    ) -> Path:
        """Write a program that gives its arguments, between those two, to the launcher."""
        launch = [sys.executable, "-I", "-S", LAUNCH, self.work, *before]
        return self.noting(name, launch, after, first)

    def noting(
        self, name: str, before: Sequence[str | Path], after: Sequence[str], first: str = ""
    ) -> Path:
        """Write a program that notes its arguments, and runs them between those two.

        `first` is shell code that may change them.
        """
        command = f'exec {shlex.join(map(str, before))} "$@" {shlex.join(after)}'
        first += "".join(self.rewrites)
        return self.write(name, f"{first}{Compiles(self.work).noting()}\n{command}")

    def write(self, name: str | Path, command: str) -> Path:
        path = self.bin / name
        path.write_bytes(os.fsencode(f"#!/bin/sh\n{command}\n"))
        path.chmod(0o755)
        return path
