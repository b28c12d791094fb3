"""Wheels whose compiled code lies at the top level, as in PyTorch's tutorial."""

import pytest

from support.projects import SOURCE


def module(name, first="torch_release();"):
    """An empty extension module, with no need of Python.h or of libc."""
    return f"""#include <stub.h>
        void *PyModule_Create2(void *, int);
        static void *definition[13] = {{(void *)1, 0, 0, 0, 0, "{name}", 0, (void *)-1}};
        void *PyInit_{name}(void) {{ {first} return PyModule_Create2(definition, 3); }}
    """


@pytest.fixture
def bare(project):
    project.write({"src/demo/__init__.py": None, "src/demo/_C.c": None})
    return project.write({"src/demo.c": module("demo")})


def built(project):
    return project.run("build", "--json").json["builds"][0]


@pytest.mark.lengthy
def test_a_package_whose_init_is_compiled_is_imported(bare):
    bare.write({"src/demo.c": None, "src/demo/__init__.c": module("demo", "return 0;")})
    assert "`import demo` fails" in bare.refusal()

    assert built(bare.write({"src/demo/__init__.c": module("demo", "")}))["ok"]


def test_each_module_is_imported_and_torch_comes_first_only_where_it_must(bare):
    files = {
        "src/alone.c": module("alone", ""),
        "src/ops.c": SOURCE,
        "src/broken.c": module("broken", "return 0;"),
        "src/unrelated.py": "",
        "src/test_it.py": "def test_it(): import torch, broken",
    }
    assert "`import broken` fails" in bare.write(files).refusal()

    build = built(bare.configure('skip-imports = "broken"'))

    assert {"import after torch", "import before torch"} <= {*build["checked"]}
    assert build["notes"] == ["torch has to be imported first: `import torch, demo`"]


@pytest.mark.lengthy
def test_python_that_imports_the_module_has_to_import_torch(bare):
    assert "`import torch` before loading it" in bare.write({"src/api.py": "import demo"}).refusal()

    assert not built(bare.write({"src/api.py": "import torch, demo"}))["notes"]


def test_a_library_of_operators_needs_no_module(bare):
    build = built(bare.write({"src/demo.c": SOURCE}))

    assert "1 library loaded" in build["checked"]
    assert "load demo.so from site-packages with torch.ops.load_library" in build["notes"][0]


@pytest.mark.lengthy
def test_a_package_that_the_backend_has_lost_is_missed(bare):
    bare.write({"src/demo.c": None, "src/_C.c": module("_C"), "python/demo/__init__.py": ""})

    assert "has _C.so but no Python package around it" in bare.refusal()
