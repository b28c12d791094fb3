"""The staged tree: which files reach it, the pyproject in it, and what git says there."""

import os
import shutil
import tomllib
from types import SimpleNamespace

import pytest

from support.projects import Project
from torchwheel.build.stages.sources import stage_sources
from torchwheel.errors import BuildError
from torchwheel.plan import load_plan
from torchwheel.system import Log
from torchwheel.system.git import Checkout

SYSTEM = """\
[build-system]
requires = ["scikit-build-core", "torch>=2.7"]
build-backend = "scikit_build_core.build"
"""
PYPROJECT = SYSTEM + '[project]\nname = "demo"\nversion   = "1.0"  # read by CMake\n'
FILES = {
    "torchwheel.toml": 'torch = "2.13.0"\n[targets.cpu]\n',
    "pyproject.toml": PYPROJECT,
    "src/demo/__init__.py": "",
    "csrc/op.c": "int one;",
}


@pytest.fixture(autouse=True)
def _no_git_settings(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


@pytest.fixture
def plain(tmp_path):
    return Project(tmp_path / 'my "pro\\ject', {}).write(FILES)


@pytest.fixture
def repository(plain):
    plain.commit().git("tag", "--annotate", "--message=Release", "v1.0")
    return plain


@pytest.fixture(params=["plain", "repository"])
def project(request):
    return request.getfixturevalue(request.param)


def stage(project, said=None):
    """The extension's folder in the staged tree."""
    (cell,) = load_plan(project.root).cells
    progress = SimpleNamespace(say=lambda _, text: (said if said is not None else []).append(text))
    project.write({".torchwheel/.gitignore": "*\n"})
    checkout, tree = Checkout.scan(project.root, cell.project.folder), ".torchwheel/work/cell/tree"
    return Project(
        stage_sources(cell, checkout, project.root / tree, Log(progress=progress))[0], {}
    )


def files_in(project):
    paths = (path.relative_to(project.root) for path in project.root.rglob("*") if path.is_file())
    return {str(path) for path in paths if ".git" not in path.parts}


def snapshot(project):
    paths = (p for p in project.root.rglob("*") if p.is_file() and ".torchwheel" not in p.parts)
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}


def staged_document(project):
    return tomllib.loads((stage(project).root / "pyproject.toml").read_text())


def version(project):
    return project.git("describe", "--tags", "--always", "--dirty").strip()


def test_the_tree_has_the_files_and_the_checkout_is_only_read(project):
    os.utime(project.root / "csrc/op.c", (1, 1))  # tempts git to refresh its index
    before = snapshot(project)
    assert files_in(stage(project)) == set(FILES)
    assert snapshot(project) == before


def test_an_unchanged_file_keeps_its_time(project):
    copy = stage(project).root
    for name in FILES:
        os.utime(copy / name, (1, 1))
    stage(project)
    assert {(copy / name).stat().st_mtime for name in FILES} == {1}


def test_an_edit_that_keeps_size_and_time_is_seen(project):
    original, copy = project.root / "csrc/op.c", stage(project).root / "csrc/op.c"
    for path in (original, copy):
        os.utime(path, (1, 1))
    stage(project)
    original.write_text("int two;")
    os.utime(original, (1, 1))
    stage(project)
    assert copy.read_text() == "int two;"
    assert copy.stat().st_mtime > 1


def test_what_left_the_checkout_or_a_build_left_behind_is_removed(project):
    stage(project).write({"src/demo/_C.so": "stale", "build/lib/old.py": ""})
    project.write({"csrc/op.c": None})
    staged = stage(project)
    assert files_in(staged) == set(FILES) - {"csrc/op.c"}
    assert not (staged.root / "csrc").exists()


def test_a_file_and_a_folder_can_swap_places(project):
    stage(project.write({"extra": "file"}))
    shutil.rmtree(project.root / "csrc")
    staged = stage(project.write({"extra": None, "extra/inner": "", "csrc": "file"}))
    assert {"extra/inner", "csrc"} < files_in(staged)


