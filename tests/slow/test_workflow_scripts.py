"""The workflow's scripts, run in clones that stand for GitHub's runners."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from support.arm import BOTH, arm_project, stub_torch_for_arm
from support.bundles import RELEASES, as_bundle
from support.caches import Runners, usage
from support.managed import managed_project
from support.projects import QUICK, REPOSITORY, Project
from support.stubs import stub_torch
from torchwheel.init.workflow import PLACE, Parts
from torchwheel.toolchain.caches import CacheCounts, Ccache


class Runner:
    """A fresh clone, in which the workflow's steps are run by name."""

    def __init__(self, project, folder, job, **env):
        project.git("clone", "--quiet", ".", folder / "checkout")
        self.checkout = Project(folder / "checkout", project.env)
        self.temp = folder / "temp"
        self.temp.mkdir()
        workflow = yaml.safe_load((self.checkout.root / PLACE).read_text())
        steps = workflow["jobs"][job]["steps"]
        self.scripts = {step.get("name"): step.get("run") for step in steps}
        tables = (it.get("env", {}) for it in (workflow["jobs"][job], *steps))
        plain = {k: str(v) for it in tables for k, v in it.items() if "${{" not in str(v)}
        path = os.pathsep.join([str(Path(sys.executable).parent), project.env["PATH"]])
        self.env = project.env | plain | env | {"PATH": path, "RUNNER_TEMP": str(self.temp)}
        self.env["GITHUB_OUTPUT"] = str(self.temp / "output")

    def run(self, *steps):
        for step in steps:
            command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", self.scripts[step]]
            subprocess.run(command, cwd=self.checkout.root, env=self.env, check=True)
        return self


def test_cells_from_separate_runners_become_one_release(project, index, tmp_path):
    stub_torch(index.variant("cpu"), "2.14.1")
    project.configure('destination = "index"')
    project.replace("torchwheel.toml", '"2.13.0"', '["2.13.0", "2.14.1"]').run("init", "--github")
    project.commit().git("tag", "v1")
    output = Runner(project, tmp_path / "cells", "cells").run("List the cells").temp / "output"
    outputs = dict(line.split("=", 1) for line in output.read_text().splitlines())
    cells = [cell["id"] for cell in json.loads(outputs["matrix"])["include"]]
    built = []
    for cell in cells:
        runner = Runner(project, tmp_path / cell, "build", CELL=cell)
        built.append(runner.run("Build", "Pack the wheels with their records"))
    project.git("tag", "pushed-meanwhile")
    last = Runner(project, tmp_path / "release", "release", TAGS=outputs["tags"])
    last.run("Forget the tags that are newer than this run")
    for runner in built:
        shutil.copytree(runner.temp / "cells", last.temp / "cells", dirs_exist_ok=True)
    # As from a second Python, which writes the same names with bytes of its own.
    twin = shutil.copytree(last.temp / "cells" / cells[0], last.temp / "cells" / f"{cells[0]}t")
    for file in twin.iterdir():
        file.write_text("other")

    last.run("Gather the wheels with their records", "Check the release", "Pack the release")

    assert last.checkout.git("status", "--porcelain", "--", ":!dist") == ""
    assert not list(last.checkout.root.glob(".torchwheel/logs/cpu-*"))
    artifact = Project(last.temp / "release", project.env)
    assert "The index has 2 wheels" in artifact.run("index", tmp_path / "site").stdout


def test_the_release_waits_for_the_gpu_job(cuda_project, tmp_path):
    keys = 'destination = "index"\nsdist = false\nsmoke = "smoke.py"\nrequire-checks = ["gpu"]'
    project = cuda_project.configure(keys, "cu130").waive("no-device-code").write({"smoke.py": ""})
    project.run("init", "--github")
    built = Runner(project.commit(), tmp_path / "build", "build", CELL="cu130")
    built.run("Build", "Pack the wheels with their records")
    gpu = Runner(project, tmp_path / "gpu", "gpu", STUB_GPU="80")
    last = Runner(project, tmp_path / "release", "release")
    for runner in (gpu, last):
        shutil.copytree(built.temp / "cells", runner.temp / "cells")
        runner.run("Gather the wheels with their records")
    last.checkout.run("release", status=3)

    shutil.copytree(gpu.run("Test").temp / "tested", last.temp / "tested")

    last.run("Add what the GPU runner found", "Check the release")


