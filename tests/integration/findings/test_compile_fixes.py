"""The build does not compile or link, and the printed fix is right for its backend."""

import pytest

from support.advice import append, proves, serve, set_keys
from support.managed import managed_project
from support.projects import CMAKE, QUICK, SOURCE
from support.stubs import make_wheel, shared_library

EVERY_BACKEND = pytest.mark.parametrize("backend", ["cmake", "setuptools", "meson"])
SCRIPTS = {"cmake": "CMakeLists.txt", "setuptools": "setup.py", "meson": "meson.build"}
CALLS_NUMA = "#include <numa.h>\nint nodes(void) { return numa_max_node(); }\n"
CALLS_MORE = "{} int more(void);\nint again(void) {{ return more(); }}\n"
MORE = {"csrc/more.c": "int more(void) { return 1; }\n"}


def add_source(project, fix, backend):
    script = fix.part(SCRIPTS[backend])
    quote = {"cmake": " ", "setuptools": '", "', "meson": "', '"}[backend]
    project.replace(script, "csrc/demo.c", f"csrc/demo.c{quote}csrc/more.c")


@proves("compile-error")
def test_a_mistake_in_the_source(project):
    fix = yield project.replace("src/demo/_C.c", "torch_release()", "nonsense")
    fix.part("correct the source")
    project.replace("src/demo/_C.c", "nonsense", "torch_release()")


@proves("classic-header")
def test_a_classic_header_in_a_build_for_the_stable_abi(project):
    guard = (  # as in torch's own
        '#error "This file should not be included when either TORCH_STABLE_ONLY or '
        'TORCH_TARGET_VERSION is defined."\n'
    )
    project.write({"src/demo/Tensor.h": guard})
    fix = yield append(project, "src/demo/_C.c", '#include "Tensor.h"')
    fix.part("include only")
    project.replace("src/demo/_C.c", '#include "Tensor.h"', "")


@proves("cmake-error")
def test_a_mistake_in_a_cmake_file(cmake_project):
    fix = yield cmake_project.replace("CMakeLists.txt", "install(", "instal(")
    fix.part("correct what CMake reports")
    cmake_project.replace("CMakeLists.txt", "instal(", "install(")


@proves("link-error")
@EVERY_BACKEND
def test_a_source_that_the_link_misses(built_by, backend):
    hidden = CALLS_MORE.format('__attribute__((visibility("hidden")))')
    fix = yield (project := built_by(backend).write(MORE | {"csrc/demo.c": SOURCE + hidden}))
    add_source(project, fix, backend)


@proves("undefined-symbol")
def test_a_source_that_the_import_misses(built_by):
    project = built_by("setuptools").write(MORE | {"csrc/demo.c": SOURCE + CALLS_MORE.format("")})
    fix = yield project.waive("undefined-symbol")
    add_source(project, fix, "setuptools")


@proves("defined-twice")
def test_a_function_in_a_header(cmake_project):
    files = {"csrc/one.h": MORE["csrc/more.c"], "csrc/more.c": '#include "one.h"'}
    append(cmake_project.write(files), "csrc/demo.c", '#include "one.h"')
    fix = yield append(cmake_project, "CMakeLists.txt", "target_sources(_C PRIVATE csrc/more.c)")
    cmake_project.replace("csrc/one.h", "int", f"{fix.part(r'make it (static)')} int")


@proves("missing-header")
@EVERY_BACKEND
def test_a_header_of_its_own(built_by, backend):
    project = built_by(backend).write({"headers/own.h": ""})
    fix = yield append(project, "csrc/demo.c", "#include <own.h>")
    name, script = fix.part(r"its folder to (\w+)"), fix.part(SCRIPTS[backend])
    if backend == "cmake":
        append(project, script, f"{name}(_C PRIVATE headers)")
    elif backend == "setuptools":
        project.replace(script, f"{name}=[", f'{name}=[__import__("os").path.abspath("headers"), ')
    else:
        project.replace(script, "c_args:", f"{name}: 'headers', c_args:")


def declare_numa(project, fix):
    set_keys(project, f'{fix.part(r"conda-forge package .*to `(libraries)`")} = "libnuma"')


@proves("missing-header")
def test_a_header_of_a_library(tmp_path, stub_env):
    files = QUICK | {"src/demo/_C.c": f"// -lnuma\n{CALLS_NUMA}"}
    project = managed_project(tmp_path / "project", stub_env, files)
    declare_numa(project, (yield project))


@proves("header-in-a-subfolder")
def test_a_library_that_keeps_its_headers_apart(tmp_path, stub_env):
    header = "Eigen/src/Core/util/ReenableStupidWarnings.h"  # one that is valid C
    files = QUICK | {"src/demo/_C.c": f"#include <{header}>\n{SOURCE}"}
    project = managed_project(tmp_path / "project", stub_env, files, 'libraries = ["eigen"]')
    fix = yield project
    set_keys(project, f"env = {{ {fix.snippets[0]} }}")


@proves("missing-library")
def test_a_library_to_link(tmp_path, stub_env):
    files = QUICK | {"src/demo/_C.c": f"// -lnuma\n{SOURCE}"}
    project = managed_project(tmp_path / "project", stub_env, files)
    declare_numa(project, (yield project))


