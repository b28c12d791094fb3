"""What a wheel registers with a real torch's dispatcher."""

import shutil

import pytest

from support.projects import QUICK, Project

pytestmark = pytest.mark.real_torch

LOAD = "import torch\ndef load(name): torch.ops.load_library(f'{__path__[0]}/{name}.so')\n"


def library(kind, *names, device=""):
    """Through the stable ABI's C functions, which compile in no time."""
    lines = [f'aoti_torch_library_init_{kind}("demo", __FILE__, 1, &it);']
    lines += [f'aoti_torch_library_def(it, "{name}(Tensor x) -> Tensor");' for name in names]
    if device:
        lines += [f'aoti_torch_library_init_impl("demo", "{device}", __FILE__, 2, &it);']
        lines += [f'aoti_torch_library_impl(it, "{name}", abort);' for name in names]
    functions = ("init_def", "init_fragment", "init_impl", "def", "impl")
    return (
        "// -ltorch_cpu\n#include <stdlib.h>\n"
        + "".join(f"int aoti_torch_library_{name}();\n" for name in functions)
        + "__attribute__((constructor)) static void enrol(void) { void *it;\n"
        + "".join(f"if ({line[:-1]}) abort();\n" for line in lines)
        + "}\n"
    )


@pytest.fixture
def real(tmp_path, real_env):
    files = {"src/demo/__init__.py": LOAD + "load('_C')\n"}
    files["src/demo/_C.c"] = library("def", "norm", device="CPU")
    return Project(tmp_path / "project", real_env).write(QUICK | files)


@pytest.mark.lengthy
def test_a_namespace_that_a_late_library_defines_again_is_refused_and_the_fix_works(real):
    text = real.write({"src/demo/_moe.c": library("def", "route")}).refusal()
    assert "demo/_C.so and demo/_moe.so both define the operator namespace demo" in text
    assert "write TORCH_LIBRARY_FRAGMENT in demo/_moe.so" in text

    in_python = """import torch
library = torch.library.Library("demo", "FRAGMENT")
library.define("slow(Tensor x) -> Tensor")
library.impl("slow", abs, "CompositeExplicitAutograd")
library.impl("norm", abs, "Meta")
"""
    real.write(
        {
            "src/demo/_moe.c": library("fragment", "route", device="CUDA"),
            "src/demo/_copy.c": library("fragment", "route"),
            "src/demo/sm90a/_C.c": library("def", "norm", "hopper"),
            "src/demo/ops.py": in_python,
        }
    )
    (build,) = real.run("build", "--json").json["builds"]
    assert build["operators"] == {
        "demo::hopper": [],
        "demo::norm": ["cpu", "meta"],
        "demo::route": ["cuda"],
        "demo::slow": ["any"],
    }
    assert "demo::route (cuda)" in real.run("build").stdout


@pytest.mark.lengthy
def test_one_operator_in_two_libraries_is_refused(real):
    text = real.write({"src/demo/_moe.c": library("fragment", "route", "norm")}).refusal()

    assert "demo/_C.so and demo/_moe.so both define demo::norm" in text


@pytest.mark.lengthy
@pytest.mark.parametrize("place", ["src/demo/__init__.py", "smoke.py"])
def test_copies_are_refused_only_if_the_package_loads_both(real, place):
    real.configure('smoke = "smoke.py"').write({"smoke.py": "from demo import load\n"})
    real.write({"src/demo/_copy.c": library("def", "norm")}).run("build")

    text = real.write({place: (real.root / place).read_text() + "load('_copy')\n"}).refusal()

    assert "demo/_C.so and demo/_copy.so both define the operator namespace demo" in text


@pytest.mark.lengthy
def test_a_library_that_links_the_defining_one_is_no_clash(real):
    links = "// -ltorch_cpu -Wl,--no-as-needed,-rpath,$ORIGIN -Lsrc/demo -l:_C.so"
    real.write({"src/demo/_moe.c": library("fragment", "route").replace("// -ltorch_cpu", links)})

    assert len(real.run("build", "--json").json["builds"][0]["operators"]) == 2


@pytest.mark.lengthy
def test_a_namespace_that_python_has_defined_is_refused_and_the_fix_works(real):
    init = LOAD + "library = torch.library.Library('demo', 'DEF')\n"
    text = real.write({"src/demo/__init__.py": init}).refusal()
    assert "demo/_C.so defines the operator namespace demo, and so does `import demo`" in text

    real.replace("src/demo/__init__.py", "DEF", "FRAGMENT").run("build")


@pytest.mark.lengthy
def test_a_release_says_which_have_gone(real):
    real.configure('destination = "index"\nsdist = false')
    real.write({"src/demo/_moe.c": library("fragment", "route")})
    assert "operators gone since the last release (no index is asked" in real.run("release").stdout

    shutil.rmtree(real.root / "dist")
    real.replace("pyproject.toml", '"1.0"', '"1.1"').write({"src/demo/_moe.c": None})

    assert "it lacks 1 operator of 1.0: demo::route" in real.run("release").stdout


@pytest.mark.lengthy
def test_names_make_no_alternatives_of_libraries_that_share_no_operator(real):
    text = real.write({"src/demo/_C_cuda.c": library("def", "route")}).refusal()

    assert "demo/_C.so and demo/_C_cuda.so both define the operator namespace demo" in text


@pytest.mark.lengthy
def test_an_operator_that_python_defines_as_well_is_noted(real):
    init = (
        LOAD + "it = torch.library.Library('demo', 'FRAGMENT')\nit.define('norm(Tensor x) -> ()')"
    )

    text = real.write({"src/demo/__init__.py": init}).run("build").stdout

    assert "Python defines demo::norm, and so does demo/_C.so" in text
