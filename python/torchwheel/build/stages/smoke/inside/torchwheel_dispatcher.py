"""For the probe: what torch's dispatcher holds. Each answer is None if torch does not tell."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from typing import Any

# As in "CPU: registered at ops.cpp:4 :: ...", or "CompositeImplicitAutograd[alias]: ...".
_KERNEL = re.compile(r"(?m)^([A-Z]\w*)(?:\[alias\])?: ")


def names() -> set[str] | None:
    """Of every overload that has a schema or a kernel, as `namespace::name.overload`."""
    core = getattr(sys.modules.get("torch"), "_C", None)
    listing = getattr(core, "_dispatch_get_all_op_names", None)
    return set(listing()) if listing else None


def operators(known: Iterable[str] = ()) -> dict[str, dict[str, Any]] | None:
    """For each that is neither known nor ATen's: whether it has a schema, and its kernels' keys."""
    if (every := names()) is None:
        return None
    dump = sys.modules["torch"]._C._dispatch_dump  # noqa: SLF001
    texts = {name: dump(name) for name in every.difference(known) if not name.startswith("aten::")}
    return {
        name: {"is_defined": "\nschema: (none)" not in text, "keys": _KERNEL.findall(text)}
        for name, text in sorted(texts.items())
    }


def owned(namespaces: Iterable[str]) -> list[str]:
    """Those that a TORCH_LIBRARY has claimed. The only way to ask is to claim them too."""
    taken = []
    for namespace in sorted(namespaces):
        try:
            sys.modules["torch"].library.Library(namespace, "DEF")
        except RuntimeError:
            taken.append(namespace)
        except ValueError:  # a name that torch keeps for itself
            pass
    return taken
