"""Programs from conda-forge for the tests' own use, installed once for each machine."""

import subprocess
import sys

from torchwheel.system import locks
from torchwheel.toolchain.conda import HERE, Packages, toolchains_folder


def conda_programs(*specs):
    """The folder that holds them. It lies among the toolchains, so `torchwheel clean` frees it."""

    def install(folder):
        script, cache = HERE / "scripts/install.py", toolchains_folder() / "conda"
        subprocess.run([sys.executable, "-P", script, cache, folder, *specs], check=True)

    return locks.fill_once(Packages("test-programs", specs).folder, install) / "bin"