def test_a_script_stays_executable(project):
    stage(project)
    (project.root / "csrc/op.c").chmod(0o700)
    assert (stage(project).root / "csrc/op.c").stat().st_mode & 0o777 == 0o755


def test_ignored_files_stay_out_and_untracked_ones_come_in(repository):
    repository.write({".gitignore": "*.so\n", "src/demo/_C.so": "stale", "csrc/new é\n.c": ""})
    assert files_in(stage(repository)) == {*FILES, ".gitignore", "csrc/new é\n.c"}


def test_without_git_only_litter_stays_out(plain):
    litter = ["env/pyvenv.cfg", "out/CMakeCache.txt", "build/lib.linux/x.py", "dist/old.whl"]
    plain.write(dict.fromkeys([*litter, "src/demo/__pycache__/x.pyc", "build/script.py"], ""))
    staged = stage(plain)
    assert files_in(staged) == {*FILES, "build/script.py"}
    assert not (staged.root / ".git").exists()


def test_git_need_not_be_installed(repository, monkeypatch):
    monkeypatch.setenv("PATH", "")
    said = []
    assert files_in(stage(repository, said)) == set(FILES)
    assert "git cannot read" in said[0]


@pytest.mark.parametrize("ignored", ["", "unpacked/"])
def test_an_sdist_unpacked_in_a_repository_is_no_part_of_it(repository, ignored):
    repository.write({".gitignore": ignored})
    staged = stage(Project(repository.root / "unpacked", {}).write(FILES))
    assert staged.root.name == "tree"
    assert files_in(staged) == set(FILES)
    assert not (staged.root / ".git").exists()


def test_an_ignored_source_folder_is_refused(repository):
    repository.write({".gitignore": "ext/", "ext/pyproject.toml": PYPROJECT})
    with pytest.raises(BuildError, match="git ignores everything"):
        stage(repository.configure('source = "ext"'))


def test_links_lead_to_the_copy_if_there_is_one_and_else_to_the_original(project, tmp_path):
    (tmp_path / "outside.h").write_text("outside")
    links = {
        "relative": "csrc/op.c",
        "absolute": project.root / "csrc/op.c",
        "folder": "csrc",
        "outside": "../outside.h",
        "dangling": "nowhere",
    }
    for name, target in links.items():
        (project.root / name).symlink_to(target)
    copy = stage(project).root
    assert {name: (copy / name).resolve() for name in links} == {
        "relative": copy / "csrc/op.c",
        "absolute": copy / "csrc/op.c",
        "folder": copy / "csrc",
        "outside": tmp_path / "outside.h",
        "dangling": project.root / "nowhere",
    }


def test_staging_never_writes_through_a_link(project, tmp_path):
    shared = (project.root / "pyproject.toml").rename(tmp_path / "shared.toml")
    (project.root / "pyproject.toml").symlink_to(shared)
    assert staged_document(project)["project"]["name"] == "demo-cpu"
    assert shared.read_text() == PYPROJECT


def test_the_pyproject_is_renamed_and_pinned_in_its_own_layout(plain):
    text = (stage(plain).root / "pyproject.toml").read_text()
    assert 'version   = "1.0"  # read by CMake' in text
    assert tomllib.loads(text)["build-system"]["requires"] == ["torch==2.13.0", "scikit-build-core"]