def test_two_platforms_meet_in_the_release_with_the_arm_jobs_checks(tmp_path, stub_env, index):
    """The emulator stands in for the arm runner, so this shows only that its checks arrive."""
    keys = f'{BOTH}\ndestination = "index"\nsdist = false\nrequire-checks = ["import"]'
    project = arm_project(tmp_path / "project", stub_env, index, keys)
    project.run("init", "--github")
    listing = Runner(project.commit(), tmp_path / "cells", "cells").run("List the cells")
    lines = (listing.temp / "output").read_text().splitlines()
    outputs = dict(line.split("=", 1) for line in lines)
    (on_arm,) = json.loads(outputs["arm"])["include"]
    arm = Runner(project, tmp_path / "arm", "arm", CELL=on_arm["id"], GITHUB_JOB="arm")
    last = Runner(project, tmp_path / "release", "release")
    for cell in json.loads(outputs["matrix"])["include"]:
        built = Runner(project, tmp_path / cell["id"], "build", CELL=cell["id"])
        built.run("Build", "Pack the wheels with their records")
        for runner in (arm, last):
            shutil.copytree(built.temp / "cells", runner.temp / "cells", dirs_exist_ok=True)
    arm.run("Gather the wheels with their records", "Test")
    shutil.copytree(arm.temp / "tested", last.temp / "tested")

    last.run("Gather the wheels with their records", "Add what the other runners found")
    review = last.checkout.run("release", "--json").json

    assert [it["up_to_date"] for it in review["builds"]] == [True, True]
    tested = [
        any(check["id"] == "import" and "machine" in check for check in file["checks"])
        for file in review["files"]
    ]
    assert tested == [False, True]


def list_cells(project, tmp_path, times=None, **env):
    """The outputs of the `cells` job, which has fetched the artifact `times`."""
    listing = Runner(project, tmp_path / "cells", "cells", **env)
    if times:
        shutil.copytree(times, listing.checkout.root / ".torchwheel/times")
    lines = (listing.run("List the cells").temp / "output").read_text().splitlines()
    return dict(line.split("=", 1) for line in lines)


def run_builds(project, tmp_path, times=None, **env):
    """The jobs up to `merge`. Gives the folder of all `cell-*` artifacts, and the outputs."""
    outputs = list_cells(project, tmp_path, times, **env)
    artifacts = tmp_path / "artifacts"
    for cell in json.loads(outputs["matrix"])["include"]:
        built = Runner(project, tmp_path / cell["id"], "build", CELL=cell["id"])
        built.run("Build", "Pack the wheels with their records")
        to = artifacts / cell.get("bundle", "cells")
        shutil.copytree(built.temp / "cells", to, dirs_exist_ok=True)
        if "Note the times" in built.scripts:
            noted = built.run("Note the times").temp / "times"
            shutil.copytree(noted, artifacts / "times", dirs_exist_ok=True)
    for bundle in json.loads(outputs.get("bundles", "{}")).get("include", ()):
        env = {"CELL": bundle["id"], "CELLS": " ".join(bundle["cells"])}
        merge = Runner(project, tmp_path / f"merge-{bundle['id']}", "merge", **env)
        shutil.copytree(artifacts / bundle["id"], merge.temp / "parts")
        merge.run("Merge", "Pack the wheels with their records")
        assert not list(merge.checkout.root.glob(".torchwheel/work/*/build-env"))
        shutil.copytree(merge.temp / "cells", artifacts / "cells", dirs_exist_ok=True)
    return artifacts / "cells", outputs


def test_a_bundle_is_merged_once_and_then_tested_and_released(cuda_project, index, tmp_path):
    """Beside a target that is none, by a workflow that was written before `bundle` was set."""
    keys = 'destination = "index"\nsmoke = "smoke.py"\nrequire-checks = ["gpu"]'
    project = cuda_project.configure(keys, "cu130").write({"smoke.py": ""})
    project.run("init", "--github")
    stub_torch(index.variant("cu130"), "2.14.1", "cu130")
    other = '[targets.cpu]\nbundle = false\ntorch = "2.13.0"'
    as_bundle(project, index, RELEASES[1:], keys, "pypi", other).waive("no-device-code").run("lock")
    cells, _ = run_builds(project.commit(), tmp_path)
    gpu = Runner(project, tmp_path / "gpu", "gpu", STUB_GPU="80")
    last = Runner(project, tmp_path / "release", "release")
    for runner in (gpu, last):
        shutil.copytree(cells, runner.temp / "cells")
        runner.run("Gather the wheels with their records")
    shutil.copytree(gpu.run("Test").temp / "tested", last.temp / "tested")

    last.run("Add what the GPU runner found", "Check the release", "Pack the release")

    assert not list(last.checkout.root.glob(".torchwheel/work/*-torch*/build-env"))
    artifact = Project(last.temp / "release", project.env)
    assert len(list(artifact.root.rglob("*.whl"))) == 2
    assert "The index has 2 wheels" in artifact.run("index", tmp_path / "site").stdout


