"""Put the real kernels.cu behind the ops' CPU tensors, in the venv of a finished cu130 build."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from support.projects import REPOSITORY, Project, execute

HERE = Path(__file__).parent
KERNELS = (REPOSITORY / "csrc/cuda/kernels.cu").read_text()
# A GPU faults on a misaligned load, and so does this.
FLAGS = ["-std=c++17", "-O1", "-fPIC", "-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"]


@dataclass
class OnHost:
    """The compiler, CUDA's headers and torch are those of the build in `built`."""

    built: Project
    folder: Path

    def __post_init__(self):
        self.venv = self.built.work("smoke-env")
        (self.site,) = self.venv.glob("lib/python*/site-packages")
        self.folder.mkdir()
        stable = ["-DTORCH_TARGET_VERSION=0x020a000000000000", f"-I{self.site}/torch/include"]
        self._compile("-c", *stable, REPOSITORY / "csrc/ops.cpp", HERE / "backend.cpp")

    def test(self, kernels, *arguments):
        """Run pytest on tests/kernels, with those kernels in place of the wheel's."""
        launch = r"simulator::launch(\1, \2, \3)"  # the one thing that is not C++
        (self.folder / "kernels.cpp").write_text(
            re.sub(r"(\w+)<<<(.*)>>>\((.*)\)", launch, kernels)
        )
        (library,) = self.site.glob("torchwheel_kernels/*.so")
        library.unlink()
        link = ["-shared", "-o", library, "ops.o", "backend.o", f"-L{self.site}/torch/lib"]
        self._compile("-include", HERE / "simulator.h", "kernels.cpp", *link, "-ltorch_cpu")
        command = [self.venv / "bin/pytest", "-q", "-p", "no:cacheprovider", *arguments]
        env = self.built.env | {"PYTHONPYCACHEPREFIX": str(self.venv / "bytecode")}
        tests = REPOSITORY / "tests/kernels"
        return subprocess.run(
            command, cwd=tests, env=env, capture_output=True, text=True, check=False
        )

    def _compile(self, *arguments):
        toolchain = self.built.work("toolchain")
        includes = [f"-I{REPOSITORY}/csrc", f"-I{toolchain}/cuda/include"]
        command = [toolchain / "bin/g++", *FLAGS, *includes, *arguments]
        execute(*command, cwd=self.folder, env=self.built.env | {"CCACHE_DISABLE": "1"})
