"""Registrations in a static archive. A C name stands in for the object that torch's macro makes."""

import pytest

from support.projects import SOURCE

REGISTERS = "static int TORCH_LIBRARY_{}static_init_demo __attribute__((used));\n"
SOURCES = {
    "ops.c": REGISTERS.format("") + "int helper(void) { return 1; }\n",
    "cpu_kernels_with_a_long_name.c": REGISTERS.format("IMPL_"),
    "unused.c": "int unused(void) { return 1; }\n",
}
USES = SOURCE + "int helper(void);\nint use(void) { return helper(); }\n"
DROPPED = "the linker left the operator registrations of cpu_kernels_with_a_long_name"
WHOLE = "-Wl,--whole-archive libkernels.a -Wl,--no-whole-archive"


def with_archive(project, how="rc"):
    make = f"cc -fPIC -c {' '.join(SOURCES)} && ar {how} libkernels.a *.o\n"
    return project.configure('before-build = "sh make.sh"').write(SOURCES | {"make.sh": make})


@pytest.mark.parametrize(
    ("how", "flags"),
    [
        ("rc", "-L. -lkernels"),
        pytest.param("rcT", "libkernels.a", marks=pytest.mark.lengthy),
        pytest.param("rc", "-fuse-ld=gold -L . -l kernels", marks=pytest.mark.lengthy),
    ],
)
def test_one_that_is_dropped_is_refused_and_the_fix_works(project, how, flags):
    text = with_archive(project, how).write({"src/demo/_C.c": f"// {flags}\n{USES}"}).refusal()
    assert f"{DROPPED}.o out of _C.so" in text
    assert WHOLE in text

    linker = flags.partition(" ")[0] if "gold" in flags else ""
    project.write({"src/demo/_C.c": f"// {linker} {WHOLE}\n{USES}"}).run("build")


@pytest.mark.lengthy
def test_a_library_may_take_only_helpers_if_another_has_the_operators(project):
    files = {"src/demo/_C.c": f"// libkernels.a\n{USES}", "src/demo/_ops.c": f"// {WHOLE}\n"}

    assert "registrations" not in with_archive(project).write(files).run("build").stdout


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("old", "new", "advice"),
    [
        ("PRIVATE kernels", 'PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,kernels>"', None),
        ("kernels STATIC", "kernels OBJECT", "make it an OBJECT library"),
    ],
)
def test_both_fixes_for_cmake_work(cmake_project, old, new, advice):
    archive = f"""\
add_library(kernels STATIC {" ".join(SOURCES)})
set_target_properties(kernels PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(_C PRIVATE kernels)
install("""
    cmake_project.write(SOURCES | {"csrc/demo.c": USES}).replace(
        "CMakeLists.txt", "install(", archive
    )
    text = cmake_project.refusal()
    assert DROPPED in text
    assert (advice or new.removeprefix("PRIVATE ")) in text

    cmake_project.replace("CMakeLists.txt", old, new).run("build")


@pytest.mark.lengthy
def test_another_source_of_the_same_name_does_not_stand_in(project):
    source = REGISTERS.format("") + "static const char *file __attribute__((used)) = __FILE__;\n"
    make = (
        "for it in norm moe; do cc -fPIC -c $it/ops.c -o $it/ops.o; done; ar rc libmoe.a moe/ops.o"
    )
    files = {"norm/ops.c": source, "moe/ops.c": source, "make.sh": make}
    files["src/demo/_C.c"] = f"// norm/ops.o libmoe.a\n{SOURCE}"

    text = project.configure('before-build = "sh make.sh"').write(files).refusal()

    assert "registrations of ops.o out of _C.so" in text
