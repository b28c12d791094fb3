"""Projects that were not written for torchwheel, from `init` to `clean`, on a stub torch."""

import sys

from support.projects import INIT, SOURCE, Project
from support.stubs import write_files

SETUP_PY = """\
from pathlib import Path
import torch
from setuptools import Extension, setup

root = torch.__path__[0]
extension = Extension(
    "demo._C", ["csrc/demo.c"], include_dirs=[f"{root}/include", "third_party/lib"],
    library_dirs=[f"{root}/lib"], runtime_library_dirs=[f"{root}/lib"], libraries=["c10"],
)
setup(name="demo", packages=["demo"], ext_modules=[extension], VERSION)
"""
SETUPTOOLS = {
    "setup.py": SETUP_PY.replace("VERSION", 'version=Path("VERSION").read_text().strip()'),
    "VERSION": "2.5\n",
    "demo/__init__.py": INIT.replace(
        'pathlib.Path(__file__).with_name("_C.so")', 'next(pathlib.Path(__path__[0]).glob("*.so"))'
    ),
    "csrc/demo.c": SOURCE,
}
PYTHON = f"cp3{sys.version_info.minor}"


def adopt(project, *options):
    """`init`, and then the host's compiler, since the loopback index has no other."""
    project.write({"torchwheel.toml": None}).run("init", *options)
    return project.replace("torchwheel.toml", "\ntorch = ", '\ntoolchain = "host"\ntorch = ')


def sources(project):
    paths = (path for path in project.root.rglob("*") if path.is_file())
    made = {".torchwheel", ".nox", "__pycache__", "dist"}
    return {path: path.read_bytes() for path in paths if made.isdisjoint(path.parts)}


def test_a_setup_py_that_imports_torch_undeclared(tmp_path, stub_env):
    project = adopt(Project(tmp_path / "project", stub_env).write(SETUPTOOLS))
    before = sources(project)
    assert "build-cpu" in project.run("--list", module="nox").stdout
    project.run("build")
    (wheel,) = project.dist()
    assert wheel.startswith(f"demo-2.5-{PYTHON}-{PYTHON}-manylinux")
    assert "Requires-Dist: torch==2.13.0\n" in project.member("METADATA")
    assert sources(project) == before


def test_a_version_from_git_and_a_header_from_a_submodule(tmp_path, stub_env):
    library = Project(tmp_path / "lib", stub_env).write({"vendored.h": SOURCE}).commit()
    project = Project(tmp_path / "project", stub_env).write(SETUPTOOLS)
    project.write(
        {
            "setup.py": SETUP_PY.replace("VERSION", "use_scm_version=True"),
            "pyproject.toml": '[build-system]\nrequires = ["setuptools", "setuptools-scm"]\n',
            "csrc/demo.c": "#include <vendored.h>\n",
        }
    )
    project.configure().commit().git("submodule", "add", library.root, "third_party/lib")
    project.commit().git("tag", "v3.1")
    assert project.run("build", "--json").json["builds"][0]["version"] == "3.1"

    project.write({"third_party/lib/vendored.h": SOURCE + "\n"})
    assert project.run("build", "--json").json["builds"][0]["version"].startswith("3.2.dev0+g")


def test_a_suffix_moves_neither_the_package_nor_what_cmake_installs(cmake_project):
    project = cmake_project.write({"VERSION": "4.2\n"})
    project.replace("CMakeLists.txt", "DESTINATION demo", "DESTINATION ${SKBUILD_PROJECT_NAME}")
    project.replace("pyproject.toml", 'version = "1.0"', 'dynamic = ["version"]')
    from_file = (
        '[[tool.dynamic-metadata]]\nprovider = "scikit_build_core.metadata.regex"\n'
        'field = "version"\ninput = "VERSION"\nregex = "(?P<value>.+)"\n'
    )
    project.replace("pyproject.toml", "[project]", from_file + "[project]")
    project.run("build")
    assert project.dist()[0].startswith("demo_cpu-4.2-")
    assert "demo/_C.so," in project.member("RECORD")


def test_a_plain_package_beside_the_extension_may_need_an_extra(project):
    project.write({"src/cli.py": "import typer"})
    (build,) = project.run("build", "--json").json["builds"]
    assert build["not_checked"][0] == "import cli (it needs typer)"

    project.write({"src/cli.py": "import demo.gone"})
    assert "`import cli` fails" in project.refusal()
    project.write({"src/cli.py": "", "src/demo/__init__.py": "import typer"})
    assert "`import demo` fails" in project.refusal()


def test_clean_leaves_a_running_build_alone_and_then_leaves_only_its_results(project, tmp_path):
    """The build's smoke script is what runs `clean`, so the build is certain to be under way."""
    cache = write_files(tmp_path / "cache", {"mine.txt": "kept"})
    (cache / "bytecode").unlink()  # behind the shared link, what `clean` leaves would not show
    command = [sys.executable, "-m", "torchwheel", "clean"]
    during = f"""\
import subprocess
for folder in {[str(project.root), str(tmp_path)]}:
    done = subprocess.run({command}, cwd=folder, env={project.env}, capture_output=True, text=True)
    assert done.returncode == 1 and "a running build" in done.stderr, done
"""
    project.write({"smoke.py": during}).configure('smoke = "smoke.py"')
    assert "smoke script" in project.run("build").stdout

    (wheel,) = project.dist()
    assert "uv cache clean" in project.run("clean").stdout
    left = (p for top in (cache, project.root / ".torchwheel") for p in top.rglob("*"))
    names = {path.name for path in left if path.is_file() and path.stat().st_size}
    (made_here,) = (project.root / ".torchwheel/made-here").iterdir()  # keeps a stale wheel stale
    assert names == {"mine.txt", ".gitignore", f"{wheel}.json", made_here.name}
    assert project.dist() == [wheel]
