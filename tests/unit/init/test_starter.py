"""`torchwheel init` in an empty folder: what counts as empty, the name, and the files."""

import os
import re
import tomllib
from pathlib import Path

import pytest
from packaging.version import Version

from support.projects import REPOSITORY
from support.stubs import write_files
from torchwheel import cli, helpers
from torchwheel.init import starter
from torchwheel.init.starter import FILES, TEMPLATE
from torchwheel.pins.reading.files import candidates
from torchwheel.plan import load_plan
from torchwheel.system import storage
from torchwheel.system.git import Checkout
from torchwheel.variants import facts


@pytest.fixture
def init(tmp_path, monkeypatch, capsys):
    """Runs it in the folder of that name. No file may change, and a refusal may add none."""

    def run(*options, folder="demo", files=None, status=0):
        (tmp_path / folder).mkdir(exist_ok=True)
        monkeypatch.chdir(write_files(tmp_path / folder, files or {}))
        before = contents()
        assert cli.run(["init", *options]) == status
        assert before.items() <= contents().items()
        assert status == 0 or contents() == before
        return "".join(capsys.readouterr())

    return run


def contents():
    files = (it for it in Path().rglob("*") if it.is_file() and ".torchwheel" not in it.parts)
    return {str(path): path.read_bytes() for path in files}


def test_an_empty_folder_becomes_a_project_whose_pins_agree(init):
    assert "run: nox -s build-cpu build-cu130" in init()
    assert [cell.distribution for cell in load_plan(Path.cwd()).cells] == ["demo-cpu", "demo"]
    assert cli.run(["check"]) == 0
    for copy in map(Path, ("cmake/TorchWheel.cmake", "src/demo/_loader.py")):
        assert copy.read_bytes() == Path(helpers.__file__).with_name(copy.name).read_bytes()
        copy.unlink()
    assert not [name for name, text in contents().items() if re.search(b"my.ops", text)]


def test_the_release_is_the_default_one_and_pypi_has_it_in_the_cuda_variant(init, monkeypatch):
    variant = facts.table("pypi-variant")[str(starter.DEFAULT_RELEASE)]
    monkeypatch.setattr(starter, "DEFAULT_RELEASE", Version("2.14.1"))
    init()
    groups = [cell.group for cell in load_plan(Path.cwd()).cells]
    assert groups == ["cpu-torch2.14.1", f"{variant}-torch2.14.1"]


def test_every_file_of_the_template_is_listed():
    folder = f"{TEMPLATE.relative_to(REPOSITORY)}/"
    names = Checkout.scan(REPOSITORY, REPOSITORY).files
    assert {name.removeprefix(folder) for name in names if name.startswith(folder)} < set(FILES)


def test_this_repositorys_check_and_bump_pass_over_the_template():
    assert not [path for path, _ in candidates(REPOSITORY, []) if TEMPLATE in path.parents]


@pytest.mark.parametrize(
    ("folder", "options", "name"),
    [
        ("My Ops", [], "my-ops"),
        ("_fast__ops.v2", [], "fast-ops-v2"),
        ("Dépôt Straße", [], "depot-strasse"),
        ('a "b\\\n${c}', [], "a-b-c"),
        ("my-ops-2", [], "my-ops-2"),
        ("namespace", [], "namespace"),
        ("cpu-ops-cuda", [], "cpu-ops-cuda"),
        ("torch", ["--name", "Torch_Ops"], "torch-ops"),
    ],
)
def test_names(init, folder, options, name):
    init(*options, folder=folder)
    module = name.replace("-", "_")
    assert tomllib.loads(Path("pyproject.toml").read_text())["project"]["name"] == name
    assert f"torch.ops.{module}.swiglu" in Path(f"src/{module}/_swiglu.py").read_text()
    assert f"LIBRARY({module}, m)" in Path("csrc/ops.cpp").read_text()
    assert cli.run(["check"]) == 0


