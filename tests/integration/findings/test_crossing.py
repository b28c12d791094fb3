"""What goes wrong only in a build for aarch64."""

import platform
import tarfile

import pytest

from support.advice import proves, set_keys
from support.arm import PROGRAM, at_load
from support.projects import SOURCE
from support.stubs import make_wheel, shared_library

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86_64 crosses")


@proves("x86-only-code")
def test_x86_flags(for_arm):
    project = for_arm("setuptools")
    fix = yield project.replace("setup.py", "args=[]", 'args=["-mavx2"]')
    chosen = f'["-mavx2"] if {fix.part(r"platform.machine..")} == "x86_64" else []'
    project.replace("setup.py", '["-mavx2"]', chosen)
    project.replace("setup.py", "import torch", "import platform, torch")


@proves("x86-only-code")
def test_x86_headers(for_arm):
    include = "#include <immintrin.h>\n"
    project = for_arm()
    fix = yield project.write({"src/demo/_C.c": include + SOURCE})
    project.write({"src/demo/_C.c": f"#ifdef {fix.part(r'__x86_64__')}\n{include}#endif\n{SOURCE}"})


@proves("file-for-another-processor")
def test_a_prebuilt_library(for_arm):
    project = for_arm().write({"libextra.so": shared_library("int extra;")})
    yield project.write({"src/demo/_C.c": f"// ./libextra.so\n{SOURCE}"})
    project.write({"extra.c": "int extra;", "src/demo/_C.c": f"// extra.c\n{SOURCE}"})


@proves("compiler-for-this-machine")
def test_a_compiler_by_its_path(for_arm):
    project = for_arm().write({"tool.c": PROGRAM, "make.sh": "/usr/bin/cc -c tool.c"})
    fix = yield set_keys(project, 'before-build = "sh make.sh"')
    project.replace("make.sh", "/usr/bin/cc", fix.part(r"\$CC"))


@proves("program-for-another-processor")
def test_a_generator_in_a_shell(for_arm):
    project = for_arm().write({"tool.c": PROGRAM, "make.sh": "$CC tool.c -o tool && ./tool"})
    fix = yield set_keys(project, 'before-build = "sh make.sh"')
    project.replace("make.sh", "./tool", fix.part(r"\$\w+") + " ./tool")


@proves("newer-than-the-emulator")
def test_a_wheel_for_armv9(for_arm):
    project = for_arm(keys='skip-imports = "demo/_C.so"')
    fix = yield project.write(at_load("cntb x0", "armv9-a"))
    set_keys(project, fix.part(r"env = \{.*?\}"))


@proves("no-wheel-for-processor")
def test_a_requirement_that_has_only_an_sdist(for_arm, tmp_path):
    setup = "from setuptools import *\nsetup(name='aid', version='1', ext_modules=[Extension('aid', ['a.c'])])"  # noqa: E501
    (house := tmp_path / "house").mkdir()
    with tarfile.open(house / "aid-1.tar.gz", "w:gz") as sdist:
        for name, text in {"setup.py": setup, "a.c": "int a;"}.items():
            (file := tmp_path / name).write_text(text)
            sdist.add(file, f"aid-1/{name}")
    project = for_arm(keys='build-requires = "aid"')
    project.env["PIP_FIND_LINKS"] = str(house)
    yield project
    make_wheel(house, "aid", "1", tag="py3-none-manylinux_2_28_aarch64")
