"""In the venv of `torchwheel dev`: an import first copies what has been edited in the checkout.

Links would do without that, but `Path(__file__).resolve()` would then lead away from the
libraries. The project's packages come from here even if the checkout is on `sys.path`.
"""

# It starts with every Python of the venv, and pathlib is slow to import.

from __future__ import annotations

import _imp
import contextlib
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence
    from types import CodeType
    from typing import Any

SITE = os.path.dirname(os.path.abspath(__file__))
LAYOUT = os.path.join(SITE, "torchwheel_dev.json")
COMPILED = os.path.join(SITE, "torchwheel_dev.compiled")
STALE = os.path.join(SITE, "torchwheel_dev.stale")


def start(packages: list[str], renames: dict[str, str], *, needs_torch: bool) -> None:
    sys.meta_path.insert(0, _Finder(packages, renames, needs_torch=needs_torch))


class _Loader(SourceFileLoader):
    """Tracebacks and debuggers get the name of the file that is there to be edited."""

    original = ""

    def get_code(self, fullname: str) -> CodeType | None:
        if code := super().get_code(fullname):
            _imp._fix_co_filename(code, self.original)  # type: ignore[attr-defined]  # noqa: SLF001
        return code


class _Finder:
    def __init__(self, packages: list[str], renames: dict[str, str], *, needs_torch: bool) -> None:
        self._packages, self._renames, self._needs_torch = packages, renames, needs_torch
        self._originals: dict[str, str] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, _target: object = None
    ) -> ModuleSpec | None:
        if (package := name.partition(".")[0]) not in self._packages:
            return None
        if name == package and not self._originals:
            _mind_the_libraries(name)
        if self._needs_torch:
            __import__("torch")
        spec = PathFinder.find_spec(name, path) if path else None
        original = self._originals.get(spec.origin or "") if spec else None
        if spec and spec.origin and original and os.path.exists(original):
            _copy(original, spec.origin)
        elif not spec or original:
            self._originals.update(_refresh(package))
            spec = PathFinder.find_spec(name, path or [SITE])
        if spec and spec.origin in self._originals and type(spec.loader) is SourceFileLoader:
            spec.loader = _Loader(name, spec.origin)
            spec.loader.original = self._originals[spec.origin]
        return spec

    def find_distributions(self, context: Any = None) -> Iterable[object]:  # noqa: ANN401
        """As a released wheel does, it answers to the name that the project declares."""
        import re
        from importlib import metadata

        asked = re.sub(r"[-_.]+", "-", getattr(context, "name", None) or "").lower()
        name = self._renames.get(asked)
        return metadata.distributions(name=name, path=[SITE]) if name else ()


def _mind_the_libraries(package: str) -> None:
    """Only `torchwheel dev` compiles, and a shell that it has opened can stay open for days."""
    import json

    with contextlib.suppress(FileNotFoundError), open(STALE, encoding="utf-8") as file:
        raise ImportError(file.read(), name=package)
    with contextlib.suppress(FileNotFoundError), open(COMPILED, encoding="utf-8") as file:
        for path, time in json.load(file).items():
            if (status := _status(path)) and str(status.st_ctime_ns) != time:
                sys.stderr.write(f"warning: {path} has changed; `torchwheel dev` compiles it\n")
                return


def _refresh(package: str) -> dict[str, str]:
    """Make a package's copies equal the checkout's files. Returns the original of each."""
    import json

    with open(LAYOUT, encoding="utf-8") as file:
        layout = json.load(file).get(package, {"files": {}, "folders": [], "built": []})
    shipped = {*layout["files"], *layout["built"]}
    found = (pair for folder, source in layout["folders"] for pair in _modules(folder, source))
    added = {name: original for name, original in found if name not in shipped}
    note, before = os.path.join(SITE, f"torchwheel_dev.{package}.added"), []
    with contextlib.suppress(FileNotFoundError), open(note, encoding="utf-8") as file:
        before = json.load(file)
    if before != sorted(added):
        _write(note, json.dumps(sorted(added)).encode())
    gone = dict.fromkeys(set(before) - shipped, "")
    originals = {f"{SITE}/{k}": v for k, v in {**gone, **added, **layout["files"]}.items()}
    if [copy for copy, original in originals.items() if _copy(original, copy)]:
        PathFinder.invalidate_caches()
    return originals


def _modules(folder: str, source: str) -> Iterator[tuple[str, str]]:
    with contextlib.suppress(OSError):
        names = os.listdir(source)
        for name in () if "pyvenv.cfg" in names else names:
            path = f"{source}/{name}"
            if name.endswith(".py"):
                yield f"{folder}/{name}", path
            elif name.isidentifier() and os.path.isdir(path) and not os.path.islink(path):
                yield from _modules(f"{folder}/{name}", path)


def _copy(original: str, copy: str) -> bool:
    """Whether that changed anything. A copy's mtime is the ctime of its original."""
    wanted, present = _status(original), _status(copy)
    if wanted and present and wanted.st_ctime_ns == present.st_mtime_ns:
        return False
    if present and copy.endswith(".py"):  # an edit within the second could keep the old bytecode
        from importlib.util import cache_from_source

        with contextlib.suppress(OSError):
            os.unlink(cache_from_source(copy))
    if wanted:
        with open(original, "rb") as file:
            _write(copy, file.read(), wanted)
    elif present:
        with contextlib.suppress(OSError):
            os.unlink(copy)
            os.removedirs(os.path.dirname(copy))  # or it would be a namespace package
    return bool(wanted or present)


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except OSError:
        return None


def _write(path: str, content: bytes, like: os.stat_result | None = None) -> None:
    """In one step, since other processes may be at the same work."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(partial := f"{path}.{os.urandom(4).hex()}", "wb") as file:
        file.write(content)
    if like:
        os.chmod(partial, like.st_mode & 0o777)
        os.utime(partial, ns=(like.st_ctime_ns, like.st_ctime_ns))
    os.replace(partial, path)
