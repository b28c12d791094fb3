"""Whether a project has CUDA code to compile, and whether it can be built without."""

import ast
import re
from dataclasses import replace

from torchwheel.init.evidence import Found, Place, Reach
from torchwheel.init.reading.build import Build
from torchwheel.init.reading.python_walk import Visit
from torchwheel.init.reading.tree import SOURCES
from torchwheel.variants import Accelerator

# The names by which a script learns anything about the machine, or about what the user wants.
_INQUIRY = re.compile(
    r"CUDA_HOME|cuda_home|has_cuda|\.cuda\b|cuda\.|environ|getenv|argv|which|platform|torch\.__"
)
# These fail on None, which the toolkit's folder and version are without CUDA.
_NEED_TEXT = {"join", "Path", "parse", "Version", "LooseVersion", "float", "int"}


def is_compiled(build: Build, kind: type[Accelerator]) -> bool:
    """`build` is read in the open situation."""
    if build.cuda_code:
        return True
    tree, suffixes = build.tree, kind.source_suffixes
    shipped = (it for given in build.given_as("package_data") for it in build.texts_behind(given))
    has_extension = any(build.given_as("ext_modules", "cmdclass"))
    if not has_extension and any(text.value.endswith(suffixes) for text in shipped):
        return False  # it is compiled at run time
    words = (kind.family, "nvcc", *suffixes)
    if any(word in text.value.lower() for text in build.strings for word in words):
        headers = (header for name in tree.own(*SOURCES) for header in tree.includes(name))
        has_header = any(it.is_sure and kind.family in it.value.lower() for it in headers)
        return has_header or bool(tree.own(*suffixes, vendored=True))
    return bool(tree.own(*suffixes)) and not build.cpu_code


def first_sign(build: Build) -> Place | None:
    """Where the build asks for CUDA, or else a source for it."""
    places = [found.place for found in build.cuda_code]
    return next(iter([*places, *map(Place, build.tree.own(".cu", vendored=True))]), None)


def needed_at(build: Build, open_build: Build) -> Found[str] | None:
    """What asks for CUDA although the switches are set for `build`, or is all that is compiled."""
    if sure := [found for found in build.cuda_code if found.is_sure]:
        return sure[0]
    extensions = [found for found in open_build.cuda_code if found.value == "CUDAExtension"]
    if extensions and not (open_build.cpu_code and _can_choose(open_build)):
        return extensions[0]
    # What stops the script with CUDA as well is no reason, and is likely to be misread.
    without, with_it = (build.under(replace(build.situation, gpu=it)) for it in (False, True))
    for visit in (it for it in without.visits if it.reach is Reach.ALWAYS and _stops(it)):
        twin = with_it.python.visits.get(visit.node)
        if not twin or not _stops(twin):
            return Found("an error", visit.place)
    return None


def _stops(visit: Visit) -> bool:
    script = visit.script
    match node := visit.node:
        case ast.Raise():
            return True
        case ast.Assert():
            return visit.values.holds(node.test) is Reach.NEVER
        case ast.Call(args=[status]) if script.last_name(node.func) == "exit":
            return visit.values.holds(status) is Reach.ALWAYS
        case ast.Call(args=[used, *_]) if script.last_name(node.func) in _NEED_TEXT:
            pass
        case ast.Attribute(value=used) | ast.BinOp(left=used):
            pass
        case _:
            return False
    is_toolkit = script.dotted(used).endswith(("CUDA_HOME", "version.cuda"))
    return is_toolkit and visit.values.of(used) is None


def _can_choose(build: Build) -> bool:
    """False if the scripts have no way to learn that CUDA is absent."""
    if any(module.value == "subprocess" for module in build.python.imports):
        return True
    names = " ".join(visit.script.dotted(visit.node) for visit in build.visits)
    return bool(_INQUIRY.search(names)) or any(isinstance(it.node, ast.Try) for it in build.visits)
