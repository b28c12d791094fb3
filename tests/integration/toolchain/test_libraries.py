"""`libraries`, and which file ends up behind each library that a wheel needs."""

import zipfile

import pytest

from support.managed import LOADS, managed_project
from support.projects import CMAKE, PYPROJECT, QUICK, SOURCE
from support.stubs import PLATFORM, make_wheel, shared_library, write_files

CALLS_NUMA = "#include <numa.h>\nint nodes(void) { return numa_max_node(); }\n"
FROM_THE_WHEEL = """\
import demo
(mapped,) = {line.split()[-1] for line in open("/proc/self/maps") if "libnuma" in line}
assert "/demo_cpu.libs/libnuma-" in mapped, mapped
"""


def with_cmake(lines):
    return CMAKE | {"CMakeLists.txt": CMAKE["CMakeLists.txt"] + lines, "csrc/demo.c": CALLS_NUMA}


BUILDS = {
    "find_library": with_cmake(
        "find_library(NUMA numa REQUIRED)\ntarget_link_libraries(_C PRIVATE ${NUMA})\n"
    ),
    "pkg-config": with_cmake(
        "find_package(PkgConfig REQUIRED)\n"
        "pkg_check_modules(NUMA REQUIRED IMPORTED_TARGET numa)\n"
        "target_link_libraries(_C PRIVATE PkgConfig::NUMA)\n"
    ),
    "setuptools": {
        "pyproject.toml": PYPROJECT.format(requires='"setuptools"', backend=""),
        "setup.py": "from setuptools import Extension, setup\n"
        'setup(packages=["demo"], ext_modules=[Extension("demo._C", ["c.c"], libraries=["numa"])])',
        "demo/__init__.py": LOADS,
        "c.c": CALLS_NUMA,
    },
}


def vendored(project):
    (wheel,) = project.root.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = (name.partition(".libs/")[2] for name in archive.namelist())
        return [name.partition("-")[0] for name in names if name]


@pytest.mark.parametrize("build", BUILDS)
def test_every_kind_of_build_finds_a_declared_library(tmp_path, stub_env, build):
    keys = 'libraries = ["libnuma"]\nsmoke = "smoke.py"'
    project = managed_project(tmp_path / "mon projet", stub_env, BUILDS[build], keys)

    (result,) = project.write({"smoke.py": FROM_THE_WHEEL}).run("build", "--json").json["builds"]

    assert {"smoke script", "glibc 2.28"} <= set(result["checked"])
    assert vendored(project) == ["libnuma"]
    assert any("holds copies of libnuma.so.1;" in note for note in result["notes"])
    assert project.env["TORCHWHEEL_CACHE_DIR"] not in project.member(".so")


@pytest.mark.parametrize(
    "source", [CALLS_NUMA, "// -lnuma\n"], ids=["a header", "a library to link"]
)
def test_what_is_missing_names_the_key_and_why_the_machines_copy_is_no_help(
    tmp_path, stub_env, source
):
    project = managed_project(tmp_path / "project", stub_env, QUICK | {"src/demo/_C.c": source})

    text = project.refusal()

    assert "`libraries`" in text
    assert "the managed compiler does not see this machine's" in text


def test_a_library_that_conda_forge_lacks_is_named(tmp_path, stub_env):
    project = managed_project(tmp_path / "project", stub_env, QUICK, 'libraries = ["libnuma >99"]')

    assert "libnuma >99" in project.refusal()


def answering(number):
    return shared_library(f"int which(void) {{ return {number}; }}", "-Wl,-soname,libwhich.so.1")


@pytest.mark.parametrize("linker", ["", "-fuse-ld=bfd"])
def test_the_wheel_gets_the_file_that_was_linked_and_not_its_namesake(project, tmp_path, linker):
    write_files(tmp_path, {"linked/libwhich.so": answering(1), "other/libwhich.so.1": answering(2)})
    flags = f"// {linker} -L{tmp_path}/linked -lwhich -Wl,-rpath,{tmp_path}/other\n"
    source = flags + "int which(void);\nint answer(void) { return which(); }\n"
    project.write(
        {"src/demo/_C.c": source, "s.py": "import demo\nassert demo.library.answer() == 1"}
    )

    project.configure('smoke = "s.py"').run("build")

    assert vendored(project) == ["libwhich"]


def test_two_files_of_one_name_are_refused(project, tmp_path):
    for number in (1, 2):
        write_files(tmp_path, {f"{number}/libwhich.so": answering(number)})
        source = f"// -L{tmp_path}/{number} -lwhich\nint which(void); int f() {{ return which(); }}"
        project.write({f"src/demo/lib{number}.c": source})

    assert "two different files for libwhich.so.1" in project.refusal()


def test_a_library_that_a_dependency_brings_is_found_there_and_not_copied(project, index):
    files = {"runtime/__init__.py": "", "runtime/lib/libwhich.so.1": answering(7)}
    make_wheel(index.default, "runtime", "1", files, tag=f"py3-none-{PLATFORM}")
    library = "../build-env/lib/*/site-packages/runtime/lib/libwhich.so.1"
    project.replace("backend.py", "*flags]", f"*flags, *Path().glob({library!r})]")
    project.replace("pyproject.toml", '"wheel"', '"wheel", "runtime"')
    source = SOURCE + "int which(void);\nint seven(void) { return which(); }\n"
    project.write(
        {"src/demo/_C.c": source, "s.py": "import demo\nassert demo.library.seven() == 7"}
    )

    project.configure('smoke = "s.py"').run("build")
    assert vendored(project) == ["libwhich"]  # so far it is only a build requirement

    project.replace("pyproject.toml", "dependencies = [", 'dependencies = ["runtime", ').run(
        "build"
    )
    assert vendored(project) == []