INLINE_SYSTEM = 'build-system = { requires = [], build-backend = "scikit_build_core.build" }\n'
LAYOUTS = {
    "tables": SYSTEM + '[project]\nname = "demo"\n[tool.scikit-build.wheel]\npy-api = "py3"\n',
    "dotted": SYSTEM + '[project]\nname = "demo"\n[tool]\nscikit-build.wheel.py-api = "py3"\n',
    "all dotted": INLINE_SYSTEM + 'project.name = "demo"\ntool.scikit-build.wheel.py-api = "py3"\n',
    "inline": INLINE_SYSTEM
    + 'project = { name = "demo" }\ntool = { scikit-build = { wheel = { py-api = "py3" } } }\n',
    "scattered": "[project.urls]\n[tool.a]\n"
    + SYSTEM
    + '[tool.scikit-build]\nwheel.py-api = "py3"\nbuild.verbose = true\nwheel.exclude = []\n'
    + '[project]\nname = "demo"\n[[tool.scikit-build.overrides]]\nif.state = "sdist"\n[tool.b]',
    "quoted": SYSTEM + '["project"]\n\'name\' = "demo"\n[tool."scikit-build"]\nwheel.py-api="py3"',
}


@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_any_toml_layout_gets_the_same_edits_and_no_others(plain, text, encoding):
    plain.write({"pyproject.toml": text.replace("\n", "\r\n").encode(encoding)})
    expected = tomllib.loads(text)
    expected["project"] |= {"name": "demo-cpu", "dependencies": ["torch==2.13.0"]}
    expected["build-system"]["requires"] = [
        "torch==2.13.0",
        *expected["build-system"]["requires"][:1],
    ]
    expected["tool"]["scikit-build"]["wheel"]["packages"] = ["src/demo"]
    expected["tool"]["scikit-build"]["cmake"] = {"define": {"SKBUILD_PROJECT_NAME": "demo"}}
    assert staged_document(plain) == expected


@pytest.mark.parametrize(
    ("name", "package"),
    [("My.Ops", "python/my_ops"), ("my-ops-cpu", "my_ops"), ("MyOps", "src/MyOps")],
)
def test_the_package_survives_the_new_name(plain, name, package):
    plain.replace("pyproject.toml", "demo", name).write({f"{package}/__init__.py": ""})
    assert staged_document(plain)["tool"]["scikit-build"]["wheel"]["packages"] == [package]


def test_declared_packages_and_dynamic_dependencies_are_left_alone(plain):
    more = 'dynamic = ["dependencies"]\n[tool.scikit-build]\nwheel.packages = []\n'
    document = staged_document(plain.write({"pyproject.toml": PYPROJECT + more}))
    assert document["tool"]["scikit-build"]["wheel"]["packages"] == []
    assert "dependencies" not in document["project"]


def test_another_backend_keeps_the_name_by_which_it_finds_its_files(plain):
    document = staged_document(plain.replace("pyproject.toml", "scikit_build_core.build", "other"))
    assert document["project"]["name"] == "demo"
    assert "tool" not in document


def test_a_project_with_only_a_setup_py_gets_no_pyproject(plain):
    staged = stage(plain.write({"pyproject.toml": None, "setup.py": ""}))
    assert not (staged.root / "pyproject.toml").exists()


def test_a_clean_checkout_is_clean_in_spite_of_all_that_staging_changes(repository, tmp_path):
    (repository.root / "link").symlink_to("../outside")
    repository.write({"dist/tracked": ""}).commit().git("tag", "v2.0")
    staged = stage(repository)
    assert staged.git("diff-index", "HEAD") == ""
    assert staged.git("status", "--porcelain") == ""
    assert version(staged) == "v2.0"


def test_the_pyproject_given_to_a_pair_is_not_an_untracked_file(repository):
    repository.git("mv", "pyproject.toml", "pyproject_cpu.toml")
    staged = stage(repository.commit())
    assert "demo-cpu" in (staged.root / "pyproject.toml").read_text()
    assert staged.git("status", "--porcelain") == ""


@pytest.mark.parametrize("added", [False, True])
@pytest.mark.parametrize(
    "edit", [{"csrc/op.c": "edited"}, {"csrc/op.c": None}, {"pyproject.toml": PYPROJECT + "#\n"}]
)
def test_a_dirty_checkout_is_dirty(repository, edit, added):
    assert version(stage(repository)) == "v1.0"
    repository.write(edit)
    if added:
        repository.git("add", "--all")
    assert version(stage(repository)) == "v1.0-dirty"