def test_each_platform_has_its_bundle_before_the_arm_jobs(tmp_path, stub_env, index):
    keys = f'{BOTH}\nbundle = true\ndestination = "index"\nrequire-checks = ["import"]'
    project = arm_project(tmp_path / "project", stub_env, index, keys)
    stub_torch(index.variant("cpu"), "2.14.1")
    stub_torch_for_arm(index.variant("cpu"), "2.14.1")
    project.replace("torchwheel.toml", '"2.13.0"', '["2.13.0", "2.14.1"]').run("init", "--github")
    cells, outputs = run_builds(project.commit(), tmp_path)
    last = Runner(project, tmp_path / "release", "release")
    shutil.copytree(cells, last.temp / "cells")
    for cell in (it["id"] for it in json.loads(outputs["arm"])["include"]):
        arm = Runner(project, tmp_path / f"arm-{cell}", "arm", CELL=cell, GITHUB_JOB="arm")
        shutil.copytree(cells, arm.temp / "cells")
        arm.run("Gather the wheels with their records", "Test")
        shutil.copytree(arm.temp / "tested", last.temp / "tested", dirs_exist_ok=True)

    last.run("Gather the wheels with their records", "Add what the other runners found")
    review = last.checkout.run("release", "--json").json

    assert [it["up_to_date"] for it in review["builds"]] == [True, True]
    tested = [
        {check["torch"] for check in file["checks"] if check["id"] == "import" and "time" in check}
        for file in review["files"]
    ]
    assert tested == [set(), {"2.13.0+cpu", "2.14.1+cpu"}, set()]
    last.checkout.run("index", tmp_path / "site")


PYTHONS = [f"3.{sys.version_info.minor + step}" for step in (0, 1)]


def with_two_pythons(tmp_path, stub_env, index, keys="", files=QUICK):
    """The managed toolchain brings the second."""
    stub_torch(index.variant("cpu"), "2.14.1")
    keys = f'python = {PYTHONS}\ndestination = "index"\nsdist = false\n{keys}'
    project = managed_project(tmp_path / "project", stub_env, files, keys)
    return project.replace("torchwheel.toml", '"2.13.0"', '["2.13.0", "2.14.1"]')


def ids_in(outputs):
    return [job["id"] for job in json.loads(outputs["matrix"])["include"]]


def compiles_in(run):
    return len([*run.glob("*/checkout/.torchwheel/work/*/build-env")])


def release_as_it_is(project, run, cells):
    """The number of wheels. The release must find each of four cells built and checked."""
    last = Runner(project, run / "release", "release")
    shutil.copytree(cells, last.temp / "cells")
    review = last.run("Gather the wheels with their records").checkout.run("release", "--json").json
    assert all(build["up_to_date"] for build in review["builds"])
    checks = [it for file in review["files"] for it in file["checks"] if it["id"] == "import"]
    assert len({(it["torch"], it["python"]) for it in checks if it["outcome"] == "passed"}) == 4
    return len(review["files"])


@pytest.mark.parametrize(("keys", "wheels"), [("", 2), ("bundle = true", 1)])
def test_one_run_teaches_the_next_to_compile_once(tmp_path, stub_env, index, keys, wheels):
    """Nothing but its first wheel tells that this backend's wheels serve every Python."""
    project = with_two_pythons(tmp_path, stub_env, index, keys)
    project.run("init", "--github")
    first, second = tmp_path / "first", tmp_path / "second"

    cells, outputs = run_builds(project.commit(), first, MOST_JOBS="3")

    assert (len(ids_in(outputs)), compiles_in(first)) == (3, 3)
    times = first / "artifacts/times"
    noted = [it for file in times.iterdir() for it in json.loads(file.read_text())["times"]]
    assert len(noted) == 4
    assert all(it["seconds"] > 0 for it in noted)

    cells, outputs = run_builds(project, second, times)

    assert ids_in(outputs) == ["cpu-torch2.13.0", "cpu-torch2.14.1"]
    assert compiles_in(second) == 2
    assert release_as_it_is(project, second, cells) == wheels


