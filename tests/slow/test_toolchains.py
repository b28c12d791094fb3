"""The managed toolchain where it takes minutes or gigabytes: CUDA, cold caches, other Pythons."""

import io
import struct
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from support.classic import CLASSIC
from support.managed import (
    LOADS,
    cache_results,
    copy_of,
    dynamic_tags,
    library_of,
    managed_project,
    unversioned_needs,
)
from support.projects import CMAKE, REPOSITORY, Project
from support.stubs import stub_torch

ARCHS, CODE = '["Ampere", "9.0+PTX"]', {"sm_80", "sm_86", "sm_90", "compute_90"}
SOURCES = ("ops.cpp", "kernel.cu")
NO_MACHINE = dict.fromkeys(["CC", "CXX", "CUDACXX", "CUDA_HOME", "PATH"], "/nowhere")

SETUPTOOLS = {
    "setup.py": """\
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
setup(name="classic", version="1.0", packages=["classic"], cmdclass={"build_ext": BuildExtension},
      ext_modules=[CUDAExtension("classic._C", ["ops.cpp", "kernel.cu"])])
""",
    "classic/__init__.py": f"{LOADS}twice = torch.ops.classic.twice\n",
    **{name: CLASSIC[name] for name in (*SOURCES, "smoke.py")},
}
PLAIN_CMAKE = CMAKE | {
    "CMakeLists.txt": CMAKE["CMakeLists.txt"]
    .replace("demo C)", "demo C CUDA)")
    .replace("demo.c)", "demo.c kernel.cu)")
    .replace("INSTALL_RPATH_USE_LINK_PATH", "BUILD_WITH_INSTALL_RPATH"),
    "kernel.cu": CLASSIC["kernel.cu"],
}


def configured(project, target, torch, keys=""):
    config = f'torch = "{torch}"\n{keys}\n[targets.{target}]\narchs = {ARCHS}\n'
    return project.write({"torchwheel.toml": config})


def gpu_code(library):
    """The archs in the first container of the fatbin."""
    data = ELFFile(io.BytesIO(library)).get_section_by_name(".nv_fatbin").data()
    start, size = struct.unpack_from("<6xHQ", data)
    found, at = set(), start
    while at < start + size:
        kind, header, payload, arch = struct.unpack_from("<H2xIQ12xI", data, at)
        found.add(f"{'compute' if kind == 1 else 'sm'}_{arch}")
        at += header + payload
    return found


@pytest.mark.real_torch
@pytest.mark.parametrize(("target", "torch"), [("cu128", "2.10.0"), ("cu132", "2.16.0")])
def test_the_kernels_build(tmp_path, real_env, target, torch):
    project = Project(tmp_path, real_env)
    project.git("clone", "--quiet", REPOSITORY, ".")
    configured(project, target, torch, 'stable-abi = "2.10"\nsmoke = "tests/smoke.py"')
    (build,) = project.run("build", "--json").json["builds"]
    assert {"smoke script", "glibc 2.28"} <= set(build["checked"])
    assert f"nvcc {target[2:4]}.{target[4]}." in project.member("dist-info/torchwheel.json")
    assert gpu_code(library_of(project)) == CODE


@pytest.mark.real_torch
@pytest.mark.parametrize(("target", "torch"), [("cu128", "2.10.0"), ("cu130", "2.13.0")])
@pytest.mark.parametrize("files", [CLASSIC, SETUPTOOLS], ids=["find_package", "setuptools"])
def test_archs_reach_the_backend(tmp_path, real_env, files, target, torch):
    project = Project(tmp_path / "project", real_env | NO_MACHINE).write(files)
    configured(project, target, torch, 'smoke = "smoke.py"')
    (build,) = project.run("build", "--json").json["builds"]

    library = library_of(project)
    assert gpu_code(library) == CODE
    assert {"smoke script", "glibc 2.28"} <= set(build["checked"])
    assert not {"DT_RPATH", "DT_RUNPATH"} & dynamic_tags(library)
    assert not [name for name in unversioned_needs(library) if name.startswith(("_ZSt", "_ZNSt"))]
    assert cache_results(copy_of(project, tmp_path / "clone"), "kernel.cu") == ["hit"]