def test_a_linked_worktree_has_its_own_version(repository, tmp_path):
    repository.git("worktree", "add", "--quiet", "-b", "next", tmp_path / "linked")
    linked = Project(tmp_path / "linked", {}).write({"new.c": ""}).commit()
    staged = stage(linked)
    assert version(staged) == version(linked) != version(repository)
    assert staged.git("branch", "--show-current") == "next\n"


def test_a_shallow_detached_clone_as_ci_makes_it(repository, tmp_path):
    repository.write({"new.c": ""}).commit()
    repository.git("clone", "--quiet", "--depth=1", repository.root.as_uri(), tmp_path / "ci")
    clone = Project(tmp_path / "ci", {})
    clone.git("checkout", "--quiet", "--detach")
    assert stage(clone).git("log", "--format=%H") == repository.git("rev-parse", "HEAD")


@pytest.mark.parametrize("options", [[], ["--object-format=sha256"]])
def test_a_repository_before_and_after_its_first_commit(plain, options):
    plain.git("init", "--quiet", *options)
    assert files_in(stage(plain)) == set(FILES)
    assert version(stage(plain.commit())) == version(plain)


def test_a_project_in_a_subfolder_reaches_the_files_and_history_above_it(tmp_path):
    inner = Project(tmp_path / "top/kernels", {}).write(FILES)
    Project(tmp_path / "top", {}).write({"VERSION": "3"}).commit().git("tag", "v3")
    staged = stage(inner)
    assert "demo-cpu" in (staged.root / "pyproject.toml").read_text()
    assert (staged.root.parent / "VERSION").read_text() == "3"
    assert version(staged) == "v3"


@pytest.fixture
def with_submodules(repository, tmp_path):
    Project(tmp_path / "inner", {}).write({"inner.h": ""}).commit()
    outer = Project(tmp_path / "outer", {}).write({"outer.h": "", ".gitignore": "*.o"}).commit()
    outer.git("submodule", "add", tmp_path / "inner", "inner")
    outer.commit().git("tag", "v7")
    repository.git("submodule", "add", outer.root, "lib")
    repository.git("submodule", "update", "--init", "--recursive")
    repository.commit().git("tag", "v2.0")
    return repository


def test_submodules_come_with_their_files_and_versions(with_submodules):
    said = []
    staged = stage(with_submodules.write({"lib/stale.o": ""}), said)
    assert {"lib/outer.h", "lib/inner/inner.h"} < files_in(staged)
    assert "lib/stale.o" not in files_in(staged)
    assert (version(staged), version(Project(staged.root / "lib", {}))) == ("v2.0", "v7")
    assert not said
    assert version(stage(with_submodules.write({"lib/inner/inner.h": "edited"}))) == "v2.0-dirty"


def test_a_build_that_runs_git_cannot_change_the_checkout(with_submodules):
    before = snapshot(with_submodules)
    staged = stage(with_submodules)
    staged.git("submodule", "update", "--init", "--recursive")
    staged.git("tag", "v9")
    staged.git("config", "user.name", "build")
    assert snapshot(with_submodules) == before


def test_a_submodule_that_is_not_checked_out_is_named(with_submodules):
    with_submodules.git("submodule", "deinit", "--force", "lib")
    said = []
    assert version(stage(with_submodules, said)) == "v2.0"
    assert "the submodule lib is not checked out" in said[0]


def test_a_project_that_is_itself_a_submodule(repository, tmp_path):
    top = Project(tmp_path / "top", {}).write({"README": ""}).commit()
    top.git("submodule", "add", repository.root, "ext")
    staged = stage(Project(top.root / "ext", {}))
    assert staged.git("rev-parse", "--show-toplevel") == f"{staged.root}\n"
    assert version(staged) == "v1.0"
