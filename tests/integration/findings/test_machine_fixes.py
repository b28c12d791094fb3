"""The machine, its network or its Python is at fault, and the printed fix mends it."""

import shlex
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.advice import proves, set_keys
from support.managed import managed_project
from support.projects import QUICK, SOURCE, Project
from support.stubs import make_wheel, script, stub_torch
from torchwheel.system import storage


@dataclass
class Mounting(Project):
    """Its commands find an empty file system of that size over that folder."""

    folder: Path
    size: str | None

    def start(self, *arguments):
        if subprocess.run(["unshare", "-rm", "true"], check=False).returncode:
            pytest.skip("no file system can be mounted here")
        self.folder.mkdir(exist_ok=True)
        mount = shlex.join(["mount", "-ttmpfs", f"-osize={self.size}", "none", str(self.folder)])
        steps = f'{mount if self.size else ":"} && exec "$@"'
        command = ["unshare", "-rm", "sh", "-c", steps, "sh", sys.executable, "-Pm", "torchwheel"]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([*command, *arguments], cwd=self.root, env=self.env, **streams)


@proves("disk-full")
def test_a_full_disk(project):
    fix = yield (
        project := Mounting(project.root, project.env, project.root / ".torchwheel", "64k")
    )
    fix.part("free some space")
    project.size = "200m"


@proves("uv-cache")
def test_uvs_cache_is_a_file(project, tmp_path):
    project.env["UV_CACHE_DIR"] = str(project.root / "pyproject.toml/cache")
    fix = yield project
    project.env[fix.part(r"set (\w+) to a folder")] = str(tmp_path / "other")


@proves("compiler-cache")
def test_the_compilers_cache_is_a_file(tmp_path, stub_env):
    project = managed_project(tmp_path / "project", stub_env, QUICK)
    compiles = 'subprocess.run([os.environ["CC"], "-c", source, link[0]], check=True)'  # no link
    project.replace(
        "backend.py",
        "        subprocess.run(",
        f"        {compiles}\n        subprocess.run(",
    )
    (tmp_path / "cache/toolchains").symlink_to(storage.cache_folder() / "toolchains")
    (tmp_path / "cache/ccache").touch()
    project.env["TORCHWHEEL_CACHE_DIR"] = str(tmp_path / "cache")
    fix = yield project
    project.env[fix.part(r"set (\w+) to a folder")] = str(storage.cache_folder())


@proves("out-of-memory")
def test_a_compile_that_does_not_fit_even_alone(cmake_project, tmp_path):
    dies = f'case "$*" in *demo.c*) [ -e {tmp_path}/memory ] || exit 137 ;; esac; exec cc "$@"'
    cmake_project.env |= {"CC": str(script(tmp_path / "hungry-cc", dies)), "MAX_JOBS": "2"}
    fix = yield cmake_project
    (tmp_path / fix.part("give the machine more (memory)")).touch()


@proves("memory-refused")
def test_a_limit_on_the_compilers_memory(cmake_project, tmp_path):
    limited = 'case "$*" in *demo.c*) ulimit -v 100000 ;; esac; exec cc "$@"'
    compiler = script(tmp_path / "limited-cc", limited)
    cmake_project.env |= {"CC": str(compiler), "MAX_JOBS": "1"}
    table = "#define A(x) x, x, x, x, x, x, x, x, x, x\nint table[] = {A(A(A(A(A(A(1))))))};"
    fix = yield cmake_project.write({"csrc/demo.c": SOURCE + table})
    script(compiler, f'{fix.part("raise `(.*?)`")} unlimited; exec cc "$@"')


@proves("download")
def test_a_download_that_is_cut(project, index):
    index.cut = "torch-2.13.0"
    fix = yield project
    fix.part("check the network")
    index.cut = None


@proves("index-refuses")
@pytest.mark.parametrize("place", ["in its URL", "~/.netrc"])
def test_an_index_that_wants_a_login(project, index, tmp_path, place):
    make_wheel(index.variant("private"), "secret", "1")
    project.env["PIP_FIND_LINKS"] = str(stub_torch(tmp_path / "house").parent)
    project.replace("pyproject.toml", '"wheel"', '"wheel", "secret"')
    index.login, url = "me:open", f"{index.url}/whl/private"
    fix = yield project.configure(f'extra-indexes = "{url}"')
    if fix.part(place) == "in its URL":
        project.replace("torchwheel.toml", "://", "://me:open@")
    else:
        (tmp_path / ".netrc").write_text("machine 127.0.0.1 login me password open\n")
        project.env["HOME"] = str(tmp_path)


@proves("package-not-found")
def test_a_requirement_that_no_index_has(project, tmp_path):
    make_wheel(tmp_path / "house", "helper", "1")
    fix = yield project.replace("pyproject.toml", '"wheel"', '"wheel", "helper"')
    yield fix.part("--find-links"), tmp_path / "house"


@proves("conflict")
@pytest.mark.parametrize("way", ["loosen", "`overrides`", "`torch`"])
def test_a_requirement_that_torch_contradicts(project, index, way):
    for release, version in (("2.13.0", "2"), ("2.12.1", "1")):
        make_wheel(index.default, "helper", version)
        stub_torch(index.variant("cpu"), release, requires=[f"helper=={version}"])
    fix = yield project.replace("pyproject.toml", '"wheel"', '"wheel", "helper<2"')
    if fix.part(way) == "loosen":
        project.replace("pyproject.toml", "helper<2", "helper")
    else:
        set_keys(project, 'overrides = "helper<2"' if way == "`overrides`" else 'torch = "2.12.1"')


@proves("python-without-headers")
@pytest.mark.parametrize("way", ["install them", "set (toolchain = \\S+),"])
def test_a_python_without_headers(tmp_path, stub_env, way):
    files = QUICK | {"src/demo/_C.c": f"#include <Python.h>\n{SOURCE}"}
    project = managed_project(tmp_path / "project", stub_env, files, 'toolchain = "host"')
    headers = '"-I" + __import__("sysconfig").get_path("include")'
    project.replace("backend.py", "link = [", f"link = [{headers}, ")
    project = Mounting(project.root, project.env, Path(sysconfig.get_path("include")), "64k")
    fix = yield project
    if way == "install them":
        fix.part(way)
        project.size = None
    else:
        set_keys(project, fix.part(way))
        yield [fix.part("--force")]
