"""The wheel does not import or pass its tests, and the printed fix is right for its backend."""

import pytest

from support.advice import append, error_of, proves, serve, set_keys
from support.projects import INIT, SOURCE
from support.stubs import make_wheel

PACKAGE = "src/demo/__init__.py"
IGNORING = {".gitignore": "dist\n_generated*\n"}


def with_setting(project, backend, snippet):
    """Add an argument to setup(), in place of any namesake, or a key to [tool.scikit-build]."""
    if backend == "cmake":
        return append(project, "pyproject.toml", f"[tool.scikit-build]\n{snippet}")
    kept = "" if snippet.startswith("packages=") else 'packages=["demo"], '
    return project.replace("setup.py", 'setup(packages=["demo"], ', f"setup({kept}{snippet}, ")


@proves("torch-not-loaded")
def test_a_library_that_is_loaded_before_torch(project):
    fix = yield project.replace(PACKAGE, "import torch\n", "")
    project.replace(PACKAGE, "library =", f"{fix.snippets[0]}\nlibrary =")


@proves("torch-not-loaded", quick=True)
def test_a_package_that_is_left_to_load_its_library_before_torch(project):
    fix = yield project.replace(PACKAGE, "import torch\n", "")
    set_keys(project, fix.snippets[1])


@proves("shared-library-absent")
def test_a_library_that_is_opened_by_its_bare_name(project):
    opens = '#include <dlfcn.h>\nchar *open_it(void) { dlopen("libown.so", 2); return dlerror(); }'
    asks = "library.open_it.restype = ctypes.c_char_p\nassert not (it := library.open_it()), it"
    fix = yield project.write({"src/demo/_C.c": SOURCE + opens, PACKAGE: INIT + asks})
    rpath = fix.part(r"into the package with an (\S+) RPATH")
    project.write(
        {"src/demo/libown.c": "", "src/demo/_C.c": f"// -Wl,-rpath,{rpath}\n{SOURCE}{opens}"}
    )


@proves("asks-for-gpu")
def test_a_device_that_is_asked_for_on_import(project):
    fix = yield append(project, PACKAGE, "torch.cuda.current_device()")
    project.replace(PACKAGE, "torch.cuda.", f"if {fix.part('only if (.*)')}: torch.cuda.")


@proves("illegal-instruction")
def test_a_library_for_another_processor(project):
    traps = "__attribute__((constructor)) static void start(void) { __builtin_trap(); }"
    fix = yield project.write({"src/demo/_tiles.c": traps})
    set_keys(project, f'{fix.snippets[0]} = "demo._tiles"')


@proves("static-tls")
@pytest.mark.parametrize("backend", ["setuptools", "cmake"])
def test_too_much_static_tls(built_by, backend):
    project = built_by(backend).waive("static-tls")  # the audit's rule, or nothing would be loaded
    append(project, "csrc/demo.c", "__thread char room[1 << 16];\nchar *get(void) { return room; }")
    flag = "-ftls-model=initial-exec"
    if backend == "cmake":
        append(project, "CMakeLists.txt", f'target_compile_options(_C PRIVATE "{flag}")')
    else:
        project.replace("setup.py", "compile_args=[]", f'compile_args=["{flag}"]')
    fix = yield project
    project.replace(fix.part(r" in (\S+), and"), f'"{fix.part("remove (.*?) from")}"', "")


@proves("renamed-distribution")
@pytest.mark.parametrize("way", ["find the name", "set"])
def test_a_version_that_is_looked_up_by_name(project, way):
    hidden = 'import importlib.metadata\ngetattr(importlib.metadata, "version")("DEMOS"[:4])'
    fix = yield append(project, PACKAGE, hidden)
    if way == "set":
        append(project, "torchwheel.toml", fix.part("set (suffix.*)"))
    else:
        project.replace(PACKAGE, '"DEMOS"[:4]', fix.part(r"with (\S+),") + '["demo"][0]')


@proves("undeclared-package")
def test_a_package_that_the_configuration_adds(project, index):
    make_wheel(index.default, "first", "1")
    make_wheel(index.default, "pyyaml", "1", {"yaml.py": ""})
    project.configure('add-dependencies = "first"')
    fix = yield append(project, PACKAGE, "import first, yaml")
    set_keys(project, fix.part(r"add-dependencies = \[.*\]"))


@proves("missing-requirement")
def test_a_private_module_of_an_unknown_package(project, index):
    make_wheel(index.default, "helper", "1", {"_backend.py": ""})
    fix = yield append(project, PACKAGE, "import _backend")
    set_keys(project, f'{fix.snippets[0]} = "helper"')


@proves("undeclared-package")
@pytest.mark.parametrize(
    "line", ["import helper", "__import__('importlib.metadata').metadata.version('helper')"]
)
def test_a_package_that_only_the_developer_has(project, index, line):
    make_wheel(index.default, "helper", "1")
    fix = yield append(project, PACKAGE, line)
    key = fix.part(r"in project\.(\w+)$")
    project.replace("pyproject.toml", f"{key} = [", f'{key} = ["helper", ')


@proves("undeclared-package")
def test_a_requirement_of_a_project_that_has_only_a_setup_py(built_by, index):
    make_wheel(index.default, "helper", "1")
    project = with_setting(built_by("setuptools"), "setuptools", 'name="demo", version="1"')
    fix = yield append(project.write({"pyproject.toml": None}), PACKAGE, "import helper")
    with_setting(project, "setuptools", fix.part(r"in (\w+) in setup.py") + '=["helper"]')


