"""What has to keep working under a suffix: in the wheels, and in what their sdists build."""

import tarfile
import tomllib

import pytest

from support.advice import append, project_of, serve
from support.projects import INIT
from support.stubs import make_wheel

ASKS = "from importlib.metadata import version\n"
PARENT = {
    "server/pyproject.toml": '[project]\nname = "server"\nversion = "7.0"\ndependencies = ["demo"]',
    "server/server/__init__.py": f"{ASKS}assert version('demo') + version(__name__) == '1.07.0'",
}
POETRY_SYSTEM = """\
[build-system]
requires = ["poetry-core", "setuptools"]
build-backend = "poetry.core.masonry.api"
[tool.poetry.build]
script = "build.py"
generate-setup-file = true
[tool.poetry.dependencies]
python = ">=3.10"
Torch = "^2.7"
"""
POETRY_BUILD = """\
import torch
from setuptools import Extension
def build(options):
    home = torch.__path__[0]
    options["ext_modules"] = [Extension(
        "demo._C", ["src/demo/_C.c"],
        include_dirs=[home + "/include"], extra_objects=[home + "/lib/libc10.so"],
    )]
"""
IDENTITY = (
    'name = "demo"\nversion = "1.0"\ndescription = "Ops"\nauthors = []\nreadme = "README.md"\n'
)


def release(project, index):
    project.write({".gitignore": "dist"}).commit()
    return project.run("release", "--check-url", f"{index.url}/simple")


def in_sdist(project, name):
    (path,) = project.root.glob(f"dist/{name.partition('/')[0]}.tar.gz")
    with tarfile.open(path) as sdist:
        return sdist.extractfile(name).read().decode()


def test_the_wheel_and_the_sdist_answer_to_the_old_name(project, index):
    source = f"{INIT}{ASKS}assert version('demo') == '1.0'\n"

    text = release(project.write({"src/demo/__init__.py": source}), index).text

    assert "changed      name demo -> demo-cpu" in text
    assert "lines added at the top of demo/__init__.py answer" in text
    assert in_sdist(project, "demo_cpu-1.0/src/demo/__init__.py") == project.member("__init__.py")
    assert (project.root / "src/demo/__init__.py").read_text() == source


@pytest.mark.lengthy
def test_a_parent_finds_itself_and_its_extension(project):
    project.write(PARENT).configure('parent = "server"').run("build")


@pytest.mark.lengthy
def test_a_parents_sdist_asks_for_what_its_build_was_given(project, index):
    make_wheel(index.default, "helper", "1")
    project.write(PARENT | {"server/setup.py": "import helper, setuptools\nsetuptools.setup()"})

    release(project.configure('parent = "server"\nbuild-requires = "helper"'), index)

    document = tomllib.loads(in_sdist(project, "server_cpu-7.0/pyproject.toml"))
    assert "helper" in document["build-system"]["requires"]


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("package", "line"),
    [
        ("setuptools<82", "from pkg_resources import get_distribution as find"),
        ("importlib-metadata", "from importlib_metadata import distribution as find"),
    ],
)
def test_the_other_libraries_find_it_too(tmp_path, stub_env, index, package, line):
    serve(index, package)
    project = project_of("own", tmp_path, stub_env, index)
    append(project, "src/demo/__init__.py", f"{line}\nassert find('demo').version == '1.0'")

    project.configure(f'add-dependencies = "{package}"').run("build")


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("core", "table"),
    [
        ("poetry-core<1.5", "tool.poetry"),
        ("poetry-core", "tool.poetry"),
        ("poetry-core", "project"),
    ],
)
def test_a_poetry_project_is_released_under_its_new_name(project, index, core, table):
    serve(index, core)
    make_wheel(index.default, "helper", "1")
    make_wheel(index.default, "own", "1")
    python = 'requires-python = ">=3.10"' if table == "project" else ""
    files = {
        "pyproject.toml": f'{POETRY_SYSTEM}own = "*"\n[{table}]\n{IDENTITY}{python}',
        "build.py": POETRY_BUILD,
        "README.md": "Ops",
        "src/demo/__init__.py": f"import torch, own\n{ASKS}version('demo')",
    }
    project.write(files).configure('add-dependencies = "helper>=1"').waive("init-name")

    text = release(project, index).text

    assert "leaves out" not in text
    assert "is generated" not in text
    assert project.member("WHEEL").count("Tag: cp3") == project.member("WHEEL").count("Tag:")
    assert "Requires-Dist: helper>=1" in in_sdist(project, "demo_cpu-1.0/PKG-INFO")


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("own", "to_build"), [(', "torch>=2.7.1"]', "torch>=2.7.1"), ("]", "torch")]
)
def test_the_sdist_of_a_wheel_that_uses_no_torch_pins_none(project, index, own, to_build):
    project.replace("pyproject.toml", ', "torch>=2.7.1"]', own)

    release(project.write({"src/demo/_C.c": ""}), index)

    document = tomllib.loads(in_sdist(project, "demo_cpu-1.0/pyproject.toml"))
    assert document["project"]["dependencies"] == ["torch>=2.7.1"]
    assert document["build-system"]["requires"] == ["wheel", to_build]