@pytest.mark.parametrize(
    ("folder", "cause", "remedy"),
    [
        ("3d.ops", "begins with a letter", "my-3d-ops"),
        ("算子", "ASCII", "my-ops"),
        ("---", "begins with a letter", "my-ops"),
        ("x" * 41, "more than 40", "my-ops"),
        ("lambda", "keyword of Python", "lambda-ops"),
        ("Queue", "standard library", "queue-ops"),
        ("test", "standard library", "test-ops"),
        ("torch", "installed beside", "torch-ops"),
        ("typing-extensions", "installed beside", "typing-extensions-ops"),
        ("cmake", "installed beside", "cmake-ops"),
        ("aten", "torch.ops", "aten-ops"),
        ("tests", "own files", "tests-ops"),
        ("csrc", "own files", "csrc-ops"),
        ("linux", "macro", "linux-ops"),
        ("fast_cpu", "variant", "fast"),
        ("fast-cu130", "variant", "fast"),
        ("torch-rocm", "variant", "torch-rocm-ops"),
    ],
)
def test_a_name_that_would_not_work_is_refused_with_one_that_does(init, folder, cause, remedy):
    said = init(folder=folder, status=2)
    assert cause in said
    assert said.endswith(f"torchwheel init --name {remedy}\n")
    init("--name", remedy, folder=folder)


def test_an_empty_name_or_one_that_is_not_utf_8(init):
    assert "'' cannot be the name" in init("--name", "", status=2)
    init("--name", os.fsdecode(b"fast\xffops"))
    assert Path("src/fast_ops").is_dir()


def test_a_fresh_clone_counts_as_empty_and_keeps_its_files(init):
    names = ("README.md", "LICENSE", "COPYING.txt", ".venv/a.py", "venv/a.py", ".vscode/a.json")
    said = init(files=dict.fromkeys(names, "mine") | {".gitignore": "__pycache__/\n.nox/\n.venv/"})
    assert "kept  README.md\n" in said
    assert "kept  .gitignore\n        see that it ignores venv/ dist/\n" in said
    assert "wrote csrc/ops.cpp" in said


@pytest.mark.parametrize("name", ["notes.txt", "csrc/ops.cpp", "readme_generator.py"])
def test_a_folder_with_other_things_is_refused(init, name):
    assert "or in an empty one" in init(files={name: ""}, folder="torch", status=2)
    assert "is not empty" in init("--name", "demo", folder="torch", status=2)


def test_a_project_of_the_users_own_is_adopted_and_gets_no_operator(init):
    init(files={"pyproject.toml": '[project]\nname = "demo"\n'})
    assert sorted(contents()) == ["noxfile.py", "pyproject.toml", "torchwheel.toml"]


@pytest.mark.parametrize("options", [[], ["--name", "Other Ops"], ["--helpers", "--github"]])
def test_a_second_run_changes_nothing(init, options):
    assert "kept" not in init(*options)
    assert Path(".github/workflows/wheels.yml").is_file() == ("--github" in options)
    Path("csrc/swiglu.h").unlink()
    assert "wrote" not in init(*options)
    assert "is not empty" in init("--name", "third", status=2)


def test_nothing_is_written_if_the_workflow_is_refused(init, monkeypatch):
    monkeypatch.setattr("torchwheel.init.workflow.top_of", lambda root: root.parent)
    assert "cannot be written into a workflow" in init("--github", folder="a${{b", status=2)


@pytest.mark.parametrize("written", range(1, len(FILES)))
def test_an_interrupted_start_is_continued_under_its_name(init, monkeypatch, tmp_path, written):
    init("--name", "other", folder="whole")
    whole = contents()
    write, turns = storage.write_atomically, iter(range(len(FILES)))

    def write_or_stop(path, content):
        if next(turns) == written:
            raise KeyboardInterrupt
        write(path, content)

    (tmp_path / "demo").mkdir()
    monkeypatch.chdir(tmp_path / "demo")
    with monkeypatch.context() as patch:
        patch.setattr(storage, "write_atomically", write_or_stop)
        assert cli.run(["init", "--name", "other"]) == 130
    assert len(contents()) == written
    init()
    assert contents() == whole
