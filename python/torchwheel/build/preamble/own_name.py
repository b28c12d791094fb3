"""Keep `importlib.metadata.version("ops")` working in a package whose wheel is named `ops-cpu`."""

import inspect
import json
from collections.abc import Mapping

from packaging.utils import canonicalize_name

from torchwheel.build.preamble import Addition, hook, own_sources, run_first
from torchwheel.build.preamble.lookups import files_with_lookups
from torchwheel.plan import Cell
from torchwheel.variants import plain_name
from torchwheel.wheel.built import Wheel

Renames = Mapping[str, str]  # from each former name to the present one, all normalised


def renames_of(cell: Cell, declared: str) -> dict[str, str]:
    """Nothing if the wheel has the name that its project declares."""
    former, present = canonicalize_name(declared), canonicalize_name(cell.rename(declared))
    if former == present:
        return {}
    plain = plain_name(former, cell.target.variant)
    return {it: present for it in (former, plain) if it != present}


def answering_former_names(wheel: Wheel, renames: Renames) -> list[Addition]:
    """Nothing unless the wheel's Python asks for one."""
    sources = own_sources(wheel) if renames else {}
    if not (asking := files_with_lookups(sources, renames)):
        return []
    in_pkg_resources = any(b"pkg_resources" in sources[path] for path in asking)
    function = hook._answer_to_former_names  # noqa: SLF001 - private where it is written
    call = f"{function.__name__}({json.dumps(renames)}, in_pkg_resources={in_pkg_resources})"
    code = f"{inspect.getsource(function)}\n\n{call}\ndel {function.__name__}\n"
    pairs = " and ".join(f"{former} with {name}" for former, name in renames.items())
    files = sorted({run_first(path, wheel) for path in asking})
    return [Addition(code, files, f"answer the package's lookups of {pairs}")]
