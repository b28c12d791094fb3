"""One commit gives one CPU wheel, byte for byte."""

import pytest

from support.projects import REPOSITORY, Project


@pytest.mark.real_torch
def test_the_kernels_built_in_two_folders_with_cold_caches(tmp_path, real_env):
    hashes = set()
    for folder in (tmp_path / "a", tmp_path / "a longer/päth"):
        folder.mkdir(parents=True)
        project = Project(folder, real_env)
        project.git("clone", "--quiet", REPOSITORY, ".")

        (build,) = project.run("build", "cpu", "--json", CCACHE_DISABLE="1").json["builds"]

        hashes.add(build["sha256"])
        assert str(tmp_path) not in project.member("_C.so") + project.member("/torchwheel.json")
    assert len(hashes) == 1
