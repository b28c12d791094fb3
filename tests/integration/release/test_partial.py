"""Releases that are not the whole matrix with its sdists."""

import pytest

from support.binaries import source_with_gpu_code
from support.releases import LOGIN, pypiserver

FLAVOUR = '[targets.cpu-amx]\nvariant = "cpu"\n'


@pytest.mark.lengthy
def test_only_the_new_wheel_is_uploaded_and_the_others_do_not_block_it(project, tmp_path):
    project.configure(target_keys=FLAVOUR).write({".gitignore": "dist\n"}).commit()
    with pypiserver(tmp_path / "server") as server:
        project.env |= LOGIN | {"UV_PUBLISH_URL": server.url}
        project.run("release")
        project.run("publish")
        before = server.holds()
        project.replace("src/demo/_C.c", "return ", "return 1 + ").commit()
        assert "--build-tag" in project.run("release", "cpu-amx", status=1).stdout

        project.run("release", "cpu-amx", "--build-tag", 1)
        project.run("publish")

        (new,) = set(server.holds()) - set(before)
    assert len(before) == 4
    assert new.startswith("demo_cpu_amx-1.0-1-py3-none-")


def test_a_target_can_go_without_an_sdist(project):
    project.configure('destination = "index"\nsdist = false').run("release")

    assert [name.rpartition(".")[2] for name in project.dist()] == ["whl"]


@pytest.mark.lengthy
def test_a_replacement_is_tested_although_the_old_wheel_lies_beside_it(project):
    """As on a GPU machine that has been sent both."""
    project.configure('destination = "index"\nsdist = false').run("build")
    old = {f"dist/{name}": (project.root / "dist" / name).read_bytes() for name in project.dist()}
    project.run("release", "cpu", "--build-tag", 1)
    (new,) = project.dist()

    assert project.write(old).run("test", "--json").json["builds"][0]["file"] == new


def test_an_sdist_that_builds_no_gpu_code_under_the_cuda_name_is_reported(cuda_project):
    only_aided = f"#ifdef AIDED\n{source_with_gpu_code('sm_80')}\n#endif\n"
    defines = '*flags, *["-DAIDED"] * ("TORCHWHEEL_TARGET" in os.environ)]'
    project = cuda_project.configure('destination = "index"', "cu130", 'archs = ["8.0"]')
    project.write({"src/demo/_C.c": only_aided}).replace("backend.py", "*flags]", defines)

    assert "builds demo/_C.so with no GPU code" in project.run("release", status=1).stdout
