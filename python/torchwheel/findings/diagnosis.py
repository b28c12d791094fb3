"""From a failed command's output to its first real error, the cause and the remedy."""

import itertools
import re
import signal
from dataclasses import dataclass

from torchwheel.errors import BuildError
from torchwheel.system.process import Completed

_CONTEXT_LINES = 6


class MachineError(BuildError):
    """The machine or its network failed, and not the project."""


class DiskFullError(MachineError):
    """What was being written may be cut short."""


class ConflictError(BuildError):
    """No set of packages meets the requirements."""


@dataclass(frozen=True)
class _Diagnosis:
    pattern: str
    cause: str
    fix: str
    error: type[BuildError] = BuildError


# The first that matches wins, so a root cause stands above the errors that it brings about.
_DIAGNOSES = (
    _Diagnosis(
        r"No space left on device|Disk quota exceeded",
        "the disk is full",
        "free some space and run again",
        DiskFullError,
    ),
    _Diagnosis(
        r"Killed signal terminated|\bKilled$|code=137|exit (code|status):? 137|Error 137"
        r"|memory exhausted|out of memory allocating|died due to signal 9",
        "a process was killed, most likely because parallel compiles ran out of memory",
        "run again with fewer at a time: --jobs 1",
        MachineError,
    ),
    _Diagnosis(
        r"Hash mismatch|Failed to (download|fetch|extract)|error sending request",
        "a download failed or arrived damaged",
        "check the network, proxy and index settings, and run again; nothing partial was kept",
        MachineError,
    ),
    _Diagnosis(
        r"No solution found",
        "the requirements cannot be met together with this cell's torch",
        "loosen the requirement named above, add it to `overrides`, or change `torch`",
        ConflictError,
    ),
    _Diagnosis(
        r"Unsupported \.version|Unsupported gpu architecture",
        "the parts of the CUDA toolkit do not match each other, or the archs",
        "unset CUDA_HOME and CUDACXX to use the toolkit that torchwheel installs; check `archs`",
    ),
    _Diagnosis(
        r"Only a single TORCH_LIBRARY|Tried to register an operator .* multiple times",
        "an operator namespace is registered twice, so the process aborts",
        "ship or load one copy of the library; use TORCH_LIBRARY_FRAGMENT to share a namespace",
    ),
    _Diagnosis(
        r"undefined symbol",
        "the library needs a symbol that neither it nor this torch defines",
        "if the symbol is the project's own, add its source file to the build; if it is torch's, "
        "link the torch of the build environment and no other",
    ),
    _Diagnosis(
        r"lib(c10|torch)\w*\.so: cannot open shared object",
        "the library was loaded before torch, or needs a part of torch that this variant lacks",
        "`import torch` before loading it, and link CUDA parts in CUDA builds only",
    ),
    _Diagnosis(
        r"cannot open shared object|required library .* could not be located",
        "a shared library is neither in the wheel nor installed with its requirements",
        "link it statically, install it into the package with an $ORIGIN RPATH, or require the "
        "package that has it",
    ),
    _Diagnosis(
        r"Torch not compiled with CUDA|no NVIDIA driver|No CUDA GPUs|driver version is insuff",
        "the code asks for a GPU unconditionally",
        "query the device inside functions, and only if torch.cuda.is_available()",
    ),
    _Diagnosis(
        r"PackageNotFoundError",
        "the package looks up its own distribution by a name that the suffix has changed",
        'find the name with importlib.metadata.packages_distributions(), or set suffix = ""',
    ),
    _Diagnosis(
        r"fatal error: Python\.h",
        "this Python came without its headers",
        "install them (python3-dev, python3-devel), or use a Python from `uv python install`",
    ),
    _Diagnosis(
        r"fatal error: .*No such file",
        "a header is missing from the build",
        "check the include path, that submodules are checked out, and that git does not ignore it",
    ),
    _Diagnosis(
        r":\d+(:\d+)?: (fatal )?error\b|\(\d+\): (catastrophic )?error\b",
        "the compiler rejected the source",
        "correct it and run again; only what changed is compiled again",
    ),
    _Diagnosis(
        r"undefined reference to|multiple definition of|ld.*: cannot find",
        "the linker could not put the library together",
        "check the sources and libraries that the target lists",
    ),
    _Diagnosis(
        r"^CMake Error",
        "CMake stopped at the place that it names",
        "correct what it names; files that git ignores are not part of the build",
    ),
    _Diagnosis(
        r"ModuleNotFoundError",
        "a module is imported that no requirement provides",
        "declare it: in build-system.requires to build, in project.dependencies to import, "
        "or in test-requires to test",
    ),
)
_ANY_ERROR = r"^(E  |FAILED |ERROR\b|error\b|[\w.]+(Error|Exception)\b)|\bfatal\b|what\(\):"


def diagnose(problem: str, done: Completed, *, fix: str = "see the log") -> BuildError:
    """Explain a failed command. `fix` is the remedy if its output shows no better one."""
    cause = f"it exited with status {done.returncode}"
    if done.returncode < 0:
        cause = f"it was ended by signal {-done.returncode} ({signal.strsignal(-done.returncode)})"
    return explain(problem, done.output, cause=cause, fix=fix)


def explain(problem: str, output: str, *, cause: str = "", fix: str) -> BuildError:
    """Explain a failure by what it printed, or else with the given cause and remedy."""
    lines = output.splitlines()
    for diagnosis in (*_DIAGNOSES, _Diagnosis(_ANY_ERROR, cause, fix)):
        for index, line in enumerate(lines):
            if re.search(diagnosis.pattern, line):
                evidence = _excerpt(lines, index)
                return diagnosis.error(
                    problem, evidence=evidence, cause=diagnosis.cause, fix=diagnosis.fix
                )
    return BuildError(problem, evidence="\n".join(lines[-_CONTEXT_LINES:]), cause=cause, fix=fix)


def _excerpt(lines: list[str], index: int) -> str:
    """A line, and the indented ones that continue it."""
    following = filter(None, lines[index + 1 :])
    continued = itertools.takewhile(lambda line: line[0].isspace(), following)
    return "\n".join([lines[index], *itertools.islice(continued, _CONTEXT_LINES)]).strip()
