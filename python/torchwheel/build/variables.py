"""Which of the user's variables reach a build. Each one that does is an input of its wheel."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from torchwheel.system import environ, storage

# Compilers, CMake, torch and the backends read these by themselves.
_SETTING = re.compile(
    r"\w*FLAGS|SKBUILD_\w+|CMAKE_\w+|\w*(PRETEND_VERSION|DYNAMIC_VERSIONING|PDM_BUILD)\w*"
    r"|(TORCH|PYTORCH|SETUPTOOLS|HATCH|MESON|MATURIN|CCCL)_\w+"
)
# These say where a machine keeps its tools, and how it reaches the network.
_OF_THE_MACHINE = re.compile(
    r"HOME|USER|LOGNAME|LANG|LC_\w+|TZ|TMP|TEMP|TMPDIR|NETRC|SOURCE_DATE_EPOCH"
    r"|\w*PATH|\w+ROOT|\w+_(DIR|HOME|PREFIX|LAUNCHER)|(?i:\w+_proxy)|SSL_\w+|\w+_CA_BUNDLE"
    r"|CC|CXX|CPP|AR|AS|LD|NM|RANLIB|STRIP|OBJCOPY|LD(CXX)?SHARED|CUDA\w*|NVCC_CCBIN"
    r"|(GIT|S?CCACHE|DISTCC|CARGO|RUSTUP|NIX|PYENV|VCPKG|CONAN)_\w+|PKG_CONFIG\w*"
)
# A project may read these, but they differ from one CI job or container to the next.
_OF_THE_JOB = re.compile(
    r"CI|SHELL|TERM|HOSTNAME|(CI|GITHUB|RUNNER|ACTIONS|BUILDKITE|SLURM|NVIDIA|NV|NOX|XDG)_\w+"
    r"|\w*(TOKEN|PASSWORD|SECRET|CREDENTIAL|_KEY)\w*"
)
# The first four change with every command, and torchwheel sets the others.
_WITHHELD = {"_", "PWD", "OLDPWD", "SHLVL", "MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL"}
_AGENT = "SSH_AUTH_SOCK"  # new at each login, and it can only let a download through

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

    @classmethod
    def read_by(cls, files: Iterable[tuple[Path, str]]) -> Self:
        """Code can read any variable, as in `USE_FP8=1 torchwheel build`, but has to name it."""
        offered = {k: v for k, v in environ.inherited().items() if k not in _WITHHELD}
        offered["PATH"] = _without_venvs(offered.get("PATH", os.defpath))
        named = _named_in(files, offered)
        settings, of_the_machine, withheld = {}, {}, []
        for name, value in sorted(offered.items()):
            is_setting, is_of_the_job = _SETTING.fullmatch(name), _OF_THE_JOB.fullmatch(name)
            is_of_the_machine = _OF_THE_MACHINE.fullmatch(name) and not is_of_the_job
            if not (is_setting or is_of_the_machine or name in named):
                withheld.append(name)
            elif name.endswith("FLAGS") or not (is_of_the_machine or is_of_the_job or "/" in value):
                settings[name] = value
            else:
                of_the_machine[name] = value
        of_the_machine.pop(_AGENT, None)
        return cls(settings, of_the_machine, tuple(withheld))

    def environ(self) -> dict[str, str]:
        agent = {_AGENT: os.environ[_AGENT]} if _AGENT in os.environ else {}
        return {**self.settings, **self.of_the_machine, **agent}


def hashed(variables: Mapping[str, str]) -> dict[str, str]:
    """A value can hold a path or a credential, so it is never stored."""
    return {name: storage.digest(value) for name, value in variables.items()}


def _without_venvs(path: str) -> str:
    """A build must not depend on the venv that happens to be active, or that torchwheel is in."""
    folders = (Path(entry) for entry in dict.fromkeys(path.split(os.pathsep)))
    kept = (it for it in folders if it.is_absolute() and not os.path.exists(it / "../pyvenv.cfg"))  # noqa: PTH110 - it may be unreadable
    return environ.search_path(*kept)


def _named_in(files: Iterable[tuple[Path, str]], names: Iterable[str]) -> set[str]:
    """`KERNEL_` names `KERNEL_TILE` too, since the code may put the name together."""
    spellings = {
        name: {os.fsencode(name[: end.end()]) for end in re.finditer(r"(?<=[^_])_|$", name)}
        for name in names
    }
    sought, found = set[bytes]().union(*spellings.values()), set[bytes]()
    for top, name in files:
        if _SCRIPT.search(name) or not _NEVER_RUN_BY_A_BUILD.search(name):
            found |= sought.intersection(_words_in(top / name))
    return {name for name, ways in spellings.items() if ways & found}


def _words_in(path: Path) -> Iterator[bytes]:
    if not path.is_file():
        return
    with path.open("rb") as file:
        while (chunk := file.read(_CHUNK) + file.readline(_CHUNK)) and b"\0" not in chunk:
            yield from set(chunk.translate(_WORDS_ALONE).split())
