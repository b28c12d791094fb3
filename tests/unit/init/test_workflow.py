"""The workflow that `init --github` writes."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from support.projects import REPOSITORY
from support.stubs import write_files
from torchwheel import cli
from torchwheel.errors import UsageError
from torchwheel.init.workflow import PLACE, Parts, source_for_runners, workflow_text
from torchwheel.plan import load_plan

EVERY_PART = Parts(pypi=True, gpu=True, arm=True)
GIT = {"vcs_info": {"vcs": "git", "commit_id": "abc123", "requested_revision": "main"}}


def test_this_repositorys_workflow_is_the_generated_one():
    """If this fails, delete the file and run `torchwheel init --github` on Python 3.11."""
    parts = Parts.of(load_plan(REPOSITORY).cells)
    assert (REPOSITORY / PLACE).read_text() == workflow_text(".", ".", "3.11", parts)


@pytest.mark.parametrize("text", ["""a: "b" #pypi 'c' \\1 $(d) é🔥""", "<python>", "no", "3.10"])
def test_users_text_stays_text(text):
    workflow = yaml.safe_load(workflow_text(text, text, "3.10", Parts(pypi=False)))
    assert workflow["env"]["TORCHWHEEL_SOURCE"] == text
    assert workflow["defaults"]["run"]["working-directory"] == text
    assert workflow["jobs"]["cells"]["steps"][1]["with"]["python-version"] == "3.10"


@pytest.mark.parametrize("text", ["${{ github.token }}", "two\nlines"])
def test_text_that_github_would_act_on_is_refused(text):
    with pytest.raises(UsageError, match="cannot be written into a workflow"):
        workflow_text(".", text, "3.11", Parts(pypi=True))


@pytest.mark.parametrize("parts", [Parts(pypi=True, gpu=True), EVERY_PART])
def test_no_script_has_an_expression_pasted_into_it(parts):
    jobs = yaml.safe_load(workflow_text(".", ".", "3.11", parts))["jobs"]
    scripts = [step["run"] for job in jobs.values() for step in job["steps"] if "run" in step]
    assert scripts
    assert [script for script in scripts if "${{" in script] == []


@pytest.mark.parametrize("parts", [Parts(pypi=True, gpu=True), EVERY_PART])
def test_actions_are_pinned_and_a_tag_restores_no_cache(parts):
    jobs = yaml.safe_load(workflow_text(".", ".", "3.11", parts))["jobs"]
    steps = [step for job in jobs.values() for step in job["steps"] if "uses" in step]

    assert [it for it in steps if not re.search(r"@[0-9a-f]{40}$", it["uses"])] == []
    assert [it["if"] for it in steps if "cache" in it["uses"]] == ["github.ref_type != 'tag'"]


def test_only_a_tag_publishes_and_only_to_pypi():
    jobs = yaml.safe_load(workflow_text(".", ".", "3.11", Parts(pypi=True, gpu=True)))["jobs"]
    writers = [name for name, job in jobs.items() if "write" in job.get("permissions", {}).values()]
    assert writers == ["publish"]
    publish = jobs["publish"]
    assert publish["needs"] == "release"
    assert "needs.release.result == 'success' && github.ref_type == 'tag'" in publish["if"]
    scripts = [step["run"] for step in publish["steps"] if "run" in step]
    assert [it for it in scripts if it.startswith("torchwheel")] == ["torchwheel publish"]

    for_an_index = workflow_text(".", ".", "3.11", Parts(pypi=False))
    assert "publish" not in for_an_index
    assert "id-token" not in for_an_index


@pytest.mark.parametrize(
    ("ref_type", "errors", "status"),
    [
        ("tag", [], 0),
        ("tag", ["name-taken"], 1),
        ("branch", ["name-taken", "closed-release", "local-version"], 0),
        ("branch", ["name-taken", "sdist"], 1),
    ],
)
def test_the_version_fails_only_a_tags_run(tmp_path, ref_type, errors, status):
    steps = yaml.safe_load(workflow_text(".", ".", "3.11", Parts(pypi=True)))["jobs"]["release"][
        "steps"
    ]
    (step,) = [step for step in steps if step.get("name") == "Check the release"]
    findings = [{"rule": rule, "severity": "error"} for rule in errors]
    review = json.dumps({"findings": [*findings, {"rule": "description", "severity": "warning"}]})
    stand_in = f"torchwheel() {{ echo '{review}'; return {int(bool(errors))}; }}\n"
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = {"PATH": path, "GITHUB_REF_TYPE": ref_type, "RUNNER_TEMP": str(tmp_path)}

    command = ["bash", "-eo", "pipefail", "-c", stand_in + step["run"]]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, check=False)

    assert (done.returncode, done.stderr) == (status, b"")


