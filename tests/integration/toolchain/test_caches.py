"""`compiler-cache`, and the same bytes in any folder. tests/slow has the same for CUDA."""

import json
import re
from pathlib import Path

import pytest

from support.caches import Runners, stored, usage, wheel_hash
from support.managed import NOBODY_LISTENS, library_of
from torchwheel.toolchain.caches import CacheCounts, Ccache, Sccache

CACHES = pytest.mark.parametrize("kind", [Ccache, Sccache])


def servers_of(project):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if f"SCCACHE_BASEDIRS={project.root}/".encode() in (process / "environ").read_bytes():
                found.append(process.name)
        except OSError:
            continue
    return found


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("backend", "keys"), [("cmake", "debug-symbols = true"), ("setuptools", "")]
)
def test_one_commit_gives_one_wheel_and_a_moved_cache_hits(tmp_path, real_env, backend, keys):
    runners = Runners(tmp_path, real_env, backend, keys=keys)
    plain = runners.clone("a", "none")
    plain.run("build")
    assert not stored(plain)
    assert bytes(tmp_path) not in library_of(plain)

    for kind in (Ccache, Sccache):
        cold = runners.clone(f"{kind.name} b/ü", kind.name, f"{kind.name}-here")
        warm = runners.clone(f"{kind.name}/{'long' * 40}/c", kind.name, f"{kind.name}-there")
        cold.run("build", LANG="C")
        (tmp_path / f"{kind.name}-here/ccache").rename(tmp_path / f"{kind.name}-there/ccache")
        warm.run("build", LANG="C.UTF-8")

        assert usage(cold, kind) == CacheCounts(kind.name, misses=1)
        assert usage(warm, kind) == CacheCounts(kind.name, hits=1)
        assert wheel_hash(cold) == wheel_hash(warm) == wheel_hash(plain)
        assert not servers_of(cold)


@pytest.mark.lengthy
@CACHES
def test_a_release_compiles_nothing_again_and_still_tries_the_sdist(
    tmp_path, real_env, index, kind
):
    runners = Runners(tmp_path, real_env, "setuptools", keys=f'compiler-cache = "{kind.name}"')
    project, release = runners.clone("a"), ("release", "--check-url", f"{index.url}/simple")
    project.run("build")
    compiled = stored(project)

    project.run(*release)

    assert any(name.endswith(".tar.gz") for name in project.dist())
    assert usage(project, kind, "*sdist*") == CacheCounts(kind.name, hits=1)
    assert len(compiled) == 1
    assert stored(project) == compiled

    project.write({"MANIFEST.in": "graft csrc\n"}).commit()
    refusal = project.run(*release, status=1).text
    assert "the sdist cannot build" in refusal
    assert "where.h" in refusal


@pytest.mark.lengthy
def test_sccache_serves_no_stale_object(tmp_path, real_env):
    """By itself, it sees neither a line that has moved nor what the assembler reads."""
    project = Runners(tmp_path, real_env).clone("a", "sccache")
    header = 'asm(".data; .globl blob; blob: .incbin \\"../tree/blob.txt\\"; .text");'
    project.write({"csrc/blob.cpp": '#include "blob.h"\n', "include/blob.h": header})
    project.write({"blob.txt": "first blob"})
    project.replace("CMakeLists.txt", "${kernels}", "csrc/blob.cpp").run("build")

    project.write({"blob.txt": "other blob"}).replace(
        "csrc/host.cpp", 'extern "C" int line', '\nextern "C" int line'
    )
    project.run("build")

    assert b"other blob" in library_of(project)
    assert usage(project, Sccache).misses == 1
    assert usage(project, Sccache).uncached == {"it uses .incbin": 1}


@pytest.mark.lengthy
def test_sccache_is_locked_and_dead_storage_does_not_fail_a_build(tmp_path, real_env):
    project = Runners(tmp_path, real_env, "setuptools", keys='compiler-cache = "sccache"').clone(
        "a"
    )
    project.run("lock")
    (lock,) = (it for it in project.root.rglob("pylock*.toml") if ".torchwheel" not in it.parts)
    assert re.search(r"sccache==[\d.]+ --hash=sha256:", lock.read_text())

    project.run("build", "--locked", SCCACHE_WEBDAV_ENDPOINT=NOBODY_LISTENS)

    assert usage(project, Sccache) == CacheCounts("sccache", uncached={"sccache did not start": 1})
    again = project.run("build", "--locked", "--json", TORCHWHEEL_COMPILER_CACHE="none")
    assert again.json["builds"][0]["up_to_date"]


def test_an_unknown_cache_is_refused(project):
    project.configure('compiler-cache = "distcc"')
    assert "sccache" in project.run("build", status=2).text


def test_the_host_toolchain_says_that_it_has_none(project):
    (build,) = project.configure('compiler-cache = "sccache"').run("build", "--json").json["builds"]
    assert "`compiler-cache` is ignored" in json.dumps(build["notes"])
