"""The machine's SYCL compiler: which one, how a build finds it, and whether it will do."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from torchwheel.errors import BuildError
from torchwheel.install import Venv
from torchwheel.plan import Cell
from torchwheel.system import environ, storage
from torchwheel.toolchain.installed import InstalledToolkit
from torchwheel.toolchain.model import Compiler, ask, host_setting

_OPEN_SOURCE_OFFSET = 2019  # from the major of dpclang++ to the year of oneAPI, as torch has it
_EMPTY_KERNEL = """\
#include <sycl/sycl.hpp>
void run(sycl::queue &queue) { queue.single_task([] {}); }
"""


@dataclass(frozen=True)
class XpuToolkit(InstalledToolkit):
    """It is hidden from no other build, since icpx and oneAPI's variables also serve the CPU."""

    name = "icpx"
    programs = ("icpx", "dpclang++")
    home_variables = ("CMPLR_ROOT", "SYCL_ROOT")

    @classmethod
    def product(cls, _cell: Cell) -> str:
        return "Intel's Deep Learning Essentials, in the release that torch was built with"

    @classmethod
    def usual_homes(cls, cell: Cell) -> list[Path]:
        own = storage.with_home("~/intel/oneapi")
        roots = (host_setting(cell.target, "ONEAPI_ROOT"), "/opt/intel/oneapi", own)
        return [Path(root, "compiler", "latest") for root in roots if root]

    @classmethod
    def version_of(cls, _home: Path, program: Path) -> Version | None:
        if not (said := re.search(r"(\d+)(\.\d+\.\d+)", ask(program, "--version"))):
            return None
        offset = _OPEN_SOURCE_OFFSET if program.name == "dpclang++" else 0
        return Version(f"{int(said[1]) + offset}{said[2]}")

    def match(self, cell: Cell) -> None:
        if cell.target.archs and not self._has_ocloc(cell):
            raise BuildError(
                "this machine has no ocloc, with which icpx compiles for `archs`",
                fix="install the package intel-ocloc, or put its ocloc on the PATH",
            )

    def match_torch(self, cell: Cell, build_env: Venv) -> None:
        """Each year of oneAPI has its own libsycl."""
        text = storage.read_stamp(build_env.site_packages / "torch" / "version.py") or ""
        noted = re.search(r"""(?m)^xpu\b[^=\n]*=\s*['"](\d{4})(\d\d)""", text)
        if not (noted and self.version):
            return
        wanted = Version(f"{noted[1]}.{noted[2]}")
        problem = f"{self.program} is oneAPI {self.version}, but torch {cell.torch} has {wanted}"
        if self.version.major != wanted.major:
            cause = "the wheel would need another libsycl than torch's"
            raise BuildError(problem, cause=cause, fix=self.how_to_get(cell))
        if self.version.minor != wanted.minor:
            build_env.uv.runner.log.note(f"{problem}; an older one usually works, a newer may not")

    def doubts(self, cell: Cell) -> list[str]:
        lack = "there is no ocloc (package intel-ocloc), which torch's SyclExtension needs"
        return [] if self._has_ocloc(cell) else [lack]

    def _has_ocloc(self, cell: Cell) -> bool:
        path = environ.search_path(self.program.parent, host_setting(cell.target, "PATH"))
        return shutil.which("ocloc", path=path) is not None

    def applied_to(self, env: dict[str, str], _compiler: Compiler) -> dict[str, str]:
        """Setuptools finds it on the PATH, and `find_package(Torch)` by those variables."""
        homes = dict.fromkeys(self.home_variables, str(self.home))
        return env | homes | {"PATH": self.first_on_path(env)}

    def trial(self, cell: Cell) -> tuple[str, str, Sequence[str]]:
        """It links, since only then is a kernel compiled for a device."""
        devices = ",".join(map(str, cell.target.archs))
        ahead = ["-fsycl-targets=spir64_gen", "-Xs", f"-device {devices}"] if devices else []
        return "empty.cpp", _EMPTY_KERNEL, ["-fsycl", *ahead, "-fPIC", "-shared", "-oempty.so"]

    def refused_archs(self, cell: Cell, output: str) -> BuildError | None:
        if lacking := re.findall(r"Failed to parse target : (\S+)", output):
            return BuildError(
                f"ocloc cannot compile for arch {', '.join(lacking)}",
                fix=f"change `archs` in [targets.{cell.target.name}] to names that "
                "`ocloc compile --help` lists, or install a newer intel-ocloc",
            )
        return None