@pytest.mark.parametrize(("keys", "wheels"), [("", 4), ("bundle = true", 2)])
def test_a_wrong_guess_in_one_job_loses_no_wheel(tmp_path, stub_env, index, keys, wheels):
    own_tag = '"cp3{0}-cp3{0}".format(__import__("sys").version_info.minor)'
    files = QUICK | {
        "backend.py": QUICK["backend.py"].replace('"py3-none"', own_tag),
        "setup.cfg": "[bdist_wheel]\npy_limited_api = cp39\n",
    }
    project = with_two_pythons(tmp_path, stub_env, index, keys, files)
    project.run("init", "--github")
    assert len(ids_in(list_cells(project.commit(), tmp_path / "guess"))) == 2

    cells, outputs = run_builds(project, tmp_path, MOST_JOBS="1")

    assert ids_in(outputs) == ["cpu-torch2.13.0+cpu-torch2.14.1"]
    assert release_as_it_is(project, tmp_path, cells) == wheels
    assert len(ids_in(list_cells(project, tmp_path / "next", tmp_path / "artifacts/times"))) == 4


@pytest.mark.parametrize(
    "template",
    ["5820a4b:python/torchwheel/adopt/workflow.yml", "daec960:python/torchwheel/init/workflow.yml"],
)
def test_an_earlier_workflow_builds_and_checks_every_cell(tmp_path, stub_env, index, template):
    files = QUICK | {"setup.cfg": "[bdist_wheel]\npy_limited_api = cp39\n"}
    project = with_two_pythons(tmp_path, stub_env, index, files=files)
    text = Project(REPOSITORY, {}).git("show", template)
    project.write({PLACE: Parts(pypi=False).chosen_from(text)})

    cells, _ = run_builds(project.commit(), tmp_path)

    assert compiles_in(tmp_path) == 2
    assert release_as_it_is(project, tmp_path, cells) == 2


def test_the_release_tries_the_sdist_with_the_objects_of_a_build_job(tmp_path, real_env, index):
    runners = Runners(tmp_path, real_env, keys='destination = "index"')
    runners.origin.run("init", "--github")
    (job,) = json.loads(list_cells(runners.origin.commit(), tmp_path)["matrix"])["include"]
    here, there = (runners.clone(name, storage=f"{name}-cache") for name in ("a", "b"))
    built = Runner(here, tmp_path / "build", "build", CELL=job["id"])
    last = Runner(there, tmp_path / "release", "release")
    built.run("Build", "Pack the wheels with their records")
    shutil.copytree(built.temp / "cells", last.temp / "cells")
    assert job["sdist_cells"] == job["cells"]
    shutil.copytree(tmp_path / "a-cache/ccache", tmp_path / "b-cache/ccache")

    last.run("Gather the wheels with their records", "Check the release")

    assert usage(last.checkout, Ccache, "*sdist*") == CacheCounts("ccache", hits=1)


def test_a_job_of_several_cells_tests_each_and_a_gpu_job_has_one_processor(
    tmp_path, stub_env, index
):
    keys = f'{BOTH}\ndestination = "index"\nsdist = false\nrequire-checks = ["import", "gpu"]'
    project = arm_project(tmp_path / "project", stub_env, index, keys)
    stub_torch_for_arm(index.variant("cpu"), "2.14.1")
    config = (
        project.replace("torchwheel.toml", '"2.13.0"', '["2.13.0", "2.14.1"]').root
        / "torchwheel.toml"
    )
    project.write({config.name: config.read_text() + "\n[targets.cu130]\n"}).run("init", "--github")

    outputs = list_cells(project.commit(), tmp_path, MOST_JOBS="1")

    jobs = {name: json.loads(outputs[name])["include"] for name in ("matrix", "arm", "gpu")}
    sizes = {name: [len(job["cells"]) for job in own] for name, own in jobs.items()}
    assert sizes == {"matrix": [8], "arm": [4], "gpu": [1] * 4}

    (job,) = project.run("list", "--github", "--max-jobs", 1, "cpu-*-aarch64").json["include"]
    built = Runner(project, tmp_path / "build", "build", CELL=job["id"])
    arm = Runner(project, tmp_path / "arm", "arm", CELL=job["id"], GITHUB_JOB="arm")
    built.run("Build", "Pack the wheels with their records")
    shutil.copytree(built.temp / "cells", arm.temp / "cells")
    arm.run("Gather the wheels with their records", "Test")
    tested = [json.loads(path.read_text()) for path in arm.temp.glob("tested/*/*.json")]
    assert sorted(it["torch"] for it in tested) == ["2.13.0+cpu", "2.14.1+cpu"]