@proves("cmake-lacks-library")
def test_a_library_to_find(tmp_path, stub_env):
    project = managed_project(tmp_path / "project", stub_env, CMAKE)
    declare_numa(
        project, (yield append(project, "CMakeLists.txt", "find_library(N numa REQUIRED)"))
    )


@proves("python-headers-unused")
def test_a_target_that_does_not_know_of_python(cmake_project):
    fix = yield append(cmake_project, "csrc/demo.c", "#include <Python.h>")
    append(cmake_project, "CMakeLists.txt", "\n".join(fix.snippets))


@proves("function-too-new")
@pytest.mark.parametrize("flags", ["", "-Werror=implicit-function-declaration", "-Wl,-z,defs"])
def test_a_call_that_the_oldest_glibc_lacks(tmp_path, stub_env, flags):
    """It surfaces in the audit, in the compiler, or in the linker."""
    calls = "#define _GNU_SOURCE\n#include <unistd.h>\nint new(void) { return gettid(); }\n"
    files = QUICK | {"src/demo/_C.c": f"// {flags}\n{calls}{SOURCE}"}
    fix = yield (project := managed_project(tmp_path / "project", stub_env, files))
    set_keys(project, fix.part(r"set (manylinux = \S+),"))


@proves("library-too-new")
def test_a_library_from_a_newer_system(tmp_path, stub_env):
    library = shared_library('#include <dlfcn.h>\nvoid *get(void) { return dlopen("x", 2); }')
    if b"GLIBC_2.34" not in library:
        pytest.skip("this machine's glibc is too old")
    project = managed_project(tmp_path / "project", stub_env, QUICK)
    fix = yield project.write({"src/demo/libnew.so": library})
    set_keys(project, f'{fix.part(r"raise `(manylinux)`")} = "2_34"')


@proves("no-library")
@EVERY_BACKEND
def test_a_library_that_is_not_installed(built_by, backend):
    project, script = built_by(backend), SCRIPTS[backend]
    if backend == "cmake":
        fix = yield project.replace(script, "install(TARGETS _C DESTINATION demo)", "")
        append(project, script, fix.snippets[0])
    elif backend == "setuptools":
        fix = yield project.replace(script, "ext_modules=[extension]", "zip_safe=False")
        project.replace(script, "zip_safe=False", f"{fix.snippets[0]}=[extension]")
    else:
        project.replace(script, "shared_module(", "python.extension_module(")
        project.replace(script, " name_prefix: '',", "")
        place = "install: true, install_dir: python.get_install_dir() / 'demo'"
        fix = yield project.replace(script, place, "install: false")
        project.replace(script, "install: false", fix.snippets[0])


@proves("other-python")
def test_a_tag_for_a_later_python(built_by):
    project = built_by("own").configure('config-settings = { tag = "cp399-abi3" }')
    fix = yield project
    fix.part("correct the tag")
    project.configure()


@proves("pkg-resources")
@pytest.mark.parametrize("way", ["require", "packaging"])
def test_a_setup_py_that_imports_pkg_resources(built_by, index, way):
    serve(index, "setuptools<82")
    project = built_by("setuptools")
    fix = yield project.replace("setup.py", "import torch", "import torch, pkg_resources")
    if way == "require":
        project.replace(
            "pyproject.toml", '"setuptools"', fix.part(r'require (".*") in build-system.requires')
        )
    else:
        project.replace("setup.py", "pkg_resources", fix.part(way))


@proves("undeclared-package")
def test_a_module_that_a_setup_py_imports(built_by, index):
    make_wheel(index.default, "helper", "1")
    project = built_by("setuptools")
    fix = yield project.replace("setup.py", "import torch", "import helper, torch")
    set_keys(project, fix.part(r"build-requires = \[.*\]"))


@proves("undeclared-package")
def test_a_module_that_cmakes_script_needs(cmake_project):
    asks = 'execute_process(COMMAND "${Python_EXECUTABLE}" -c "import pluggy" COMMAND_ERROR_IS_FATAL ANY)'  # noqa: E501
    fix = yield append(cmake_project, "CMakeLists.txt", asks)
    key = fix.part(r"in build-system\.(\w+)$")
    cmake_project.replace("pyproject.toml", f"{key} = [", f'{key} = ["pluggy", ')


@proves("module-off-the-path")
def test_a_setup_py_that_imports_its_neighbour(built_by):
    project = built_by("setuptools").write({"flags.py": ""})
    fix = yield project.replace("setup.py", "import torch", "import flags, torch")
    project.replace(
        "setup.py", "import flags", f"import sys\n{fix.part('add (sys.*)')}\nimport flags"
    )


@proves("ignored-file")
@pytest.mark.parametrize("backend", ["cmake", "setuptools"])
@pytest.mark.parametrize("kind", ["header", "source"])
def test_a_generated_file_that_git_ignores(built_by, backend, kind):
    files = {
        ".gitignore": "dist\ngenerated/\n",
        "csrc/generated/table.h": "",
        "csrc/generated/table.c": "",
    }
    project = built_by(backend).write(files)
    if kind == "header":
        append(project, "csrc/demo.c", '#include "generated/table.h"')
    else:
        quote = " " if backend == "cmake" else '", "'
        project.replace(
            SCRIPTS[backend], "csrc/demo.c", f"csrc/demo.c{quote}csrc/generated/table.c"
        )
    fix = yield project.commit()
    set_keys(project, fix.part(r"include = \[.*\]"))
