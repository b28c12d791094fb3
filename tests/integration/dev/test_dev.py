"""`torchwheel dev`, with a stub torch. Each test follows one project through many edits."""

import json
import os
import signal
import subprocess
import sys

import pytest

from support.projects import INIT, PYPROJECT, SOURCE, Project, execute, finish
from support.stubs import make_wheel, stub_torch

BACKEND = "so the backend runs"
CELL = f"cpu-torch2.13.0-cp3{sys.version_info.minor}"
# It follows links, as many packages do to find their libraries.
RESOLVING = INIT.replace("pathlib.Path(__file__)", "pathlib.Path(__file__).resolve()")


def ask(project, expression="demo.library.answer()", *, backend=False, target="cpu", **env):
    """The value of that in the venv. It insists on whether the backend had to run."""
    code = f"import demo; print({expression})"
    result = project.run("dev", target, "--", "python", "-c", code, **env)
    assert ("look for torch" in result.stderr) == backend, result.text
    return result.stdout.strip()


class Shell:
    """One that `dev` has opened, and that stays open."""

    def __init__(self, project):
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "torchwheel", "dev", "cpu"],
            cwd=project.root, env=project.env | {"SHELL": "/bin/sh"}, text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
        )  # fmt: skip

    def __enter__(self):
        assert self.run("echo $TORCHWHEEL_DEV") == CELL
        return self

    def __exit__(self, *_):
        self.process.communicate("exit 7\n", timeout=60)
        assert self.process.returncode == 7

    def run(self, line):
        self.process.stdin.write(f"{{ {line}; }} 2>&1; echo ended\n")
        self.process.stdin.flush()
        return "".join(iter(lambda: self.process.stdout.readline() or "ended\n", "ended\n")).strip()

    def ask(self, expression):
        return self.run(f'python -c "import demo; print({expression})"')


def database(project):
    entries = json.loads((project.root / ".torchwheel/compile_commands.json").read_text())
    return {os.path.relpath(it["file"], project.root): it for it in entries}


@pytest.mark.lengthy
def test_cmake_runs_again_only_for_a_build_file(cmake_project):
    project, root = cmake_project, cmake_project.root
    project.write({"csrc/more.h": "#define MORE 0\n", ".gitignore": "compile_commands.json\n"})
    project.replace("csrc/demo.c", "int answer", '#include "more.h"\nint answer')
    project.replace("csrc/demo.c", "torch_release()", "torch_release() + MORE").commit()
    assert ask(project, backend=True) == "2130"
    assert project.git("status", "--porcelain") == ""

    entry = database(project)["csrc/demo.c"]
    assert (root / "compile_commands.json").is_file()
    assert str(root / "csrc/more.h") in execute(*entry["arguments"], "-M", cwd=entry["directory"])

    with Shell(project) as shell:
        project.write({"csrc/more.h": "#define MORE 1\n"})
        assert f"warning: {root}/csrc/more.h has changed" in shell.ask("1")
        first, second = (project.start("dev", "-j1", "cpu", "--", "true") for _ in range(2))
        assert (finish(first).text + finish(second).text).count("Linking") == 1
        assert shell.ask("demo.library.answer()") == "2131"

        project.write({"csrc/more.h": "#define MORE 1\nwrong;;int;x y\n"})
        for _ in range(2):  # the second time, nothing has been edited
            failed = project.run("dev", "cpu", "--", "echo", "ran", status=1)
            assert f"{root}/csrc/more.h:2:" in failed.stderr
            assert not failed.stdout
        assert "ImportError: the last compile failed" in shell.ask("1")

        project.write({"csrc/more.h": "#define MORE 2\n"})
        os.utime(root / "csrc/more.h", (0, 0))
        assert ask(project) == shell.ask("demo.library.answer()") == "2132"

        # In the shell, the command sees through the variables that it has set itself.
        assert shell.run(f"{sys.executable} -P -m torchwheel dev cpu -- echo idle") == "idle"

    with (root / "CMakeLists.txt").open("a") as file:
        file.write("target_compile_definitions(_C PRIVATE answer=renamed)\n")
    assert ask(project, "demo.library.renamed()", backend=True) == "2132"
    assert not (root / "dist").exists()
    assert not [*root.glob(".torchwheel/records/*"), *root.glob(".torchwheel/**/demo*.whl")]
    assert [it.name for it in root.glob(".torchwheel/work/*/")] == [f"{CELL}-dev"]