@proves("undeclared-package")
def test_a_package_that_a_test_imports(project, index):
    make_wheel(index.default, "helper", "1")
    project.configure('test-requires = "pytest"\ntest-command = "pytest {project}/test_it.py"')
    fix = yield project.write({"test_it.py": "import helper\ndef test(): assert helper"})
    set_keys(project, fix.part(r"test-requires = \[.*\]"))


@proves("pkg-resources")
@pytest.mark.parametrize("way", ["configure", "declare"])
def test_a_package_that_imports_pkg_resources(project, index, way):
    serve(index, "setuptools<82")
    fix = yield append(project, PACKAGE, "import pkg_resources")
    if way == "configure":
        set_keys(project, fix.part(r"add-dependencies = \[.*\]"))
    else:
        requirement = fix.part(r'require (".*") in project.dependencies')
        project.replace("pyproject.toml", "dependencies = [", f"dependencies = [{requirement}, ")


@proves("ignored-file", quick=True)
def test_a_generated_module_that_git_ignores(project):
    project.write(IGNORING | {"src/demo/_generated.py": ""})
    fix = yield append(project, PACKAGE, "import demo._generated").commit()
    set_keys(project, fix.part(r"include = \[.*\]"))


@proves("ignored-file")
@pytest.mark.parametrize(
    ("backend", "file", "line"),
    [
        ("setuptools", "_generated.py", "from . import _generated"),
        ("cmake", "_generated/__init__.py", "from ._generated import *"),
        ("cmake", "_generated.json", "open(__path__[0] + '/_generated.json').close()"),
    ],
)
def test_other_ways_to_need_what_git_ignores(built_by, backend, file, line):
    project = built_by(backend).write(IGNORING | {f"src/demo/{file}": ""})
    fix = yield append(project, PACKAGE, line).commit()
    set_keys(project, fix.part(r"include = \[.*\]"))


@proves("own-module-absent")
def test_a_module_that_has_not_been_generated(project):
    fix = yield append(project.write(IGNORING), PACKAGE, "import demo._generated").commit()
    set_keys(project, f'{fix.snippets[0]} = "touch src/demo/_generated.py"')


@proves("module-left-out")
@pytest.mark.parametrize("backend", ["setuptools", "cmake", "meson", "hatchling"])
def test_a_module_that_the_backend_leaves_out(built_by, backend):
    name = "src/common/__init__.py" if backend == "cmake" else "src/demo/common/__init__.py"
    project = built_by(backend).write({name: ""})
    fix = yield append(
        project, PACKAGE, "import common" if backend == "cmake" else "from . import common"
    )
    if backend == "meson":
        call = fix.part(r"(\w+)\(\) in meson.build")
        append(project, "meson.build", f"python.{call}('{name}', subdir: 'demo/common')")
    elif backend == "hatchling":
        append(project, "pyproject.toml", fix.snippets[0])
    else:
        with_setting(project, backend, fix.snippets[0].replace('["src/', '["src/demo", "src/'))


@proves("file-left-out")
def test_a_kernel_that_is_read_on_import(built_by):
    project = built_by("setuptools").write({"src/demo/jit/add.cu": ""})
    fix = yield append(project, PACKAGE, "open(__path__[0] + '/jit/add.cu').close()")
    with_setting(project, "setuptools", fix.snippets[0])


@proves("file-left-out")
@pytest.mark.parametrize("backend", ["meson", "hatchling"])
def test_a_kernel_that_another_backend_leaves_out(built_by, backend):
    project = built_by(backend).write({(name := "src/demo/add.cu"): ""})
    fix = yield append(project, PACKAGE, "open(__path__[0] + '/add.cu').close()")
    if backend == "meson":
        call = fix.part(r"(\w+)\(\) in meson.build")
        append(project, "meson.build", f"python.{call}('{name}', subdir: 'demo')")
    else:
        append(project, "pyproject.toml", fix.snippets[0])


@proves("no-package")
@pytest.mark.parametrize("waived", [(), ("no-package",)], ids=["in the audit", "on import"])
@pytest.mark.parametrize("backend", ["setuptools", "cmake"])
def test_a_library_without_its_package(built_by, backend, waived):
    project = built_by(backend).waive(*waived)
    if backend == "cmake":
        fix = yield with_setting(project, backend, "wheel.packages = []")
        project.replace("pyproject.toml", "wheel.packages = []", fix.snippets[0])
    else:
        fix = yield project.replace("setup.py", 'packages=["demo"]', "packages=[]")
        project.replace("setup.py", "packages=[]", fix.snippets[0])


@proves("no-package")
def test_an_extension_in_a_package_that_the_checkout_lacks(built_by):
    project = built_by("setuptools").write({PACKAGE: None})
    (project.root / "src/demo").rmdir()
    project.replace("setup.py", '"demo._C"', '"ns.mod"')
    fix = yield project.replace("setup.py", 'packages=["demo"], package_dir={"": "src"}, ', "")
    project.write({fix.part(r"see that (ns) has") + "/__init__.py": "import torch"})
    project.replace("setup.py", "setup(", f"setup({fix.snippets[0]}, ")


@pytest.mark.lengthy
def test_a_library_that_an_earlier_build_left_is_not_to_be_included(project):
    project.write({".gitignore": "*.so", "src/demo/old.so": ""})

    error = error_of(append(project, PACKAGE, "open(__path__[0] + '/old.so')").commit())

    assert "old.so" in error["evidence"]
    assert "old.so" not in error["fix"]


@pytest.mark.lengthy
def test_a_cmake_file_that_setuptools_never_reads_does_not_decide_the_advice(built_by):
    project = built_by("setuptools").write({"CMakeLists.txt": "project(for_cxx_users)"})

    fix = error_of(append(project, "csrc/demo.c", "#include <own.h>"))["fix"]

    assert "setup.py" in fix
    assert "CMake" not in fix
