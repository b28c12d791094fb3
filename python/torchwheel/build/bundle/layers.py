"""Decide where each file of a bundle is stored, or why it cannot be served."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from torchwheel.build.bundle.parts import Unpacked, is_rewritten
from torchwheel.build.preamble.statements import statements
from torchwheel.errors import BuildError
from torchwheel.wording import abridged

Audience = tuple[Unpacked, ...]  # the builds that have a file alike

_OPENS_UNSEEN = re.compile(r"\. dlopen \(|LD_PRELOAD")


@dataclass(frozen=True)
class Layer:
    """The files that just those builds have alike."""

    name: str
    audience: Audience
    places: set[PurePosixPath]


@dataclass(frozen=True)
class Layers:
    """`common` has the files that stay where they are, each with a build to take it from."""

    common: Mapping[PurePosixPath, Unpacked]
    layers: Sequence[Layer]  # the narrowest first

    @property
    def moved(self) -> dict[PurePosixPath, Unpacked]:
        """The places that get a stand-in, each with a build that has the file."""
        stored = {place: layer.audience[0] for layer in self.layers for place in layer.places}
        return {place: stored[place] for place in sorted(stored) if place not in self.common}

    def seen_by(self, audience: Audience) -> list[Layer]:
        return [layer for layer in self.layers if set(audience) <= set(layer.audience)]


def sort_into_layers(parts: Sequence[Unpacked]) -> Layers:
    """The parts come oldest first."""
    common, apart = {}, defaultdict[Audience, set[PurePosixPath]](set)
    for place in sorted({place for part in parts for place in part.files}):
        alike = defaultdict(list)
        for part in (part for part in parts if place in part.files):
            alike[part.identities[place]].append(part)
        first, *others = alike.values()
        if is_rewritten(place) or (not others and len(first) == len(parts)):
            common[place] = first[-1]
            continue
        for having in alike.values():
            apart[(*having,)].add(place)

    layers: list[Layer] = []
    for audience in sorted(apart, key=lambda it: (len(it), [part.torch for part in it])):
        shared = 1 + sum(len(layer.audience) > 1 for layer in layers)
        name = f"shared-{shared}" if len(audience) > 1 else f"torch-{audience[0].torch.release}"
        layers.append(Layer(name, audience, apart[audience]))
    sorted_out = Layers(common, layers)
    if error := next(_unservable(sorted_out, parts), None):
        raise error
    for layer in layers:
        layer.places.update(_looked_for_beside(layer))
    return sorted_out


def _looked_for_beside(layer: Layer) -> set[PurePosixPath]:
    """A library that asks where it lies gets a copy there of each file that it names."""
    part, wanted = layer.audience[0], set()
    for place in layer.places & part.libraries.keys():
        library = part.libraries[place]
        names = library.opens - {*library.linkage.needed, *place.parts}
        for file in part.files if library.finds_itself and names else ():
            is_plain = file.suffix != ".py" and not is_rewritten(file) and file.parts[0] != ".data"
            if is_plain and not names.isdisjoint(file.parts):
                wanted.add(file)
    return wanted


def _unservable(layers: Layers, parts: Sequence[Unpacked]) -> Iterator[BuildError]:
    moved = layers.moved
    libraries = [
        place
        for place, part in moved.items()
        if place in part.libraries and not part.libraries[place].is_program
    ]
    served = {*libraries, *(place for place in moved if place.suffix == ".py")}
    if others := [it for it in moved if it not in served or it.parts[0] == ".data"]:
        yield BuildError(
            f"a bundle cannot hold {abridged(map(str, others), 3)}",
            evidence="\n".join(f"{place}: {_versions(place, layers)}" for place in others[:20]),
            cause="it differs between the torch releases, and only a library or a Python file in "
            "site-packages can be chosen at import",
            fix="give it the same content in every build, write what differs into a Python file, "
            "or leave it out of the wheel",
        )
    sources = {it: file for part in parts for it, file in part.files.items() if it.suffix == ".py"}
    has_module = any(len(it.parts) == 1 and moved[it].libraries[it].modules for it in libraries)
    if libraries and not (sources or has_module):
        yield BuildError(
            f"a bundle cannot load {libraries[0]}",
            cause="the wheel has no Python module, so nothing could choose the build at import",
            fix="add a package whose `__init__.py` loads the library",
        )
    for place, file in sources.items():
        found = _OPENS_UNSEEN.search(code := _code_that_may_open(file.read_bytes()))
        if found and (library := next((it for it in libraries if _is_named(it, code)), None)):
            yield BuildError(
                f"a bundle cannot load {library} for {place}",
                cause=f"it has `{found[0].strip('. (')}`, and only an import, ctypes and "
                "torch.ops.load_library are redirected to the build for the installed torch",
                fix="open the library in one of those ways; `ctypes.CDLL(path)._name` is then the "
                "path to pass on",
            )


def _code_that_may_open(source: bytes) -> str:
    """Without comments and docstrings. Few files are worth the tokenizer's time."""
    lines = statements(source) if re.search(rb"dlopen|LD_PRELOAD", source) else ()
    return "\n".join(it.text for it in lines if not it.is_string)


def _is_named(library: PurePosixPath, code: str) -> bool:
    """In a string, as the beginning of a file's name."""
    stem = re.escape(library.name.partition(".")[0])
    return bool(re.search(rf"""["'/]{stem}(["'*]|\.(so|cpython|abi3|\*|\{{))""", code))


def _versions(place: PurePosixPath, layers: Layers) -> str:
    audiences = [layer.audience for layer in layers.layers if place in layer.places]
    kinds = [" and ".join(str(part.torch.release) for part in it) for it in audiences]
    return (
        f"only for torch {kinds[0]}" if len(kinds) == 1 else f"one for {'; one for '.join(kinds)}"
    )
