"""The `toolchain` folder in a cell's work folder: small programs, and links to the real ones."""

import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

LAUNCH = Path(__file__).parent / "scripts" / "launch.py"


@dataclass(frozen=True)
class Additions:
    """What a toolkit asks of a managed build."""

    variables: Mapping[str, str] = field(default_factory=dict)
    link_flags: Sequence[str] = ()
    hidden_inputs: Sequence[str] = ()  # of a compile, that ccache cannot see


@dataclass(frozen=True)
class Wrappers:
    """`work` is the work folder."""

    work: Path

    @property
    def folder(self) -> Path:
        return self.work / "toolchain"

    @property
    def bin(self) -> Path:
        return self.folder / "bin"

    def wrap(self, name: str, before: Sequence[str | Path], after: Sequence[str] = ()) -> Path:
        """Write a program that gives its arguments, between those two, to the launcher."""
        launch = [sys.executable, "-I", "-S", LAUNCH, self.work, *before]
        return self.write(name, f'exec {shlex.join(map(str, launch))} "$@" {shlex.join(after)}')

    def write(self, name: str, command: str) -> Path:
        path = self.bin / name
        path.write_bytes(os.fsencode(f"#!/bin/sh\n{command}\n"))
        path.chmod(0o755)
        return path
