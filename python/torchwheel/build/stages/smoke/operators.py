"""The operators that a wheel registers, and libraries whose registrations exclude each other."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from torchwheel.build.stages.smoke.alternatives import Alternatives
from torchwheel.build.stages.smoke.installed import Attempt, Installed, Probe
from torchwheel.build.stages.smoke.layout import import_roots
from torchwheel.errors import BuildError
from torchwheel.plan import Operators
from torchwheel.system import Log
from torchwheel.wording import abridged

# The dispatch keys of kernels. Those of autograd and autocast only wrap them.
_DEVICE = re.compile(
    r"(?:Sparse|SparseCsr|Quantized|NestedTensor|Mkldnn)?"
    r"(CPU|CUDA|HIP|XPU|MPS|HPU|XLA|MTIA|PrivateUse\d|Meta)|Composite\w+"
)
_CAUSE = "that is registered twice once both are loaded, and torch then ends the process"
_SHOWN = 3


@dataclass(frozen=True)
class _Claims:
    """What only one library in a process may define."""

    namespaces: frozenset[str]
    operators: frozenset[str]


def listed(installed: Installed, libraries: Probe, packages: Iterable[Probe]) -> Operators | None:
    """Each operator's devices. None if this torch does not tell, or if nothing could be loaded.

    What Python code defines counts if it is in a namespace of the libraries, or named as a package.
    """
    compiled = [it.get("operators") for it in libraries.furthest["libraries"] if not it["error"]]
    imported = [probe.furthest.get("operators") for probe in packages]
    if all(each is None for each in compiled + imported):
        return None
    own = {_namespace(name) for each in compiled for name in each or ()}
    own.update(root.partition(".")[0] for root in import_roots(installed.wheel))
    found = [it for each in compiled + imported for it in (each or {}).items()]
    devices: dict[str, set[str]] = {
        name: set() for name, it in found if it["is_defined"] and _namespace(name) in own
    }
    for name, operator in found:
        for key in filter(None, map(_DEVICE.fullmatch, operator["keys"])):
            devices.get(name, set()).add((key[1] or "any").lower())
    return {name: sorted(devices[name]) for name in sorted(devices)}


def refuse_clashes(installed: Installed, libraries: Probe, packages: Sequence[Probe]) -> None:
    """Torch ends the process at the second definition; through the stable ABI, without a word."""
    if not (libraries.written and (libraries.done.ok or libraries.ran_script)):
        return
    loads = [load for load in libraries.furthest["libraries"] if not load["error"]]
    claims = {load["name"]: _claims_of(load, loads) for load in loads}
    alternatives = Alternatives.of(installed.wheel)
    probes = filter(None, (it for probe in (libraries, *packages) for it in (probe, probe.on_stub)))
    processes = [probe.loaded for probe in probes]

    def can_meet(first: str, second: str) -> bool:
        one, other = claims[first].operators, claims[second].operators
        adds_to = one and other and one.isdisjoint(other)  # whatever their names suggest
        stands_in = (one and one == other) or (second in alternatives.to(first) and not adds_to)
        return not stands_in or any({first, second} <= loaded for loaded in processes)

    pairs = [
        (first, second)
        for first, second in itertools.combinations(claims, 2)
        if _shared(claims[first], claims[second]) != _Claims(frozenset(), frozenset())
        and can_meet(first, second)
    ]
    _refuse_clash_with_python(claims, packages, installed.venv.uv.runner.log)
    if not pairs:
        return
    # Both may have their definitions from a third library, which is loaded only once.
    tried = installed.load_together(pairs).furthest["libraries"]
    for (first, second), load in zip(pairs, tried, strict=False):
        if load["error"]:
            raise _clash(first, second, _shared(claims[first], claims[second]))


def _refuse_clash_with_python(
    claims: Mapping[str, _Claims], packages: Sequence[Probe], log: Log
) -> None:
    """Python code that defines a library's very operators is taken for its fallback."""
    for seen in (probe.furthest for probe in packages if probe.written and probe.done.ok):
        loaded = [name for name in claims if _is_mapped(name, seen)]
        taken = set(seen.get("namespaces", ())).difference(
            *(claims[it].namespaces for it in loaded)
        )
        present = set(seen.get("operators") or ())
        by_python = present.difference(*(claims[it].operators for it in loaded))
        for name, its in claims.items():
            if name in loaded:
                continue
            if replaced := sorted(its.operators & by_python):
                log.note(
                    f"Python defines {abridged(replaced, _SHOWN)}, and so does {name}; loading "
                    "that after the import would end the process"
                )
            elif (both := sorted(taken & its.namespaces)) and its.operators.isdisjoint(present):
                raise BuildError(
                    f"{name} defines the operator namespace {both[0]}, and so does `import "
                    f"{seen['imports'][0]['name']}`",
                    cause=_CAUSE,
                    fix=f'write torch.library.Library("{both[0]}", "FRAGMENT") in Python, or '
                    f"TORCH_LIBRARY_FRAGMENT in {name}",
                )


def _is_mapped(library: str, process: Attempt) -> bool:
    return any(path.endswith(f"/{library}") for path in process["mapped"])


def _claims_of(load: Attempt, every: Sequence[Attempt]) -> _Claims:
    """Less those of the libraries that it brought along."""
    brought = [it for it in every if it is not load and _is_mapped(it["name"], load)]

    def defined(it: Attempt) -> list[str]:
        return [name for name, its in (it["operators"] or {}).items() if its["is_defined"]]

    return _Claims(
        frozenset(load["namespaces"]).difference(*(it["namespaces"] for it in brought)),
        frozenset(defined(load)).difference(*map(defined, brought)),
    )


def _shared(one: _Claims, other: _Claims) -> _Claims:
    return _Claims(one.namespaces & other.namespaces, one.operators & other.operators)


def _clash(first: str, second: str, shared: _Claims) -> BuildError:
    things, fixes = [], []
    if shared.namespaces:
        things.append(f"the operator namespace {abridged(sorted(shared.namespaces), _SHOWN)}")
        fixes.append(
            f"keep TORCH_LIBRARY in {first}, and write TORCH_LIBRARY_FRAGMENT in {second} "
            "(STABLE_TORCH_LIBRARY_FRAGMENT for the stable ABI)"
        )
    if shared.operators:
        things.append(abridged(sorted(shared.operators), _SHOWN))
        fixes.append(
            "leave each operator's `def` to one library, and give the other only an `impl`"
        )
    return BuildError(
        f"{first} and {second} both define {' and '.join(things)}",
        cause=_CAUSE,
        fix=f"{'; '.join(fixes)}; if one is meant to replace the other, load only one, and "
        "give both the same operators",
    )


def _namespace(operator: str) -> str:
    return operator.partition("::")[0]
