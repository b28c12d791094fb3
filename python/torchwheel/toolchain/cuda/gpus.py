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
from torchwheel.variants import Arch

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
# Once the script has asked for a GPU's arch, a compile for the first alone is taken to follow that.
_WIDENS_THE_FIRST = """\
if grep -qsE '{question}' {asked}; then
  _named=$(printf '%s\\n' "$@" | grep -oE '(^|[=,[])(sm|compute)_[0-9]+[af]?' | cut -d_ -f2 | sort -u)
  [ "$_named" = {first} ] && set -- "$@" {codes}
fi
"""  # noqa: E501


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
        return [
            *dict.fromkeys(f"{it.major}.{it.minor}" for it in sorted(Arch.among(self.target.archs)))
        ]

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

    def for_every_arch(self) -> str:
        """Shell code for a wrapper of nvcc, which makes "this machine's GPU" mean `archs`."""
        codes = " ".join(
            f"-gencode=arch=compute_{arch.sm},code={kind}_{arch.sm}"
            for arch in Arch.among(self.target.archs)
            for kind in (("sm", "compute") if arch.ptx else ("sm",))
        )
        self._folder.mkdir(exist_ok=True)
        asked = shlex.quote(str(self._folder / "asked"))
        code = _REPLACES_NATIVE.format(codes=codes, note=f"echo {_NATIVE} >>{asked}")
        if len(self.capabilities) > 1:
            first, question = self.capabilities[0].replace(".", ""), _GIVES_AN_ARCH.pattern
            code += _WIDENS_THE_FIRST.format(
                question=question, asked=asked, first=first, codes=codes
            )
        return code

    def note(self) -> str | None:
        """For the summary, if the build has asked anything."""
        if not (asked := self._asked()):
            return None
        is_widened = self.target.is_managed and self.question_for_an_arch()
        widened = "; what it compiles for the first alone is compiled for all" if is_widened else ""
        return (
            f"the build's questions about the GPU were answered from `archs` "
            f"({', '.join(self.capabilities)}), not by this machine: {', '.join(asked)}{widened}"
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
