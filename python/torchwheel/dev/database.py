"""`compile_commands.json`, for the checkout's files and in words that clangd understands."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchwheel.dev.journal import Journal, build_folder
from torchwheel.dev.place import C_FAMILY
from torchwheel.system import storage
from torchwheel.system.git import git
from torchwheel.system.process import query
from torchwheel.toolchain.compiles import Compiles
from torchwheel.toolchain.model import Toolchain

NAME = "compile_commands.json"

_Call = tuple[Path, list[str]]  # a folder, and a command that ran in it
_PATH_OPTION = re.compile(r"(-I|-isystem|-iquote|-idirafter|-include)=?(.*)")
# What bears on the meaning of the code. The rest is for the output, or is unknown to clang.
_KEPT = re.compile(
    r"-[DU].+|-std=.+|-O\w?|-m[\w.=+-]+|-W(?![lap],)[\w=+-]+|-f(no-)?(openmp|rtti|exceptions)"
)


@dataclass(frozen=True)
class Database:
    """`trees` has the staged copy of each folder of originals."""

    journal: Journal
    toolchain: Toolchain
    trees: Mapping[str, str]
    env: Mapping[str, str]  # in which the compilers run

    def write(self) -> Path:
        entries, system = {}, self._system_headers()
        for cwd, words in self._calls():
            named = [word for word in words[1:] if C_FAMILY.search(word) and word[0] != "-"]
            if "-c" not in words or not named:
                continue
            file, *staged = self._places(cwd / named[-1])
            if staged:
                own = [*self._language(file, words), *self._flags(cwd, words), *system]
                arguments = [*own, "-iquote", str(staged[-1].parent), "-c", str(file)]
                folder = cwd if cwd.is_dir() else self.journal.work  # it was a temporary one
                entries[file] = {
                    "directory": str(folder),
                    "file": str(file),
                    "arguments": arguments,
                }
        path = self.journal.work / NAME
        storage.write_atomically(path, json.dumps([*entries.values()], indent=1) + "\n")
        return path

    def _calls(self) -> Iterator[_Call]:
        """The wrappers see any backend's, but not those whose objects were kept. The last wins."""
        calls = Compiles(self.journal.work).calls()
        yield from reversed([(cwd, ["", *words]) for cwd, words in calls])
        for step in self.journal.steps:
            if not (folder := build_folder(step)):
                yield Path(step.cwd), step.command
                continue
            text = storage.read_stamp(folder / NAME)
            if step.command[1:2] == ["-f"]:
                text = query([*step.command[:3], "-t", "compdb"], cwd=folder, env=step.environ())
            for entry in json.loads(text or "[]"):
                yield Path(entry["directory"]), shlex.split(entry["command"])

    def _places(self, path: Path) -> list[Path]:
        """The original, and then the staged one, in which there may be generated files."""
        path = Path(os.path.normpath(path))
        inside = ((top, it) for top, it in self.trees.items() if path.is_relative_to(it))
        originals = (Path(top, path.relative_to(staged)) for top, staged in inside)
        return [*filter(Path.exists, originals), path]

    def _language(self, file: Path, words: Sequence[str]) -> list[str]:
        compiler = self.toolchain.compiler
        if file.suffix != ".cu":
            return [str(compiler.cc if file.suffix == ".c" else compiler.cxx)]
        archs = sorted(map(int, re.findall(r"compute_(\d+)", " ".join(words))))
        own = [f"--cuda-path={self.env.get('CUDA_HOME')}", "--no-cuda-version-check"]
        own += [f"--cuda-gpu-arch=sm_{arch}" for arch in archs[:1]]
        return ["clang++", "-xcuda", *own, "-Wno-unknown-cuda-version"]

    def _flags(self, cwd: Path, words: Sequence[str]) -> Iterator[str]:
        rest = iter(words[1:])
        for word in rest:
            if found := _PATH_OPTION.fullmatch(word):
                places = self._places(cwd / (found[2] or next(rest, "")))
                for place in places[:1] if found[1] == "-include" else places:
                    yield from (found[1], str(place))
            elif word in {"-D", "-U"}:
                yield word + next(rest, "")
            elif word in {"--options-file", "-optf"}:
                listed = shlex.split(storage.read_stamp(cwd / next(rest, "")) or "")
                yield from self._flags(cwd, ["", *listed])
            elif _KEPT.fullmatch(word) and not word.startswith(("-maxrreg", "-Werror")):
                yield word

    def _system_headers(self) -> list[str]:
        """Clangd does not ask the compiler, and would take the machine's or find none."""
        if not self.toolchain.is_managed:
            return []
        cxx, work = str(self.toolchain.compiler.cxx), self.journal.work
        script = f"{shlex.quote(cxx)} -xc++ -E -v /dev/null 2>&1"
        said = query(["/bin/sh", "-c", script], cwd=work, env=self.env) or ""
        searched = re.findall(r"(?m)^ (\S.*)$", said.partition("<...> ")[2].partition("\nEnd ")[0])
        folders = [os.path.normpath(work / it) for it in searched]
        # Gcc's own intrinsics are no use to clang, which brings its own.
        own = (it for it in folders if not re.search(r"/lib/gcc/[^/]+/[^/]+/include(-fixed)?$", it))
        flags = [("-isystem" if "/c++" in it else "-idirafter", it) for it in own]
        sysroot = (query([cxx, "-print-sysroot"], cwd=work, env=self.env) or "").strip()
        base = ["-nostdinc++", f"--sysroot={os.path.normpath(work / sysroot)}"]
        return [*base, *(word for pair in flags for word in pair), "-Wno-unknown-warning-option"]


def offer(database: Path, workspace: storage.Workspace) -> None:
    """Link it where it is always found, and where clangd looks if git would not mind."""
    if (link := workspace.folder / NAME).resolve() != database.resolve():
        with storage.replacing(link) as partial:
            partial.symlink_to(database.relative_to(workspace.folder))
    beside = workspace.root / NAME
    if not os.path.lexists(beside) and git(workspace.root, "check-ignore", NAME):
        beside.symlink_to(link.relative_to(workspace.root))