def test_python_needs_no_build_and_the_command_is_its_own(project):
    root = project.root
    project.write({"src/demo/__init__.py": RESOLVING, "src/demo/old.py": "", "src/demo/a.txt": "1"})
    assert ask(project, backend=True) == "2130"

    with Shell(project) as shell:
        for number in "12":  # of one size, and maybe within one second
            project.write({"src/demo/__init__.py": f"{RESOLVING}x = {number}\n"})
            assert shell.ask("demo.x") == number
        project.write({"src/demo/old.py": None, "src/demo/a.txt": "edited"})
        project.write({"src/demo/new/__init__.py": "", "src/demo/new/wrong.py": "1 / 0\n"})
        assert shell.ask("open(demo.__path__[0] + '/a.txt').read()") == "edited"
        assert "No module named 'demo.old'" in shell.ask("__import__('demo.old')")
        assert f'File "{root}/src/demo/new/wrong.py"' in shell.ask("__import__('demo.new.wrong')")
        project.write({"tests/test_new.py": "", "README.md": ""})
        assert ask(
            project, "demo.x, __import__('importlib.metadata').metadata.version('demo')"
        ) == ("2 1.0")
        assert "running build is using it" in project.run("clean", "--keep-cache", status=1).text

    assert project.run("dev", "cpu", "--", "echo", "-h", "--", "--json").text == "-h -- --json\n"
    project.run("dev", "cpu", "--", "sh", "-c", "kill -PIPE $$", status=-signal.SIGPIPE)
    assert "no program named 'nox!'" in project.run("dev", "cpu", "--", "nox!", status=2).text
    assert "has no target or cell 'cpus'" in project.run("dev", "cpus", status=2).text

    # This backend reads its sources itself, so only it can compile them.
    project.replace("src/demo/_C.c", "torch_release()", "NUMBER")
    failed = project.run("dev", "cpu", "--", "true", status=1).stderr
    assert f"src/demo/_C.c has changed, {BACKEND}" in failed
    assert "src/demo/_C.c:2:" in failed
    assert "tree/src" not in failed
    project.replace("src/demo/_C.c", "NUMBER", "5")
    assert ask(project, backend=True) == "5"
    project.write({"src/demo/__init__.py": f"{RESOLVING}# reads DEMO_VERBOSE\n"})
    assert ask(project, DEMO_VERBOSE="1", CUDA_VISIBLE_DEVICES="1") == "5"
    assert ask(project, backend=True, CFLAGS="-O1") == "5"

    project.run("clean", "--keep-cache")
    assert not [*root.glob(".torchwheel/work/*")]


def test_a_cell_for_another_processor_is_refused(project):
    other = "aarch64" if os.uname().machine == "x86_64" else "x86_64"
    project.write(
        {"torchwheel.toml": f'torch = "2.13.0"\nplatforms = ["{other}"]\n[targets.cpu]\n'}
    )
    assert "is for another processor" in project.run("dev", "cpu", status=2).text


SETUP = """\
import pathlib, sys
from setuptools import Extension, setup
sys.path.insert(0, "tools")
from level import LEVEL
pathlib.Path("demo/generated.py").write_text(f"LEVEL = {LEVEL}")
setup(packages=["demo"], ext_modules=[
    Extension("demo._C", ["csrc/one.c", "csrc/two.c"]), Extension("demo._D", ["csrc/three.c"]),
])
"""
FLAT = {
    "pyproject.toml": PYPROJECT.format(requires='"setuptools"', backend=""),
    "setup.py": SETUP,
    "tools/level.py": "LEVEL = 1\n",
    "demo/__init__.py": """\
import ctypes, pathlib
from .generated import LEVEL
library, other = map(ctypes.CDLL, sorted(pathlib.Path(__file__).parent.glob("_[CD].*so")))
""",
    "csrc/base.h": "#define BASE 100\n",
    "csrc/one.c": "int two(void);\nint answer(void) { return two() + 1; }\n",
    "csrc/two.c": '#include "base.h"\nint two(void) { return BASE; }\n',
    "csrc/three.c": "int answer(void) { return 3; }\n",
    "conftest.py": "",
    "tests/test_it.py": "import demo\ndef test_it(): assert demo.library.answer() == 101\n",
}


@pytest.mark.lengthy
def test_setuptools_without_ninja_in_a_flat_layout(tmp_path, stub_env):
    project = Project(tmp_path / "mon projet", stub_env).write(FLAT)
    project.configure('test-requires = ["pytest"]').commit()
    assert "1 passed" in project.run("dev", "cpu", "--", "pytest", "-p", "no:cacheprovider").stdout
    assert project.git("status", "--porcelain", "--ignored") == "!! .torchwheel/\n"
    assert set(database(project)) == {"csrc/one.c", "csrc/two.c", "csrc/three.c"}

    project.replace("csrc/one.c", "+ 1", "+ 2")
    assert ask(project) == "102"
    assert [name in project.logs() for name in ("one.c", "two.c", "three.o")] == [
        True,
        False,
        False,
    ]
    project.write({"csrc/base.h": "#define BASE 200\n", "csrc/three.c": "int answer(){return 4;}"})
    assert ask(project, "demo.library.answer(), demo.other.answer()") == "202 4"
    project.write({"tools/level.py": "LEVEL = 2\n"})
    assert ask(project, "demo.LEVEL", backend=True) == "2"


