"""Each cache's remote storage, with a real Redis on loopback."""

import socket
import subprocess
from pathlib import Path

import pytest

from support.caches import Runners, stored, usage, wheel_hash
from support.conda import conda_programs
from support.managed import cache_results, library_of, managed_project
from support.projects import Project
from torchwheel.toolchain.caches import CacheCounts, Sccache
from torchwheel.toolchain.conda import toolchains_folder

PASSWORD = "open-sesame"


@pytest.fixture
def redis(tmp_path):
    """Yields its URL."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [conda_programs("redis-server") / "redis-server", "--bind", "127.0.0.1"]
    command += ["--port", str(port), "--requirepass", PASSWORD, "--save", ""]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any("Ready to accept" in line for line in server.stdout)
            yield f"redis://{PASSWORD}@127.0.0.1:{port}"
        finally:
            server.terminate()


@pytest.fixture
def machine(tmp_path, stub_env):
    """Makes a clone with a cache folder of its own. Only the toolchain's download is shared."""
    origin = managed_project(tmp_path / "origin", stub_env)
    origin.commit()
    toolchains_folder().mkdir(parents=True, exist_ok=True)

    def clone(name, remote):
        origin.git("clone", "--quiet", ".", tmp_path / name / "checkout")
        cache = tmp_path / name / "cache"
        cache.mkdir()
        (cache / "toolchains").symlink_to(toolchains_folder())
        env = {"TORCHWHEEL_CACHE_DIR": str(cache), "CCACHE_REMOTE_STORAGE": remote}
        return Project(tmp_path / name / "checkout", origin.env | env)

    return clone


def statistics(project):
    """The log that `cache_results` left."""
    return Path(f"{project.root}.stats").read_text().split()


def test_a_second_clone_compiles_nothing(machine, redis):
    first, second, alone = machine("a", redis), machine("b/c", redis), machine("d", "")

    assert cache_results(first, "demo.c") == ["miss"]
    assert cache_results(second, "demo.c") == ["hit"]
    assert cache_results(alone, "demo.c") == ["miss"]

    assert "remote_storage_hit" in statistics(second)
    assert library_of(second) == library_of(first)
    assert PASSWORD not in second.logs()


def test_a_wrong_password_does_not_fail_a_build(machine, redis):
    project = machine("a", redis.replace(PASSWORD, "guess"))
    assert cache_results(project, "demo.c") == ["miss"]
    assert "remote_storage_error" in statistics(project)


def test_a_server_that_never_answers_does_not_fail_a_build(machine):
    """The time-out is the one that docs/how-to/ci.md advises."""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"redis://127.0.0.1:{silent.getsockname()[1]}"
        project = machine("a", f"{url}|operation-timeout=2000")
        assert cache_results(project, "demo.c") == ["miss"]
    assert {"remote_storage_timeout", "remote_storage_error"} & set(statistics(project))


def test_sccache_takes_its_storage_from_the_users_file_and_not_their_server(
    redis, tmp_path, real_env
):
    runners, endpoint = Runners(tmp_path, real_env), redis.replace(f"{PASSWORD}@", "")
    settings = f'[cache.redis]\nendpoint = "{endpoint}"\npassword = "{PASSWORD}"\n'
    (tmp_path / "sccache.toml").write_text(settings)
    first, second = (runners.clone(name, "sccache", f"{name}-cache") for name in ("a", "bb"))

    with socket.create_server(("127.0.0.1", 0)) as theirs:
        theirs.setblocking(False)
        port = theirs.getsockname()[1]
        for project in (first, second):
            project.run("build", SCCACHE_CONF=tmp_path / "sccache.toml", SCCACHE_SERVER_PORT=port)
        with pytest.raises(BlockingIOError):
            theirs.accept()

    assert usage(first, Sccache) == CacheCounts("sccache", misses=1)
    assert usage(second, Sccache) == CacheCounts("sccache", hits=1)
    assert not stored(first)
    assert wheel_hash(first) == wheel_hash(second)
