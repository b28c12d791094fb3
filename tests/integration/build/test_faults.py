"""Interruptions, a full disk, a cut download, and two builds at once."""

import os
import shlex
import signal
import subprocess
import sys
import zipfile

import pytest

from support.processes import is_running, wait_until
from support.projects import finish
from support.stubs import script


def assert_one_whole_wheel(project):
    (name,) = project.dist()
    with zipfile.ZipFile(project.root / "dist" / name) as wheel:
        assert wheel.testzip() is None


@pytest.mark.parametrize(
    ("sent", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)]
)
def test_an_interruption_leaves_no_compiler_running(cmake_project, tmp_path, sent, status):
    pid = tmp_path / "pid"
    stalls = (
        f'case "$*" in *demo.c*) [ -e {pid} ] || {{ echo $$ > {pid}; exec sleep 600; }} ;; esac'
    )
    cmake_project.env["CC"] = str(script(tmp_path / "slow-cc", f'{stalls}; exec cc "$@"'))
    build = cmake_project.start("build")
    wait_until(lambda: pid.exists() and pid.read_text())

    os.killpg(build.pid, sent)  # as a terminal does
    finish(build, status)

    if sent == signal.SIGKILL:
        wait_until(lambda: not is_running(int(pid.read_text())))
    assert not is_running(int(pid.read_text()))
    assert cmake_project.dist() == []
    cmake_project.run("build")
    assert_one_whole_wheel(cmake_project)


@pytest.mark.lengthy
def test_the_run_after_a_kill_at_any_stage_succeeds(project):
    for number, mark in enumerate(
        [" venv ", " pip install ", "=== compile", "auditwheel", "=== smoke"]
    ):
        for log in project.root.glob(".torchwheel/logs/*"):
            log.unlink()
        project.write({"src/demo/edit.py": f"n = {number}"})
        if number < 2:
            project.replace("pyproject.toml", '"wheel"', '"wheel", "ninja"')
        build = project.start("build")
        wait_until(lambda mark=mark: mark in project.logs())

        build.kill()
        finish(build, -9)

        project.run("build")
        assert_one_whole_wheel(project)
        assert project.member("edit.py") == f"n = {number}"


def test_a_cut_download_is_explained_and_recovered_from(project, index):
    index.cut = "torch-2.13.0"
    assert "a download failed or arrived damaged" in project.refusal()

    index.cut = None
    project.run("build")


@pytest.mark.lengthy
def test_a_full_disk_is_explained_and_recovered_from(project):
    if subprocess.run(["unshare", "-rm", "true"], check=False).returncode:
        pytest.skip("a small file system cannot be mounted here")
    build = shlex.join([sys.executable, "-P", "-m", "torchwheel", "build"])
    project.write({"src/demo/data.bin": os.urandom(3_000_000)})
    steps = f"""
        mkdir -p .torchwheel && mount -t tmpfs -o size=64k none .torchwheel || exit
        for size in 64k 2m 5m 8m 11m; do
            mount -o remount,size=$size .torchwheel
            {build}; echo "status $? wheels $(ls -A dist 2>/dev/null | wc -l)"
        done
        mount -o remount,size=200m .torchwheel && {build}
    """
    command = ["unshare", "-rm", "sh", "-c", steps]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}

    done = subprocess.run(command, cwd=project.root, env=project.env, check=False, **streams)

    assert done.returncode == 0, done.stdout
    assert done.stdout.count("status 1 wheels 0") == 5, done.stdout
    assert done.stdout.count("the disk is full") == 5, done.stdout
    assert_one_whole_wheel(project)  # and it crossed from one file system to another


def test_two_builds_at_once_take_turns(cmake_project):
    builds = [cmake_project.start("build") for _ in range(2)]

    results = [finish(build) for build in builds]

    assert sum("waiting for another build" in result.stderr for result in results) == 1
    assert_one_whole_wheel(cmake_project)
