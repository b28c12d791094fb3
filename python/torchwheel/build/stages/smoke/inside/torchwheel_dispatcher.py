"""For the probe: what torch's dispatcher holds."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Collection
from typing import Any

# As in "CPU: registered at ops.cpp:4 :: ...", or "CompositeImplicitAutograd[alias]: ...".
_KERNEL = re.compile(r"(?m)^([A-Z]\w*)(?:\[alias\])?: ")


def names() -> set[str] | None:
    """Of every operator, as `namespace::name.overload`, if this torch tells."""
    core = getattr(sys.modules.get("torch"), "_C", None)
    listing = getattr(core, "_dispatch_get_all_op_names", None)
    return set(listing()) if listing else None


def registered(known: Collection[str] = ()) -> dict[str, Any]:
    """The operators that are neither known nor ATen's, and their namespaces that have an owner."""
    if (every := names()) is None:
        return {"operators": None, "namespaces": []}
    dump = sys.modules["torch"]._C._dispatch_dump  # noqa: SLF001
    texts = {name: dump(name) for name in every.difference(known) if not name.startswith("aten::")}
    operators = {
        name: {"is_defined": "\nschema: (none)" not in text, "keys": _KERNEL.findall(text)}
        for name, text in sorted(texts.items())
    }
    # An empty TORCH_LIBRARY shows in no operator's name, but is most likely named as the package.
    namespaces = {*map(_namespace, operators), *os.environ["TORCHWHEEL_PACKAGES"].split()}
    namespaces.difference_update(map(_namespace, known))
    return {"operators": operators, "namespaces": sorted(filter(_is_owned, namespaces))}


def _is_owned(namespace: str) -> bool:
    """Whether a TORCH_LIBRARY has claimed it. The only way to ask is to claim it for a moment."""
    try:
        sys.modules["torch"].library.Library(namespace, "DEF")
    except RuntimeError:
        return True
    except ValueError:  # a name that torch keeps for itself
        pass
    return False


def _namespace(operator: str) -> str:
    return operator.partition("::")[0]