@pytest.mark.real_torch
def test_a_second_and_third_python_compile_nothing(tmp_path, real_env):
    """Each Python has its own torch, and so its own copy of the headers."""
    salted = {name: f"{CLASSIC[name]}int salt_{uuid.uuid4().hex};\n" for name in SOURCES}
    project = Project(tmp_path / "project", real_env).write(CLASSIC | salted)
    pythons = ["3.11", "3.12", "3.13"]
    configured(project, "cu130", "2.13.0", f'python = {pythons}\nsmoke = "smoke.py"')

    results = cache_results(project, (*SOURCES, "CMakeCUDACompilerABI.cu"))

    assert results[1:] == ["miss"] * 2 + ["hit"] * 6  # the first is CMake's own trial
    assert [name.split("-")[2] for name in project.dist()] == ["cp311", "cp312", "cp313"]


def test_an_unheard_of_cuda_builds(tmp_path, stub_env, index):
    """With a stub torch from its index, and the real toolkit."""
    stub_torch(index.variant("cu135"), variant="cu135")
    del stub_env["UV_DEFAULT_INDEX"], stub_env["UV_CACHE_DIR"]
    project = managed_project(tmp_path / "my project", stub_env | NO_MACHINE, PLAIN_CMAKE)
    configured(project, "cu135", "2.13.0").run("build")
    assert "nvcc 13.5." in project.member("torchwheel.json")
    assert gpu_code(library_of(project)) == CODE
    project.run("build", NVCC_APPEND_FLAGS="-gencode=arch=compute_75,code=sm_75")
    assert gpu_code(library_of(project)) == CODE | {"sm_75"}


@pytest.fixture
def cache_server():
    """All that ccache asks of an HTTP server."""
    stored = {}

    class Handler(BaseHTTPRequestHandler):
        def do_PUT(self):
            stored[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
            self.do_HEAD()

        def do_HEAD(self):
            self.send_response(200 if self.path in stored else 404)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(stored.get(self.path, b""))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_two_cold_caches_share_compiles_through_a_server(tmp_path, stub_env, index, cache_server):
    stub_torch(index.variant("cu128"), variant="cu128")
    env = stub_env | NO_MACHINE
    first = configured(managed_project(tmp_path / "first", env, PLAIN_CMAKE), "cu128", "2.13.0")
    first.env["CCACHE_REMOTE_STORAGE"] = cache_server
    second = copy_of(first, tmp_path / "the/second")
    sources = ("demo.c", "kernel.cu")
    assert cache_results(first, sources, TORCHWHEEL_CACHE_DIR=tmp_path / "one") == ["miss"] * 2
    assert cache_results(second, sources, TORCHWHEEL_CACHE_DIR=tmp_path / "t wo") == ["hit"] * 2


def test_a_python_that_the_machine_lacks_comes_from_conda_forge(tmp_path, stub_env):
    env = stub_env | {"PYENV_ROOT": str(tmp_path), "UV_PYTHON_INSTALL_DIR": str(tmp_path)}
    project = managed_project(tmp_path / "project", env | NO_MACHINE, keys='python = "3.14t"')
    (build,) = project.run("build", "--json").json["builds"]
    assert "-cp314-cp314t-" in build["file"]
    assert "glibc 2.28" in build["checked"]
    assert "toolchains/python3.14t-" in project.work("build-env/pyvenv.cfg").read_text()


def test_the_systems_python_headers_compile(tmp_path, stub_env):
    """Debian keeps pyconfig.h apart from the rest."""
    if not (headers := next(Path("/usr/include").glob("python3.*/Python.h"), None)):
        pytest.skip("this machine has no system Python with headers")
    keys = f'python = "{headers.parent.name.removeprefix("python")}"'
    project = managed_project(tmp_path / "project", stub_env, keys=keys)
    project.replace("csrc/demo.c", "#include", "#include <Python.h>\n#include")
    project.run("build", CFLAGS=f"-I{headers.parent}")
    assert len(project.dist()) == 1