@pytest.mark.lengthy
def test_what_another_program_compiles_is_left_to_the_backend(tmp_path, stub_env):
    project = Project(tmp_path / "project", stub_env).write(FLAT).configure()
    by_shell = 'import os; os.system("$CC -fPIC -c csrc/two.c -o two.o")\nsetup('
    project.replace("setup.py", "setup(", by_shell)
    project.replace("setup.py", ', "csrc/two.c"]', '], extra_objects=["two.o"]')
    assert ask(project, backend=True) == "101"
    assert "two.o is made by a command that cannot be repeated alone" in project.logs()
    project.write({"csrc/base.h": "#define BASE 200\n"})
    assert ask(project, backend=True) == "201"


CALLS_CMAKE = """\
import os, subprocess, sys
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
class Build(build_ext):
    def build_extension(self, extension):
        options = [f"-DPython_EXECUTABLE={sys.executable}", "-GNinja"]
        subprocess.check_call(["cmake", "-S.", "-B", self.build_temp, *options])
        subprocess.check_call(["cmake", "--build", ".", "--target", "_C"], cwd=self.build_temp)
        where = ["--prefix", os.path.abspath(self.build_lib)]
        subprocess.check_call(["cmake", "--install", self.build_temp, *where, "--strip"])
setup(ext_modules=[Extension("demo._C", [])], cmdclass={"build_ext": Build})
"""


@pytest.mark.lengthy
def test_a_setup_py_that_calls_cmake(cmake_project):
    project = cmake_project.write(
        {"setup.py": CALLS_CMAKE, "pyproject.toml": FLAT["pyproject.toml"]}
    )
    assert ask(project, backend=True) == "2130"
    assert ask(project.replace("csrc/demo.c", "torch_release()", "7")) == "7"


@pytest.mark.lengthy
def test_generators_sources_and_a_parent(cmake_project, index, tmp_path):
    make_wheel(index.default, "needed", "1.0")
    stub_torch(index.variant("cpu"), "2.12.0")
    project = cmake_project.write(
        {
            "torchwheel.toml": """\
torch = ["2.12.0", "2.13.0"]
bundle = true
toolchain = "host"
parent = "server"
before-build = "python tools/generate.py"
config-settings = { build-dir = "build/{wheel_tag}" }
env = { TOLD = "{project}/data" }
[sources.other]
path = "../other"
[targets.cpu]
""",
            "tools/generate.py": "open('src/demo/made.py', 'w').write(open('seed.py').read())",
            "seed.py": "X = 1\n",
            "src/demo/table.txt": "#define TABLE 10\n",
            "server/pyproject.toml": '[project]\nname = "server"\nversion = "1.0"\n'
            'dependencies = ["demo", "needed"]\n',
            "server/server/__init__.py": "import needed\nY = 1\n",
            "../other/other.c": "int other(void) { return 1; }\n",
            "csrc/demo.c": f'{SOURCE}#include "table.h"\nint other(void);\n'
            "int through(void) { return other() * TABLE; }\n",
        }
    )
    with (project.root / "CMakeLists.txt").open("a") as file:
        file.write("add_library(other SHARED ${FETCHCONTENT_SOURCE_DIR_OTHER}/other.c)\n")
        file.write("target_link_libraries(_C PRIVATE other)\n")
        file.write("configure_file(src/demo/table.txt table.h)\n")
        file.write("target_include_directories(_C PRIVATE ${CMAKE_BINARY_DIR})\n")
        file.write("install(TARGETS other DESTINATION demo/lib)\n")
    first = project.run("dev", "cpu", "--", "sh", "-c", "echo $TOLD")
    assert f"[{CELL}] chosen from the 2 cells of cpu" in first.stderr
    assert first.stdout == f"{project.root}/data\n"

    everything = "demo.library.through(), __import__('demo.made').made.X, __import__('server').Y"
    assert ask(project, everything) == "10 1 1"
    project.replace("../other/other.c", "1", "2").replace("server/server/__init__.py", "1", "3")
    assert ask(project, everything) == "20 1 3"
    assert ask(project.replace("seed.py", "1", "4"), everything, backend=True) == "20 4 3"
    project.replace("src/demo/table.txt", "10", "11")
    assert ask(project, everything, backend=True) == "22 4 3"
    assert ask(project, target="*2.12*", backend=True) == "2120"


TWO_EXTENSIONS = """\
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension
setup(packages=["demo"], cmdclass={"build_ext": BuildExtension}, ext_modules=[
    CppExtension("demo._C", ["csrc/one.cpp", "csrc/two.cpp"]),
    CppExtension("demo._D", ["csrc/three.cpp"]),
])
"""


