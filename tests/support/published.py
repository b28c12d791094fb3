"""Other people's files, downloaded when a test runs, and the manual's configurations for them."""

import functools
import os
import re
import shlex
import sys
import tomllib

from pypi_simple import PYPI_SIMPLE_ENDPOINT, PyPISimple
from uv import find_uv_bin

from support.projects import REPOSITORY, execute
from torchwheel.indexes.settings import IndexSettings
from torchwheel.system import archives, locks, storage

# Their code is run, so it has to be the code that the tests were written for.
SHA256 = {
    "torchfx 0.8.0": "7f6958ae09806ee90c1c6a5fafe700f27b69f5d705e07a0d01619638ea339802",
    "torch-scatter 2.1.2": "69b3aa435f2424ac6a1bfb6ff702da6eb73b33ca0db38fb26989c74159258e47",
    "xxhash 3.5.0": "84f2caddf951c9cbf8dc2e22a89d4ccf5d86391ac6418fe81e3c67d0cf60b45f",
    "vLLM 0.28.0": "ac96dd0ec5be9c13f2aa4bfb50498c4727110406f6e4980b58a4097e4d18634a",
}


def documented_configuration(heading):
    manual = (REPOSITORY / "docs/examples.md").read_text(encoding="utf-8")
    return re.search(rf"## {re.escape(heading)}\n.*?```toml\n(.*?)```", manual, re.DOTALL)[1]


def download(release, folder, sha256=None):
    name, version = release.lower().split()
    settings = IndexSettings.from_environment()
    with PyPISimple(settings.mirror or PYPI_SIMPLE_ENDPOINT) as index:
        index.s.verify = settings.certificates or True
        files = index.get_project_page(name).packages
        (sdist,) = (f for f in files if (f.version, f.package_type) == (version, "sdist"))
        index.download_package(sdist, archive := folder / sdist.filename, verify=False)
    assert storage.sha256_of(archive) == (sha256 or SHA256[release])
    return archive


@functools.cache
def known_wheels(table):
    """What a table in tests/slow says of each wheel."""
    return tomllib.loads((REPOSITORY / f"tests/slow/{table}.toml").read_text(encoding="utf-8"))


def published_wheel(name):
    """A wheel of one of those tables. It is downloaded once for each machine."""

    def fill(folder):
        tables = map(known_wheels, ["published_wheels", "labelled_wheels", "other_platforms"])
        sha256 = next(table[name]["sha256"] for table in tables if name in table)
        with PyPISimple(IndexSettings.from_environment().mirror or PYPI_SIMPLE_ENDPOINT) as index:
            packages = index.get_project_page(name.partition("-")[0]).packages
            index.download_package(next(p for p in packages if p.filename == name), folder / name)
        assert storage.sha256_of(folder / name) == sha256

    return locks.fill_once(storage.cache_folder() / "test-wheels" / name, fill) / name


def unpack(release, folder, sha256=None):
    archives.unpack(archive := download(release, folder, sha256), folder)
    return folder / archive.name.removesuffix(".tar.gz")


def digests(root):
    """Of each file but those that a build makes."""
    made = {".torchwheel", "dist", "__pycache__"}
    files = (path for path in root.rglob("*") if path.is_file() and made.isdisjoint(path.parts))
    return {path: storage.sha256_of(path) for path in files}


def venv_with_torch(folder, build, *wheels, python=sys.executable):
    """A new venv with the torch of an entry of `build --json`. Returns its Python."""
    words = shlex.split(build["install"])
    torch = words[next(n for n, word in enumerate(words) if word.startswith("torch==")) :]
    execute(find_uv_bin(), "venv", "--python", python, folder)
    execute(find_uv_bin(), "pip", "install", "--python", folder, *wheels, *torch)
    return folder / "bin/python"


def pip_install(python, *arguments):
    """Without the machine's settings, so it asks no index but the one that is named."""
    pip = [sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check"]
    env = os.environ | {"PIP_CONFIG_FILE": os.devnull}
    execute(*pip, "--python", python, "install", *arguments, env=env)
