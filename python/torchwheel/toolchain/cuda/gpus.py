"""The GPUs that a CUDA build is told of: one for each of `archs`, whatever the builder has."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from torchwheel.install import Venv
from torchwheel.plan import Target
from torchwheel.system import environ, storage
from torchwheel.toolchain.wrappers import Wrappers

NO_GPU = "TORCHWHEEL_NO_GPU"  # in a target's `env`, it has the build told of none

_INSIDE = Path(__file__).with_name("inside")
_MODULE = "torchwheel_gpus"
# A .pth file reaches also a Python that is started with -I, or with a PYTHONPATH of the project's.
_AT_START = f'import os; "TORCHWHEEL_GPUS" in os.environ and __import__("{_MODULE}").install()\n'
_GIVES_AN_ARCH = re.compile(r"capability|properties|compute_cap")
_NATIVE = "nvcc -arch=native"
_SAYS_NATIVE = re.compile(rb"(-arch|--gpu-architecture)[= ]native\b")
_REPLACES_NATIVE = """\
case "$*" in *native*)
  _last=
  for _word do
    shift
    case $_last$_word in
      -arch | --gpu-architecture) _last=$_word=; continue ;;
      -arch=native | --gpu-architecture=native) set -- "$@" {codes}; {note} ;;
      *) set -- "$@" "$_last$_word" ;;
    esac
    _last=
  done
esac
"""


@dataclass(frozen=True)
class StandInGpus:
    """For the build of `target` in the work folder `work`."""

    target: Target
    work: Path

    @property
    def capabilities(self) -> list[str]:
        """The oldest is first, since code for it runs on the most GPUs."""
        if self.target.env.get(NO_GPU, "0") not in {"", "0"}:
            return []
        return [*dict.fromkeys(f"{it.major}.{it.minor}" for it in sorted(self.target.archs))]

    def applied_to(self, env: dict[str, str], venv: Venv, cuda: Version) -> dict[str, str]:
        """Only a process with that environment, in that venv, gets the answers."""
        module = (_INSIDE / f"{_MODULE}.py").read_bytes()
        storage.write_atomically(venv.site_packages / f"{_MODULE}.py", module)
        storage.write_atomically(venv.site_packages / f"{_MODULE}.pth", _AT_START)
        self._folder.mkdir(exist_ok=True)
        command = shlex.join(map(str, [venv.python, "-I", _INSIDE / "nvidia_smi.py", cuda]))
        Wrappers(self.work).write(self._folder / "nvidia-smi", f'exec {command} "$@"')
        return env | {
            "PATH": environ.search_path(self._folder, env.get("PATH")),
            "TORCHWHEEL_GPUS": " ".join(self.capabilities),
            "TORCHWHEEL_GPUS_ASKED": str(self._folder / "asked"),
        }

    def in_place_of_native(self) -> str:
        """Shell code for a wrapper of nvcc, to which CMake passes its `native` on."""
        codes = [
            f"-gencode=arch=compute_{arch.sm},code={kind}_{arch.sm}"
            for arch in self.target.archs
            for kind in (("sm", "compute") if arch.ptx else ("sm",))
        ]
        self._folder.mkdir(exist_ok=True)
        note = f"echo {_NATIVE} >>{shlex.quote(str(self._folder / 'asked'))}"
        return _REPLACES_NATIVE.format(codes=" ".join(codes), note=note)

    def note(self) -> str | None:
        """For the summary, if the build has asked anything."""
        if not (asked := self._asked()):
            return None
        return (
            f"the build's questions about the GPU were answered from `archs` "
            f"({', '.join(self.capabilities)}), not by this machine: {', '.join(asked)}"
        )

    def question_for_an_arch(self) -> str | None:
        """One that may have left the build with only the first of several."""
        asked = self._asked() if len(self.capabilities) > 1 else []
        return next(filter(_GIVES_AN_ARCH.search, asked), None)

    def _asked(self) -> list[str]:
        asked = (storage.read_stamp(self._folder / "asked") or "").splitlines()
        # If every object was kept from the last build, only ninja's files tell how they were made.
        plans = (self.work / "build").rglob("build.ninja") if self.target.is_managed else ()
        asked += [_NATIVE for plan in plans if _SAYS_NATIVE.search(plan.read_bytes())]
        return [*dict.fromkeys(asked)] if self.capabilities else []

    @property
    def _folder(self) -> Path:
        return Wrappers(self.work).folder / "gpus"
