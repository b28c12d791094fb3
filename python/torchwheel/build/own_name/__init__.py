"""Keep `importlib.metadata.version("ops")` working in a package whose wheel is named `ops-cpu`.

A hook is written into the package's own `__init__.py`. A module of its own would be tidier, but
the backend that builds an sdist ships only the files that it knows.
"""

import inspect
import json
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from packaging.utils import canonicalize_name

from torchwheel.build.own_name import hook
from torchwheel.build.own_name.lookups import files_with_lookups
from torchwheel.build.own_name.statements import with_first_statements
from torchwheel.plan import Cell
from torchwheel.variants import plain_name
from torchwheel.wheel.built import Wheel

Renames = Mapping[str, str]  # from each former name to the present one, all normalised

_BEGIN = "# Added by torchwheel, which has renamed this package's distribution."
_END = "# End of what torchwheel added."
_HOOK = re.compile(rf"(?s){_BEGIN}.*?{_END}\r?\n".encode())


def renames_of(cell: Cell, declared: str) -> dict[str, str]:
    """Nothing if the wheel has the name that its project declares."""
    former, present = canonicalize_name(declared), canonicalize_name(cell.rename(declared))
    if former == present:
        return {}
    return {it: present for it in (former, plain_name(former)) if it != present}


def with_hooks(wheel: Wheel, renames: Renames) -> dict[PurePosixPath, bytes]:
    """The files that need the hook, each with its new content."""
    if not renames:
        return {}
    # A project that came from one of our sdists has a hook already, for other names.
    sources = {path: _HOOK.sub(b"", source) for path, source in wheel.sources.items()}
    asking = files_with_lookups(sources, renames)
    code = _code(renames, in_pkg_resources=any(b"pkg_resources" in sources[it] for it in asking))
    hosts = sorted({_run_first(path, wheel) for path in asking})
    return {path: with_first_statements(sources[path], code) for path in hosts}


def hooked_files(wheel: Wheel) -> dict[PurePosixPath, str]:
    """Each with the code of its hook."""
    found = {path: _HOOK.search(source) for path, source in wheel.sources.items()}
    return {path: it[0].decode().replace("\r\n", "\n") for path, it in found.items() if it}


def copy_hooks(wheel: Wheel, tree: Path) -> None:
    """Give the sources in `tree` the hooks that their wheel has."""
    for path, code in hooked_files(wheel).items():
        hooked = wheel.sources[path]
        alike = [
            file
            for file in tree.rglob(path.name)
            if with_first_statements(_HOOK.sub(b"", file.read_bytes()), code) == hooked
        ]
        # Its folder may have another name in the sources. Then only the content can tell.
        for file in alike if len(alike) == 1 else (it for it in alike if it.match(str(path))):
            file.unlink()  # it may be a link
            file.write_bytes(hooked)


def _run_first(path: PurePosixPath, wheel: Wheel) -> PurePosixPath:
    """The file that an import of this one runs before any other."""
    return next((it / "__init__.py" for it in wheel.packages if path.is_relative_to(it)), path)


def _code(renames: Renames, *, in_pkg_resources: bool) -> str:
    function = hook._answer_to_former_names  # noqa: SLF001 - private where it is written
    call = f"{function.__name__}({json.dumps(renames)}, in_pkg_resources={in_pkg_resources})"
    return f"{_BEGIN}\n{inspect.getsource(function)}\n\n{call}\ndel {function.__name__}\n{_END}\n"
