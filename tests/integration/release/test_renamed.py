"""What has to keep working under a suffix: in the wheels, and in what their sdists build."""

import tarfile

import pytest

from support.advice import append, project_of, serve
from support.projects import INIT

ASKS = "from importlib.metadata import version\n"
PARENT = {
    "server/pyproject.toml": '[project]\nname = "server"\nversion = "7.0"\ndependencies = ["demo"]',
    "server/server/__init__.py": f"{ASKS}assert version('demo') + version(__name__) == '1.07.0'",
}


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

    assert "demo/__init__.py has a few lines added" in text
    assert in_sdist(project, "demo_cpu-1.0/src/demo/__init__.py") == project.member("__init__.py")
    assert (project.root / "src/demo/__init__.py").read_text() == source


@pytest.mark.lengthy
def test_a_parent_finds_itself_and_its_extension(project):
    project.write(PARENT).configure('parent = "server"').run("build")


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
