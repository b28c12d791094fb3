"""The flags that each object was compiled with, whatever ran the compiler.

Every compiler wrapper notes its call. So does an assembler that gcc finds through `COMPILER_PATH`,
which sees a gcc that is called by its own path.
"""

import contextlib
import itertools
import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from torchwheel.system import storage

_TEXT, _END = "\1", "\2"  # a field that holds many words; the one that ends a call
_SOURCE = re.compile(r"\.(c|cc|cpp|cxx|c\+\+|C|cu)$")
_FOR_THE_PROCESSOR = re.compile(r"-m[a-z].*|-x(Host|HOST|[A-Z-]*AVX\w*)")
_LISTS = {"--options-file", "-optf"}  # nvcc's spelling of @
_DEEPEST = 8


@dataclass(frozen=True)
class Compiles:
    """The calls of one build, in a work folder, and what earlier ones left for the kept objects."""

    work: Path

    @property
    def folder(self) -> Path:
        return self.work / "toolchain" / "compiles"

    def noting(self, more: str = "") -> str:
        """Shell code. It copies a response file, which will be gone by the end of the build."""
        return f"""\
{{ printf '%s\\0' "$PWD"; printf '\\1%s\\0' "{more}"
  for _word do
    printf '%s\\0' "$_word"
    case $_word in @*) printf '\\1%s\\0' "$(cat -- "${{_word#@}}")" ;; esac
  done
  printf '\\2\\0'
}} 2>/dev/null >>{shlex.quote(str(self.folder))}/$$"""

    @property
    def _stamp(self) -> Path:
        return self.work / "compiled-with.json"

    def flags(self) -> dict[Path, list[str]]:
        """Those that choose instructions, for each output."""
        found = {}
        with contextlib.suppress(ValueError, TypeError, AttributeError):  # it is damaged
            stored = json.loads(storage.read_stamp(self._stamp) or "{}").items()
            found = {Path(it): its for it, (time, its) in stored if _time(Path(it)) == time}
        for folder, words in self.calls():
            flags = list(filter(_FOR_THE_PROCESSOR.fullmatch, _pieces(words)))
            found |= {(folder / output).resolve(): flags for output in _outputs(words)}
        return found

    def keep(self) -> None:
        """For the next build, which may use these objects again and compile nothing."""
        kept = {str(it): (time, its) for it, its in self.flags().items() if (time := _time(it))}
        with contextlib.suppress(OSError):  # after a full disk, no object is kept either
            storage.write_atomically(self._stamp, json.dumps(kept))

    def calls(self) -> Iterator[tuple[Path, list[str]]]:
        """A call that starts another, as nvcc does gcc, comes before it."""
        for file in sorted(self.folder.glob("*"), key=_time):
            for call in os.fsdecode(file.read_bytes()).split(f"\0{_END}\0")[:-1]:
                folder, *fields = call.split("\0")
                yield Path(folder), list(_words(fields, Path(folder), _DEEPEST))


def _words(fields: list[str], folder: Path, depth: int) -> Iterator[str]:
    for before, field, after in zip(["", *fields], fields, [*fields[1:], ""], strict=False):
        is_list = field.startswith("@") and not after.startswith(_TEXT)
        text = field[1:] if field.startswith(_TEXT) else None
        if is_list or before in _LISTS:
            text = storage.read_stamp(folder / field.removeprefix("@"))
        if text is None or not depth:
            yield field
            continue
        try:
            inner = shlex.split(text)
        except ValueError:
            inner = text.split()
        yield from _words(inner, folder, depth - 1)


def _pieces(words: Iterable[str]) -> Iterator[str]:
    """Also those in `-Xcompiler=-O3,-mavx2` and in `-Xcompiler "-O3 -mavx2"`."""
    for word in words:
        if not word.startswith("-D"):
            yield from re.split(
                r"""[,\s"']+""", re.sub(r"^-(Xcompiler|-compiler-options)=", "", word)
            )


def _outputs(words: list[str]) -> list[str]:
    if named := [word for before, word in itertools.pairwise(words) if before == "-o"]:
        return named[-1:]
    if joined := [word[2:] for word in words if word.startswith("-o") and word.endswith(".o")]:
        return joined[-1:]
    return [f"{Path(word).stem}.o" for word in words if "-c" in words and _SOURCE.search(word)]


def _time(file: Path) -> int:
    return file.stat().st_mtime_ns if file.is_file() else 0