@pytest.mark.parametrize(
    ("listing", "download", "is_fetched"),
    [("echo 7", 0, True), ("echo 7", 1, False), ("true", 0, False), ("return 1", 0, False)],
)
def test_times_come_from_a_push_to_the_default_branch_or_are_done_without(
    tmp_path, listing, download, is_fetched
):
    steps = yaml.safe_load(workflow_text(".", ".", "3.11", EVERY_PART))["jobs"]["cells"]["steps"]
    (step,) = [step for step in steps if step.get("name") == "Fetch the times of the last run"]
    gh = (
        f'gh() {{ echo "$*" >&2; if [ "$2" = list ]; then {listing}; else return {download}; fi; }}'
    )
    env = {"PATH": os.environ["PATH"], "GITHUB_WORKFLOW": "wheels", "BRANCH": "trunk"}

    command = ["bash", "-eo", "pipefail", "-c", f"{gh}\n{step['run']}"]
    done = subprocess.run(
        command, cwd=tmp_path, env=env, capture_output=True, text=True, check=True
    )

    assert "--branch trunk --event push" in done.stderr
    assert ("download 7 --name times --dir .torchwheel/times" in done.stderr) == ("7" in listing)
    assert ("No earlier run" in done.stdout) != is_fetched


@pytest.mark.parametrize(
    ("url", "noted", "source"),
    [
        ("https://me:secret@git.invalid/tw.git", GIT, "git+https://git.invalid/tw.git@abc123"),
        ("https://secret@git.invalid:8/tw", GIT, "git+https://git.invalid:8/tw@abc123"),
        ("ssh://git@git.invalid/tw", GIT, "git+ssh://git@git.invalid/tw@abc123"),
        (
            "https://x.invalid/a.zip",
            {"subdirectory": "b"},
            "https://x.invalid/a.zip#subdirectory=b",
        ),
        ("https://x.invalid/a.zip?token=secret", {}, None),
        ("file:///repo", {}, "."),
        ("file:///repo/torchwheel", {}, "./torchwheel"),
        ("file:///repo/my%20tools/tw.whl", {}, "./my tools/tw.whl"),
        ("file:///repository/torchwheel", GIT, None),
        ("", {}, None),
    ],
)
def test_runners_get_torchwheel_from_where_this_one_came(url, noted, source):
    assert source_for_runners({"url": url, **noted}, Path("/repo")) == source


BUNDLED = """\
torch = ["2.10.0", "2.13.0"]
python = ["3.11", "3.12"]
platforms = ["x86_64", "aarch64"]
[targets.cu128]
bundle = true
[targets.cpu]
destination = "index"
"""


@pytest.fixture
def listing(tmp_path, monkeypatch, capsys):
    def run(*options, status=0):
        assert cli.run(["list", *options]) == status
        return "".join(capsys.readouterr())

    write_files(tmp_path, {"torchwheel.toml": BUNDLED})
    monkeypatch.chdir(tmp_path)
    return run


def test_each_bundle_is_one_job_after_those_of_its_cells(listing):
    cells = json.loads(listing("--github"))["include"]
    bundles = json.loads(listing("--github", "--bundles"))["include"]

    assert [(it["id"], it["runner"], len(it["cells"])) for it in bundles] == [
        ("cu128-x86_64", "ubuntu-24.04", 4),
        ("cu128-aarch64", "ubuntu-24.04-arm", 4),
    ]
    merged = {cell: it["id"] for it in bundles for cell in it["cells"]}
    assert {it["id"]: it["bundle"] for it in cells if "bundle" in it} == merged
    assert "2.10.0+cu128, 2.13.0+cu128" in listing("--bundles")
    assert json.loads(listing("cpu", "--bundles", "--json")) == {"bundles": []}
    assert "bundle" not in listing("cpu")


def test_a_workflow_that_carries_no_parts_is_refused_before_any_compile(listing, tmp_path):
    write_files(tmp_path, {PLACE: "run: cp dist/*.whl .torchwheel/records/*.whl.json $TO"})
    assert "run `torchwheel init --github`" in listing("--github", status=2)
    listing("--github", "cpu")

    write_files(tmp_path, {PLACE: workflow_text(".", ".", "3.11", EVERY_PART)})
    listing("--github")


@pytest.mark.parametrize("parts", [Parts(pypi=True, gpu=True), EVERY_PART])
def test_the_jobs_after_a_skipped_merge_run_only_if_the_others_passed(parts):
    jobs = yaml.safe_load(workflow_text(".", ".", "3.11", parts))["jobs"]
    for name in jobs.keys() - {"cells", "build", "merge", "publish"}:
        condition, needs = jobs[name]["if"], {*jobs[name]["needs"]} - {"cells"}
        assert {*re.findall(r"needs\.(\w+)\.result == 'success'", condition)} == needs
        assert re.findall(r"needs\.(\w+)\.result == 'skipped'", condition) == ["merge"]
        assert "!cancelled()" in condition
