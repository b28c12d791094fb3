"""The build ends well, and has left its extension out."""

import pytest

from support.advice import append, error_of, proves
from support.stubs import stub_toolkit, stub_torch

LESS_LIKELY = 'import os\nif os.getenv("DEMO_COLOUR"): print(Extension("a", []))\n'
GATES = {
    "setuptools": [
        ("setup.py", "setup(packages", f"{LESS_LIKELY}setup(packages"),
        ("setup.py", "[extension]", '[extension] if os.getenv("DEMO_NATIVE") == "yes" else []'),
    ],
    "cmake": [
        ("CMakeLists.txt", "add_library(", 'option(NATIVE "" OFF)\nif(NATIVE)\nadd_library('),
        ("CMakeLists.txt", "DESTINATION demo)", "DESTINATION demo)\nendif()"),
    ],
    "meson": [
        ("meson.build", "shared_module(", "if get_option('native')\nshared_module("),
        ("meson.build", "python.install_sources", "endif\npython.install_sources"),
    ],
    "hatchling": [("pyproject.toml", "hooks.custom]", "hooks.custom]\nenable-by-default = false")],
}
FORGIVING = """\
from setuptools.command.build_ext import build_ext
class Forgiving(build_ext):
    def run(self):
        try:
            super().run()
        except Exception:
            print("going on in Python")
setup(cmdclass={"build_ext": Forgiving}, """


@proves("extension-switched-off")
@pytest.mark.parametrize("backend", GATES)
def test_an_extension_that_must_be_asked_for(built_by, backend):
    project = built_by(backend)
    project.write({"meson.options": "option('native', type: 'boolean', value: false)"})
    for edit in GATES[backend]:
        project.replace(*edit)
    fix = yield project
    append(project, "torchwheel.toml", fix.part(r"\[targets\.cpu\]: (.*)"))


@proves("extension-for-gpus-alone")
def test_an_extension_for_cuda_alone(built_by, index, tmp_path):
    project = built_by("setuptools")
    fix = yield project.replace(
        "setup.py", "[extension]", "[extension] if torch.version.cuda else []"
    )
    fix.part(r"take \[targets\.cpu\] out")
    stub_torch(index.variant("cu130"), variant="cu130")
    project.env["CUDA_HOME"] = str(stub_toolkit(tmp_path / "cuda"))
    project.configure(target="cu130").waive("no-device-code")


@proves("compile-error")
def test_an_optional_extension_that_does_not_compile(built_by):
    project = built_by("setuptools").replace(
        "setup.py", "extra_objects", "optional=1, extra_objects"
    )
    yield project.replace("csrc/demo.c", "torch_release()", "nonsense")
    project.replace("csrc/demo.c", "nonsense", "torch_release()")


def test_the_error_that_a_script_has_swallowed_is_shown(built_by):
    project = built_by("setuptools").replace("setup.py", "setup(", FORGIVING)

    error = error_of(append(project, "csrc/demo.c", "#include <absent.h>"))

    assert "fatal error: absent.h" in error["evidence"]
    assert "`libraries`" in error["fix"]


@pytest.mark.lengthy
def test_one_failed_extension_of_two_is_noted(built_by):
    second = '[extension, Extension("demo._fast", ["csrc/fast.c"], optional=True)]'
    project = built_by("setuptools").replace("setup.py", "[extension]", second)

    summary = project.write({"csrc/fast.c": "int fast = nonsense;\n"}).run("build").stdout

    assert "went on after a compile had failed: csrc/fast.c:1:" in summary


@pytest.mark.lengthy
def test_an_import_that_the_script_does_without(built_by):
    tries = (
        "try:\n    import speedy\n    wanted = [extension]\nexcept ImportError:\n    wanted = []\n"
    )
    project = built_by("setuptools").replace("setup.py", "=[extension]", "=wanted")
    project.replace("setup.py", "setup(", f"{tries}setup(")

    error = error_of(project)

    assert "needs speedy" in error["cause"]
    assert "build-system.requires" in error["fix"]
