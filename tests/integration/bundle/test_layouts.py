"""However a project reaches its libraries, it gets those of the installed torch."""

import sysconfig

import pytest

from support.bundles import RELEASES, as_bundle, failure_in, members, run_in, site_with
from support.projects import REPOSITORY, SOURCE
from support.stubs import digits

PYTHON_H = f"-I{sysconfig.get_path('include')}"
TAG = f"cp{sysconfig.get_config_var('py_version_nodot')}"
FOR_THIS_PYTHON = f'config-settings = {{ tag = "{TAG}-{TAG}" }}'
TWO = RELEASES[1:]


def module(name):
    return f"""\
// {PYTHON_H}
#include <Python.h>
#include <stub.h>
static PyObject *answer(PyObject *self, PyObject *no) {{ return PyLong_FromLong(torch_release()); }}
static PyMethodDef methods[] = {{{{"answer", answer, METH_NOARGS, 0}}, {{0}}}};
static PyModuleDef definition = {{PyModuleDef_HEAD_INIT, "{name}", 0, -1, methods}};
PyMODINIT_FUNC PyInit_{name}(void) {{ return PyModule_Create(&definition); }}
"""


def generating(project, code):
    """`code` runs before each build, with `release` set."""
    script = f"import os, pathlib\nrelease = os.environ['TORCHWHEEL_TORCH_VERSION']\n{code}\n"
    project.write({"generate.py": script})
    return 'before-build = "python generate.py"\n'


def built(project):
    project.run("build")
    (wheel,) = project.root.glob("dist/*.whl")
    return wheel


EVERY_WAY = """\
import ctypes, importlib.machinery, importlib.resources, importlib.util, pathlib
import torch
from . import _C, _loader, version
here = pathlib.Path(__file__).parent
(by_glob,) = here.rglob("libglob*.so")
found = importlib.machinery.PathFinder().find_spec("_found", [str(here)])
made = importlib.util.module_from_spec(importlib.util.find_spec("demo._made"))
answers = [
    _C.answer(),
    torch.ops.load_library(here / "libpath.so").answer(),
    torch.ops.load_library(by_glob.resolve()).answer(),
    ctypes.cdll.LoadLibrary(found.origin).answer(),
    made.answer(),
    ctypes.CDLL(importlib.resources.files("demo") / "lib" / "z_top.so").answer(),
    ctypes.CDLL(str(here / "lib" / "z_via.so")).answer(),
    ctypes.CDLL(str(_loader.load_library("ours"))).answer(),
    _loader.import_extension("_theirs").answer(),
    version.DIGITS,
]
assert (here / "data.txt").samefile(pathlib.Path(_C.__file__).with_name("data.txt"))
assert pathlib.Path(version.__file__).parent == here
"""
SIBLINGS = "// -Lsrc/demo/lib -Wl,-rpath,$ORIGIN"


def test_every_way_to_a_library_leads_to_that_of_the_installed_torch(project, index, tmp_path):
    project.write(
        {
            "src/demo/__init__.py": EVERY_WAY,
            "src/demo/_loader.py": (
                REPOSITORY / "python/torchwheel/helpers/_loader.py"
            ).read_text(),
            "src/demo/data.txt": "the same for all",
            "src/demo/talk.py": '"""No LD_PRELOAD."""\nNAME = "_C"  # nor ffi.dlopen(NAME)\n',
            **{f"src/demo/{it}.c": module(it) for it in ("_C", "_made", "_theirs")},
            **{f"src/demo/{it}.c": SOURCE for it in ("libpath", "deep/libglob", "_found", "ours")},
            "src/demo/lib/a_plain.c": "int zero(void) { return 0; }",
            "src/demo/lib/b_core.c": SOURCE.replace("answer", "core"),
            "src/demo/lib/z_top.c": f"{SIBLINGS} -l:a_plain.so -l:b_core.so\n#include <stub.h>\n"
            "int zero(void), core(void);\n"
            "int answer(void) { return zero() + 2 * core() - torch_release(); }",
            # The same bytes for every release, but it has to find that release's core.
            "src/demo/lib/z_via.c": f"{SIBLINGS} -l:b_core.so\n"
            "int core(void);\nint answer(void) { return core(); }",
        }
    )
    keys = generating(
        project,
        "pathlib.Path('src/demo/version.py').write_text(f\"DIGITS = {release.replace('.', '')}\")",
    )
    wheel = built(as_bundle(project, index, keys=keys + FOR_THIS_PYTHON))

    for release in RELEASES:
        site = site_with(tmp_path / release, f"{release}+cpu", wheel)
        before = sorted(site.rglob("*"))
        assert run_in(site, "import demo; print(*set(demo.answers))") == digits(release)
        assert run_in(site, "import demo; print(demo._loader.build_info()['torch'])") == release
        assert sorted(site.rglob("*")) == before
    assert [*members(wheel, "a_plain.so")] == ["demo/lib/a_plain.so"]
    assert [*members(wheel, "data.txt")] == ["demo/data.txt"]
    assert len(members(wheel, "_loader.py")) == 1


def test_a_top_level_module_needs_no_package(project, index, tmp_path):
    project.write(
        {"src/demo/__init__.py": None, "src/demo/_C.c": None, "src/demo.c": module("demo")}
    )
    (project.root / "src/demo").rmdir()
    wheel = built(as_bundle(project, index, TWO, FOR_THIS_PYTHON))
    by_spec = (
        "import torch, ctypes, importlib.util\n"
        "print(ctypes.CDLL(importlib.util.find_spec('demo').origin).PyInit_demo is not None)"
    )

    for release in TWO:
        site = site_with(tmp_path / release, f"{release}+cpu", wheel)
        assert run_in(site, "import torch, demo; print(demo.answer())") == digits(release)
        assert run_in(site, "import torch; from demo import answer; print(answer())") == digits(
            release
        )
    assert run_in(site, f"import torch, demo\n{by_spec}") == "True"


