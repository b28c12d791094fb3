"""`build`, `test`, `release` and `index` agree on which wheel is stale."""

import json
import shutil

import pytest

from support.projects import Project
from support.stubs import script, stub_torch

KEYS = 'destination = "index"\nsdist = false'
SHIPS_ENVIRONMENT = KEYS + '\nbefore-build = ["sh", "-c", "env > src/demo/env.txt"]'


@pytest.fixture
def project(project):
    return project.configure(KEYS).write({".gitignore": "dist/\n"}).commit()


def other_machine(project, folder):
    project.git("clone", "--quiet", ".", folder)
    for name in ("dist", ".torchwheel/records"):
        shutil.copytree(project.root / name, folder / name)
    return Project(folder, project.env)


def is_kept(project, command, **env):
    return project.run(command, "--json", **env).json["builds"][0]["up_to_date"]


@pytest.mark.lengthy
def test_a_variable_reaches_the_build_only_if_it_is_an_input(project):
    project.configure(SHIPS_ENVIRONMENT)
    project.write({"tools/gen.py": "NAMED; f'FAMILY_{x}'", "tests/t.py": "TESTED", "A.md": "PROSE"})
    env = dict.fromkeys(
        ["NAMED", "FAMILY_A", "CXXFLAGS", "Foo_ROOT", "TESTED", "PROSE", "ODD"], "1"
    )
    project.run("build", **env)
    seen = {line.partition("=")[0] for line in project.member("env.txt").splitlines()}

    assert seen & {*env} == {"NAMED", "FAMILY_A", "CXXFLAGS", "Foo_ROOT"}
    assert is_kept(project, "build", **env | {name: "2" for name in env if name not in seen})
    for name in sorted(seen & {*env}):
        env[name] = "2"
        assert f"the variable {name} differs" in project.run("build", **env).stderr


@pytest.mark.lengthy
def test_the_path_is_an_input_but_for_venvs(project, tmp_path):
    project.configure(KEYS + '\nbefore-build = ["sh", "-c", "generate > src/demo/made.txt"]')
    for name in ("one", "two", "venv"):
        script(tmp_path / name / "bin/generate", f"echo {name}")
    (tmp_path / "venv/pyvenv.cfg").touch()

    def path(*names):
        return ":".join([*(f"{tmp_path}/{name}/bin" for name in names), project.env["PATH"]])

    project.run("build", PATH=path("one"))
    assert is_kept(project, "build", PATH=path("venv", "one"))
    project.run("build", PATH=path("venv", "two"))
    assert project.member("made.txt") == "two\n"


@pytest.mark.parametrize("is_elsewhere", [False, True])
def test_no_command_takes_a_wheel_that_was_built_with_other_flags(project, tmp_path, is_elsewhere):
    project.run("build", CFLAGS="-O0")
    project = other_machine(project, tmp_path / "other") if is_elsewhere else project

    for command in (["test"], ["index", tmp_path / "site"]):
        assert "the variable CFLAGS differs" in project.run(*command, status=1).text
    assert not (tmp_path / "site").exists()
    assert is_kept(project, "release", CFLAGS="-O0")
    assert not is_kept(project, "release")
    project.run("index", tmp_path / "site")


def test_another_machines_own_variables_do_not_count(project, tmp_path):
    project.write({"tools/gen.py": "GITHUB_JOB HF_TOKEN TILE"}).commit()
    project.run("build", GITHUB_JOB="build", HF_TOKEN="hush", CUDA_VERSION="13", CPATH=tmp_path)

    assert is_kept(other_machine(project, tmp_path / "other"), "release", TILE="1")
    (record,) = project.root.glob(".torchwheel/records/*.whl.json")
    assert json.loads(record.read_text())["variables"].keys() <= project.env.keys()


@pytest.mark.lengthy
def test_a_wheel_from_before_the_first_commit_is_said_to_be(project):
    shutil.rmtree(project.root / ".git")
    project.run("build")

    assert "before the project had a commit" in project.commit().run("test", status=1).text


def test_index_refuses_what_an_edit_has_made_stale_and_keeps_earlier_releases(project):
    project.run("build")
    project.replace("pyproject.toml", '"1.0"', '"1.1"').commit()
    assert "it was built from the commit" in project.run("index", "site", status=1).text

    project.run("build")
    project.write({"site/CNAME": ""})  # as when a branch of pages is checked out there

    assert "The index has 2 wheels" in project.run("index", "site").stdout


def test_clean_does_not_make_a_wheel_pass_for_another_machines(project):
    project.run("build")
    project.run("clean", "--keep-cache")

    assert not is_kept(project, "release", CFLAGS="-DMORE")


def test_index_holds_a_wheel_of_an_earlier_torch_to_its_flags(project, index, tmp_path):
    stub_torch(index.variant("cpu"), release="2.14.1")
    project.run("build", CFLAGS="-O0")
    project.replace("torchwheel.toml", "2.13.0", "2.14.1").commit().run("build")

    assert "CFLAGS differs" in project.run("index", tmp_path / "site", status=1).text


def test_a_wheel_that_was_not_audited_does_not_go_out(project, tmp_path):
    project.run("build")
    (path,) = project.root.glob(".torchwheel/records/*.whl.json")
    record = json.loads(path.read_text())
    record["checks"][0] |= {"id": "audit", "outcome": "not-run", "reason": "unreadable"}
    path.write_text(json.dumps(record))

    for command in (["release"], ["index", tmp_path / "site"]):
        assert "it has not been audited" in project.run(*command, status=3).text
    project.run("test")
    project.run("release")


def test_a_checkout_that_git_refuses_is_built_but_not_released(project, tmp_path):
    project.env["GIT_TEST_ASSUME_DIFFERENT_OWNER"] = "1"
    project.env["GIT_CONFIG_GLOBAL"] = project.env["GIT_CONFIG_SYSTEM"] = "/dev/null"

    assert "git cannot read" in project.run("build").stderr
    for command in (["release"], ["index", tmp_path / "site"]):
        assert "files that it ignores would be released" in project.run(*command, status=1).text


def test_an_edit_that_is_undone_during_the_build_is_noticed(project, index):
    answer = index.answer

    def edit_once(*request):
        index.answer = answer
        project.write({"src/demo/late.py": "edited = 1"})
        return answer(*request)

    undo = f'["git", "-C", "{project.root}", "checkout", "."]'
    project.write({"src/demo/late.py": "edited = 0"}).configure(f"{KEYS}\nbefore-build = {undo}")
    project.commit()
    index.answer = edit_once

    assert "files changed during the build" in project.run("build").stdout
    assert not is_kept(project, "build")
    assert project.member("late.py") == "edited = 0"


def test_dist_can_be_a_link_and_the_path_can_have_a_hash(project, tmp_path):
    project = Project(project.root.rename(tmp_path / "PR#12"), project.env)
    (tmp_path / "disk").mkdir()
    (project.root / "dist").symlink_to(tmp_path / "disk")

    (build,) = project.run("build", "--json").json["builds"]

    assert not build["dirty"]
    assert is_kept(project, "release")


def test_a_limit_on_jobs_in_env_is_honoured(project):
    project.configure("env.MAX_JOBS = 1")
    project.replace(
        "backend.py", "    tag = ", '    print("jobs:", os.environ["MAX_JOBS"])\n    tag = '
    )

    project.run("build", "--jobs", "4")

    assert "jobs: 1" in project.logs()
    project.configure('env.MAX_JOBS = "many"')
    assert "give a number of compiles" in project.run("build", status=2).text
