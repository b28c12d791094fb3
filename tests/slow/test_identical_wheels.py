"""One commit gives one wheel, byte for byte, and a cache hits in another folder."""

import json

import pytest

from support.caches import Runners, usage, wheel_hash
from support.projects import REPOSITORY, Project
from torchwheel.toolchain.caches import CacheCounts, Ccache, Sccache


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


@pytest.mark.parametrize("backend", ["cmake", "setuptools"])
def test_cuda_in_any_folder_with_either_cache_or_none(tmp_path, real_env, backend):
    runners = Runners(tmp_path, real_env, backend, "cu130", "debug-symbols = true")
    plain = runners.clone("a", "none")
    plain.run("build")

    for kind, compiles in ((Ccache, 2), (Sccache, 5)):  # of the five, four are nvcc's steps
        cold = runners.clone(f"{kind.name} b/ü", kind.name, f"{kind.name}-here")
        warm = runners.clone(f"{kind.name}/{'long' * 40}", kind.name, f"{kind.name}-there")
        cold.run("build")
        (tmp_path / f"{kind.name}-here/ccache").rename(tmp_path / f"{kind.name}-there/ccache")
        warm.run("build", "--jobs", "1")

        assert usage(cold, kind) == CacheCounts(kind.name, misses=compiles)
        assert usage(warm, kind) == CacheCounts(kind.name, hits=compiles)
        assert wheel_hash(cold) == wheel_hash(warm) == wheel_hash(plain)


@pytest.mark.parametrize("target", ["cu128", "cu130", "cu133"])
def test_sccache_compiles_only_a_new_arch(tmp_path, real_env, target):
    """Its own way of taking nvcc apart fails on CUDA 13.3."""
    runners = Runners(tmp_path, real_env, "setuptools", target)
    project = runners.clone("a", "sccache")
    project.replace("torchwheel.toml", '"8.0"', '"8.0", "8.6"').run("build")

    project.replace("torchwheel.toml", '"8.6"', '"8.6", "9.0"').run("build")

    figures = json.loads(project.work("toolchain/cache-statistics").read_text().splitlines()[-1])
    hits, misses = (figures["stats"][it]["counts"] for it in ("cache_hits", "cache_misses"))
    assert [(hits[step], misses[step]) for step in ("PTX", "CUBIN")] == [(2, 1), (2, 1)]