@pytest.mark.lengthy
def test_releases_that_agree_share_a_copy(project, index, tmp_path):
    """The helper differs only for the oldest, as one from another CUDA toolkit would."""
    project.write(
        {
            "src/demo/_C.c": None,
            "src/demo/z.c": "// -Lsrc/demo -Wl,-rpath,$ORIGIN -l:helper.so\n#include <stub.h>\n"
            "int era(void);\nint answer(void) { return 10 * torch_release() + era(); }",
        }
    ).replace("src/demo/__init__.py", "_C.so", "z.so")
    keys = generating(
        project,
        "pathlib.Path('src/demo/helper.c').write_text("
        """f'#line 1 "{os.getcwd()}/helper.c"\\nchar *asserted_in = __FILE__;'"""
        "+ 'int era(void) { return %d; }' % (1 if release == '2.10.0' else 2))\n"
        "release == '2.14.1' and pathlib.Path('src/demo/new.py').touch()",
    )
    result = as_bundle(project, index, keys=keys).run("build")
    (wheel,) = project.root.glob("dist/*.whl")

    assert len([it for it in members(wheel, "helper.so").values() if it[:4] == b"\x7fELF"]) == 2
    assert "demo/helper.so does not link torch, but its code differs" in result.text
    assert "only some releases have demo/new.py;" in result.text
    for release, era in zip(RELEASES, "122", strict=True):
        site = site_with(tmp_path / release, f"{release}+cpu", wheel)
        assert run_in(site, "import demo; print(demo.library.answer())") == digits(release) + era


@pytest.mark.lengthy
def test_a_library_finds_the_files_that_it_looks_for_beside_itself(project, index, tmp_path):
    source = """\
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <stub.h>
int answer(void) {
  Dl_info own; char path[4096]; int number = 0;
  dladdr(answer, &own);
  int length = strrchr(own.dli_fname, '/') - own.dli_fname;
  snprintf(path, sizeof path, "%.*s/table.txt", length, own.dli_fname);
  FILE *file = fopen(path, "r");
  return file && fscanf(file, "%d", &number) ? number + torch_release() : -1;
}
"""
    project.write(
        {"src/demo/_C.c": source, "src/demo/table.txt": "10000", "src/demo/other.txt": ""}
    )
    wheel = built(as_bundle(project, index, TWO))

    site = site_with(tmp_path, "2.13.0+cpu", wheel)
    assert run_in(site, "import demo; print(demo.library.answer())") == "12130"
    assert len(members(wheel, "other.txt")) == 1


@pytest.mark.lengthy
def test_two_bundles_and_other_libraries_share_a_process(project, index, tmp_path):
    first = built(as_bundle(project, index, TWO)).rename(tmp_path / "first.whl")
    (project.root / "src/demo").rename(project.root / "src/other")
    project.replace("pyproject.toml", '"demo"', '"other"')
    project.replace("src/other/_C.c", "return ", "return -")
    site = site_with(tmp_path, "2.13.0+cpu", first, built(project))
    code = (
        "import demo, other, ctypes, _csv\n"
        "print(demo.library.answer(), other.library.answer(), ctypes.CDLL('libc.so.6').abs(-3),"
        " ctypes.CDLL(None).abs(-4))"
    )

    assert run_in(site, code) == "2130 -2130 3 4"


def test_any_other_torch_gets_a_sentence(project, index, tmp_path):
    wheel = built(as_bundle(project, index, TWO))
    holds = "and demo-cpu has builds only for torch 2.13.0+cpu, 2.14.1+cpu."

    other = failure_in(site_with(tmp_path / "other", "2.14.0+cpu", wheel), "import demo")
    assert f"ImportError: torch 2.14.0+cpu is installed, {holds}" in other
    assert other.endswith("\n    pip install torch==2.14.1\n")
    none = failure_in(site_with(tmp_path / "none", None, wheel), "import demo")
    assert f"ImportError: torch is not installed, {holds}" in none
    (tmp_path / "none/site/torch.py").touch()  # no torch, though it has the name
    assert "torch is not installed" in failure_in(tmp_path / "none/site", "import demo")
    for order in ("import demo", "import torch, demo"):
        site = site_with(tmp_path / "gpu", "2.13.0+cu130", wheel)
        assert run_in(site, f"{order}; print(demo.library.answer())") == "2130"


@pytest.mark.parametrize(
    ("files", "generated", "said"),
    [
        (
            {},
            "pathlib.Path('src/demo/built.json').write_text(release)",
            "demo/built.json: one for 2.13.0; one for 2.14.1",
        ),
        (
            {},
            "release == '2.13.0' and pathlib.Path('src/demo/old.txt').touch()",
            "demo/old.txt: only for torch 2.13.0",
        ),
        (
            {"src/demo/lazy.py": "def load(ffi, here):\n    return ffi.dlopen(here + '/_C.so')\n"},
            "",
            "a bundle cannot load demo/_C.so for demo/lazy.py",
        ),
        (
            {"src/demo/__init__.py": None, "src/demo/_C.c": None, "src/libops.c": SOURCE},
            "",
            "the wheel has no Python module, so nothing could choose",
        ),
    ],
)
def test_what_cannot_be_served_is_refused_by_name(project, index, files, generated, said):
    as_bundle(project.write(files), index, TWO, generating(project, generated))

    assert said in project.refusal()
