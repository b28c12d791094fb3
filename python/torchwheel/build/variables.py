"""Which of the user's variables reach a build. Each one that does is an input of its wheel."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from torchwheel.system import environ, storage

# Compilers, CMake, torch and the backends read these by themselves.
_FLAGS = re.compile(r"\w*FLAGS|CMAKE_ARGS|SKBUILD_\w+")
_SETTING = re.compile(
    r"(CMAKE|SETUPTOOLS|HATCH|MESON|MATURIN)_\w+|\w*(PRETEND_VERSION|DYNAMIC_VERSIONING|PDM_BUILD)\w*"
    r"|TORCH_(EXTENSION_\w+|DONT_CHECK_COMPILER_ABI|NO_COMPILER_WRAPPER)|PYTORCH_ROCM_ARCH"
    r"|TORCH_XPU_ARCH_LIST|HIP(CC_\w+_APPEND|_PLATFORM)"
)
# These say where a machine keeps its tools, and how it reaches the network.
_LOCATION = re.compile(r"\w*PATH|\w+ROOT|\w+_(DIR|HOME|PREFIX)")
_OF_THE_MACHINE = re.compile(
    r"HOME|USER|LOGNAME|LANG|LC_\w+|TZ|TMP|TEMP|TMPDIR|NETRC|SOURCE_DATE_EPOCH|PATH"
    r"|(?i:\w+_proxy)|SSL_\w+|\w+_CA_BUNDLE|\w+_LAUNCHER|PKG_CONFIG\w*|GIT_(?!PAGER|EDITOR)\w+"
    r"|CC|CXX|CPP|AR|AS|LD|NM|RANLIB|STRIP|OBJCOPY|LD(CXX)?SHARED|NVCC_CCBIN|PYTORCH_NVCC"
    r"|HIPCXX|CUDA(CXX|HOSTCXX|_VISIBLE_DEVICES)"
    r"|(CCACHE|DISTCC|CARGO|RUST(UP|C)|NIX|PYENV|VCPKG|CONAN)_\w+"
)
# A project may read these, but they differ from one CI job or container to the next.
_OF_THE_JOB = re.compile(
    r"CI|SHELL|TERM|HOSTNAME|(CI|GITHUB|RUNNER|BUILDKITE|SLURM|NVIDIA|NV|NOX|SSH|XDG)_\w+"
    r"|(CUDA|CUDNN|NCCL|PYTORCH)_VERSION|(\w+_)?(TOKEN|PASSWORD|SECRET|CREDENTIALS?|KEY)"
)
# These only let a download or a cached object through, and many are new in each session.
_ACCESS = re.compile(
    r"SSH_AUTH_SOCK|CCACHE_(REMOTE_\w+|MAXSIZE)|(SCCACHE|AWS)_\w+|ACTIONS_(?!ID_)\w+"
)
# These change with every command, or say how many jobs to run, which torchwheel decides.
_WITHHELD = re.compile(r"_|(OLD)?PWD|SHLVL|MAX_JOBS|CMAKE_BUILD_PARALLEL_LEVEL|M(AKE)?FLAGS")

_SCRIPT = re.compile(r"(^|/)(CMakeLists\.txt|Makefile|meson\.build|setup\.py)$|\.cmake$")
_NEVER_RUN_BY_A_BUILD = re.compile(r"(^|/)(tests?|docs?|\.github)/|(^|/)\.gitlab|\.(md|rst)$")
_WORDS_ALONE = bytes(c if re.fullmatch(rb"\w", bytes([c])) else ord(" ") for c in range(256))
_CHUNK = 1 << 20


@dataclass(frozen=True)
class Variables:
    """`settings` say what to make, and so hold on any machine. The others describe this one."""

    settings: Mapping[str, str]
    of_the_machine: Mapping[str, str]
    withheld: tuple[str, ...] = ()
    time: str = ""  # the commit's, for `__DATE__` and its kin

    @classmethod
    def read_by(cls, files: Iterable[tuple[Path, str]]) -> Self:
        """Code can read any variable, as in `USE_FP8=1 torchwheel build`, but has to name it."""
        offered = {
            name: value
            for name, value in environ.inherited().items()
            if not (_WITHHELD.fullmatch(name) or _ACCESS.fullmatch(name))
        }
        offered["PATH"] = _without_venvs(offered.get("PATH", os.defpath))
        sought = {word for name in offered for word in (*_beginnings(name), *_endings(name))}
        words = _found_in(files, sought)
        settings, of_the_machine, withheld = {}, {}, []
        for name, value in sorted(offered.items()):
            is_read = _SETTING.fullmatch(name) or words & _beginnings(name)
            is_job, is_machine = _OF_THE_JOB.fullmatch(name), _OF_THE_MACHINE.fullmatch(name)
            is_location = _LOCATION.fullmatch(name) and not is_job
            if _FLAGS.fullmatch(name) or (is_read and not (is_job or is_machine or "/" in value)):
                settings[name] = value
            elif is_read or is_machine or is_location or (words & _endings(name) and not is_job):
                of_the_machine[name] = value
            else:
                withheld.append(name)
        return cls(settings, of_the_machine, tuple(withheld))

    def environ(self) -> dict[str, str]:
        access = {name: value for name, value in os.environ.items() if _ACCESS.fullmatch(name)}
        dated = {"SOURCE_DATE_EPOCH": self.time} if self.time else {}
        return {**dated, **self.settings, **self.of_the_machine, **access}


def hashed(variables: Mapping[str, str]) -> dict[str, str]:
    """A value can hold a path or a credential, so it is never stored."""
    return {name: storage.digest(value) for name, value in variables.items()}


def _without_venvs(path: str) -> str:
    """A build must not depend on the venv that happens to be active, or that torchwheel is in."""
    folders = (Path(entry) for entry in dict.fromkeys(path.split(os.pathsep)))
    kept = (it for it in folders if it.is_absolute() and not os.path.exists(it / "../pyvenv.cfg"))  # noqa: PTH110 - it may be unreadable
    return environ.search_path(*kept)


def _beginnings(name: str) -> set[bytes]:
    """`KERNEL_` names `KERNEL_TILE` too, since the code may put the name together."""
    return {os.fsencode(name[: end.end()]) for end in re.finditer(r"(?<=[^_])_|$", name)}


def _endings(name: str) -> set[bytes]:
    """So does `_TILE`, but too often by chance for another machine to be held to it."""
    return {os.fsencode(name[start.start() :]) for start in re.finditer(r"_(?=[^_])", name)}


def _found_in(files: Iterable[tuple[Path, str]], sought: set[bytes]) -> set[bytes]:
    found: set[bytes] = set()
    for top, name in files:
        if _SCRIPT.search(name) or not _NEVER_RUN_BY_A_BUILD.search(name):
            found |= sought.intersection(_words_in(top / name))
    return found


def _words_in(path: Path) -> Iterator[bytes]:
    if not path.is_file():
        return
    with path.open("rb") as file:
        while (chunk := file.read(_CHUNK) + file.readline(_CHUNK)) and b"\0" not in chunk:
            yield from set(chunk.translate(_WORDS_ALONE).split())