@pytest.mark.lengthy
@pytest.mark.real_torch
def test_torchs_build_extension_with_two_extensions(tmp_path, real_env):
    files = {name: text for name, text in FLAT.items() if not name.endswith(".c")}
    files |= {f"{k}pp": f'extern "C" {{\n{v}}}\n' for k, v in FLAT.items() if k.endswith(".c")}
    project = Project(tmp_path / "project", real_env).write(files)
    project.write({"setup.py": TWO_EXTENSIONS, "demo/generated.py": "import torch\nLEVEL = 0\n"})
    project.write({"torchwheel.toml": 'torch = "2.13.0"\n[targets.cpu]\n'})
    both = "demo.library.answer(), demo.other.answer()"
    assert ask(project, both, backend=True) == "101 3"
    assert set(database(project)) == {"csrc/one.cpp", "csrc/two.cpp", "csrc/three.cpp"}

    project.write({"csrc/base.h": "#define BASE 200\n"})
    compiled = project.run("dev", "cpu", "-j", "1", "--", "true").stderr
    assert compiled == f"[{CELL}] [1/1] two.o\n"
    project.replace("csrc/three.cpp", "3", "wrong")
    failed = project.run("dev", "cpu", "--", "true", status=1).stderr
    assert f"{project.root}/csrc/three.cpp:2:" in failed
    assert ask(project.replace("csrc/three.cpp", "wrong", "4"), both) == "201 4"


@pytest.mark.lengthy
def test_files_that_reach_the_compiler_by_a_detour(cmake_project):
    """All lie in the package, where an edit would otherwise need nothing, or only ninja."""
    uses = """\
#define TABLE "../src/demo/a.def"
#include TABLE
#include "copied.h"
int answer(void) { return A + B + C; }
"""
    project = cmake_project.write({"csrc/demo.c": f"#define C 0\n{uses}"})
    project.write({"src/demo/a.def": "#define A 1\n", "src/demo/copied.h": "#define B 10\n"})
    project.write({"src/demo/c.def": "#define C 100\n"})
    with (project.root / "CMakeLists.txt").open("a") as file:
        file.write("file(COPY src/demo/copied.h DESTINATION .)\n")
        file.write("target_include_directories(_C PRIVATE ${CMAKE_BINARY_DIR})\n")
    assert ask(project, backend=True) == "11"
    assert ask(project.replace("src/demo/a.def", "1", "2"), backend=True) == "12"
    assert ask(project.replace("src/demo/copied.h", "10", "20"), backend=True) == "22"
    assert ask(project.replace("src/demo/c.def", "100", "200")) == "22"
    project.replace("csrc/demo.c", "#define C 0", '#include "../src/demo/c.def"')
    assert ask(project, backend=True) == "222"
    assert ask(project.replace("csrc/demo.c", "A + B", "B")) == "220"


@pytest.mark.lengthy
def test_an_error_has_the_fix_that_a_build_gives(cmake_project):
    project = cmake_project
    assert ask(project, backend=True) == "2130"
    project.write({".gitignore": "ignored.h\n", "csrc/ignored.h": ""}).commit()
    assert ask(project, backend=True) == "2130"
    project.write({"csrc/demo.c": f'#include "ignored.h"\n{SOURCE}'})
    (build,) = project.run("build", "--json", status=1).json["builds"]
    assert "include" in build["error"]["fix"]

    for options in ((), ("--rebuild",)):
        assert build["error"]["fix"] in project.run("dev", "cpu", *options, status=1).stderr


@pytest.mark.lengthy
def test_include_a_lock_no_network_and_torch_first(cmake_project):
    project = cmake_project.configure(
        'include = ["made/*", "src/demo/made.py"]\nimport-torch-first = true'
    )
    project.write({".gitignore": "made*\nlocks\n", "made/n.h": "#define N 1\n"})
    project.write({"src/demo/__init__.py": INIT.replace("import torch\n", "from .made import X\n")})
    project.write({"src/demo/made.py": "import sys\nX = 'torch' in sys.modules\n"})
    project.write({"csrc/demo.c": '#include "../made/n.h"\nint answer(void) { return N; }\n'})
    project.commit().run("lock")

    def run(*options, status=0):
        code = "import demo; print(demo.X, demo.library.answer())"
        return project.run("dev", "cpu", *options, "--", "python", "-c", code, status=status)

    assert run("--locked").stdout == "True 1\n"
    project.replace("made/n.h", "1", "2").replace("src/demo/made.py", " in ", " not in ")
    replayed = run("--locked", "--offline")
    assert (replayed.stdout, BACKEND in replayed.stderr) == ("False 2\n", False)
    assert run("--locked", "--offline", "--rebuild").stdout == "False 2\n"
    next(project.root.glob("locks/*")).unlink()
    assert "there is no locks/" in run("--locked", status=1).stderr
