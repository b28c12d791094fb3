"""Tests that follow a diagnosis's advice, and the projects that they break first."""

import functools
import re
import subprocess
import sys
import tomllib

import pytest
import tomlkit

from support.managed import LOADS
from support.projects import CMAKE, CONFIG, PYPROJECT, QUICK, SOURCE, Project
from torchwheel.findings.diagnosis import diagnoses
from torchwheel.system import locks, storage

SETUP_PY = """\
import torch
from setuptools import Extension, find_namespace_packages, setup
home = torch.__path__[0]
extension = Extension(
    "demo._C", ["csrc/demo.c"], include_dirs=[home + "/include"], extra_compile_args=[],
    extra_objects=[home + "/lib/libc10.so"],
)
setup(packages=["demo"], package_dir={"": "src"}, ext_modules=[extension])
"""
MESON_BUILD = """\
project('demo', 'c')
python = import('python').find_installation(pure: false)
home = run_command(python, '-c', 'import torch; print(torch.__path__[0])', check: true).stdout().strip()
shared_module(
  '_C', 'csrc/demo.c', name_prefix: '', c_args: ['-I' + home / 'include'],
  link_args: home / 'lib/libc10.so', install: true, install_dir: python.get_install_dir() / 'demo',
)
python.install_sources('src/demo/__init__.py', subdir: 'demo')
"""  # noqa: E501
HATCH_TABLES = """\
[tool.hatch.build.hooks.custom]
[tool.hatch.build.targets.wheel]
sources = ["src"]
include = ["src/demo/*.py", "src/demo/*.so"]
"""
HATCH_HOOK = """\
import os, subprocess, torch
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
class Hook(BuildHookInterface):
    def initialize(self, version, build_data):
        home = torch.__path__[0]
        inputs = ["csrc/demo.c", f"-I{home}/include", f"{home}/lib/libc10.so"]
        subprocess.run([os.environ["CC"], "-shared", "-fPIC", *inputs, "-osrc/demo/_C.so"], check=True)
        build_data.update(pure_python=False, infer_tag=True)
"""  # noqa: E501
_COMMON = {
    "torchwheel.toml": CONFIG.format(keys="", target="cpu"),
    "src/demo/__init__.py": LOADS,
    "csrc/demo.c": SOURCE,
}


def _pyproject(requirement, backend):
    return PYPROJECT.format(requires=f'"{requirement}"', backend=f'build-backend = "{backend}"')


# Each links the stub torch, and has its package in src/demo.
BACKENDS = {
    "own": QUICK,
    "cmake": CMAKE,
    "setuptools": _COMMON
    | {"pyproject.toml": _pyproject("setuptools", "setuptools.build_meta"), "setup.py": SETUP_PY},
    "meson": _COMMON
    | {"pyproject.toml": _pyproject("meson-python", "mesonpy"), "meson.build": MESON_BUILD},
    "hatchling": _COMMON
    | {
        "pyproject.toml": _pyproject("hatchling", "hatchling.build") + HATCH_TABLES,
        "hatch_build.py": HATCH_HOOK,
    },
}


def serve(index, *requirements):
    """Put real wheels on the loopback index. They are downloaded once for each machine.

    Options of pip, such as `--platform`, may stand among the requirements.
    """

    def download(folder):
        command = [sys.executable, "-m", "pip", "download", "--only-binary=:all:", "--quiet"]
        subprocess.run([*command, "--dest", folder, *requirements], check=True)

    name = storage.digest(requirements, sys.version_info[:2])
    for wheel in locks.fill_once(storage.cache_folder() / "test-wheels" / name, download).glob(
        "*.whl"
    ):
        if not (index.default / wheel.name).exists():
            (index.default / wheel.name).symlink_to(wheel)


def project_of(backend, tmp_path, stub_env, index):
    if backend == "meson":
        serve(index, "meson-python", "patchelf")
    if backend == "hatchling":
        serve(index, "hatchling")
    return Project(tmp_path / "project", stub_env).write(BACKENDS[backend])


def append(project, name, text):
    return project.write({name: f"{(project.root / name).read_text()}\n{text}\n"})


def set_keys(project, text):
    """Add top-level keys to the configuration, or replace them."""
    config = tomllib.loads((project.root / "torchwheel.toml").read_text())
    return project.write({"torchwheel.toml": tomlkit.dumps(config | tomllib.loads(text))})


def error_of(project, *options):
    (build,) = project.run("build", "--json", *options, status=1).json["builds"]
    return build["error"]


class Fix(str):
    """The printed fix."""

    __slots__ = ()

    def part(self, pattern):
        found = re.search(pattern, self)
        assert found, f"{pattern!r} is not in {self!r}"
        return found[found.lastindex or 0]

    @property
    def snippets(self):
        """What stands in backticks, for the target `_C` in the package `demo`."""
        text = self.replace("<target>", "_C").replace("<package>", "demo")
        return re.findall(r"`([^`]+)`", text)


def proves(name, *, quick=False):
    """Make a test of a generator, which yields a broken project and is sent the printed fix.

    The build must fail with that diagnosis, and pass once the generator has applied the fix. It
    may yield once more, to give the second build's options.
    """
    cause = ".+".join(map(re.escape, re.split(r"\{[\w-]+\}", diagnoses()[name].cause)))

    def decorate(steps):
        @functools.wraps(steps)
        def test(**fixtures):
            running = steps(**fixtures)
            project = next(running)
            error = error_of(project)
            assert re.match(cause, error["cause"]), error
            assert not re.search(r"\{(?!libraries\})[\w-]+\}", error["cause"] + error["fix"]), error
            try:
                options = running.send(Fix(error["fix"]))
            except StopIteration:
                options = ()
            project.run("build", *options)
            assert project.dist()

        return test if quick else pytest.mark.lengthy(test)

    return decorate
