"""sccache-dist, by the user's own configuration: a scheduler and two workers on loopback."""

import contextlib
import json
import os
import secrets
import signal
import socket
import subprocess
import time
from collections import Counter
from concurrent import futures

import pytest

from support.caches import Runners, usage, wheel_hash
from support.conda import conda_programs
from support.projects import execute, finish
from torchwheel.indexes.settings import IndexSettings
from torchwheel.install import Uv
from torchwheel.system import Runner
from torchwheel.toolchain.caches import Sccache

SCHEDULER = """\
public_addr = "{scheduler}"
client_auth = {{ type = "token", token = "{token}" }}
server_auth = {{ type = "token", token = "{token}" }}
"""
WORKER = """\
public_addr = "{address}"
scheduler_url = "http://{scheduler}"
cache_dir = "{folder}/toolchains"
builder = {{ type = "overlay", build_dir = "{folder}/build", bwrap_path = "{bwrap}" }}
scheduler_auth = {{ type = "token", token = "{token}" }}
"""
CLIENT = """\
[dist]
scheduler_url = "http://{scheduler}"
cache_dir = "{folder}/client"
auth = {{ type = "token", token = "{token}" }}
"""
MORE = 12


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


def wait_until(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not (answer := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return answer


class Cluster:
    """`env` is all that a user of it sets. `workers` has the process and folder of each."""

    def __init__(self, folder, stack, bwrap):
        self.program = Sccache.install(Uv(Runner(), IndexSettings.from_environment()), None)
        self.folder, self.stack, self.workers = folder, stack, {}
        shared = {"scheduler": free_address(), "token": secrets.token_hex(), "bwrap": bwrap}
        self.start("scheduler", folder / "scheduler", SCHEDULER.format(**shared))
        for own in (folder / "one", folder / "two"):
            address = free_address()
            text = WORKER.format(address=address, folder=own, **shared)
            self.workers[address] = self.start("server", own, text), own
        (folder / "client.toml").write_text(CLIENT.format(folder=folder, **shared))
        self.env = {"SCCACHE_CONF": str(folder / "client.toml")}

    def start(self, role, folder, configuration):
        folder.mkdir(parents=True)
        (folder / "config.toml").write_text(configuration)
        process = subprocess.Popen(
            [self.program.with_name("sccache-dist"), role, "--config", folder / "config.toml"],
            env={"SCCACHE_NO_DAEMON": "1", "SCCACHE_LOG": "info", "PATH": os.defpath},
            stderr=self.stack.enter_context((folder / "log").open("w")),
            start_new_session=True,
        )
        self.stack.callback(kill, process)
        return process

    def jobs(self):
        cache = Sccache(self.folder, "", self.program)
        (self.folder / "toolchain").mkdir(exist_ok=True)
        return cache.cluster_jobs(Runner(), self.env | {"SCCACHE_DIR": str(self.folder / "disk")})


def kill(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture
def cluster(tmp_path):
    if os.geteuid():
        pytest.skip("a worker of sccache-dist needs root")
    bwrap = conda_programs("bubblewrap") / "bwrap"
    if subprocess.run(
        [bwrap, "--unshare-all", "--ro-bind", "/", "/", "true"], check=False
    ).returncode:
        pytest.skip("bubblewrap cannot make a sandbox here")
    with contextlib.ExitStack() as stack:
        started = Cluster(tmp_path / "cluster", stack, bwrap)
        wait_until(lambda: started.jobs() == 2 * int(execute("nproc")), 90)
        yield started


def remote_compiles(project):
    lines = project.work("toolchain/cache-statistics").read_text().splitlines()
    counts = (json.loads(line)["stats"].get("dist_compiles", {}) for line in lines)
    return sum(map(Counter, counts), Counter())


def test_the_wheel_is_the_local_one_even_if_a_worker_dies(cluster, tmp_path, real_env):
    runners = Runners(tmp_path, real_env, target="cu130")
    more = {f"csrc/{n}.cpp": f"#include <map>\nstd::map<int, int> m{n};\n" for n in range(MORE)}
    runners.origin.write(more).replace(
        "CMakeLists.txt", "${kernels}", "${kernels} " + " ".join(more)
    )
    runners.origin.commit()
    local = runners.clone("local", "none")
    spread, hurt = (runners.clone(name, "sccache") for name in ("spread", "hurt"))
    local.run("build")

    spread.run("build", **cluster.env)

    assert wheel_hash(spread) == wheel_hash(local)
    assert usage(spread, Sccache).uncached == {}
    # nvcc has four steps.
    assert remote_compiles(spread).total() >= MORE + 1 + 4
    assert f"compiling {cluster.jobs()} at a time" in spread.logs()
    assert remote_compiles(spread).keys() == cluster.workers.keys()

    worker, folder = next(iter(cluster.workers.values()))
    build = hurt.start("build", "--force", **cluster.env)
    with futures.ThreadPoolExecutor(1) as pool:
        ended = pool.submit(finish, build)
        wait_until(
            lambda: (
                ended.done()
                or len([*hurt.root.glob(".torchwheel/work/*/build/CMakeFiles/_C.dir/csrc/*.o")])
                >= 3
            )
        )
        wait_until(lambda: ended.done() or any(folder.glob("build/builds/*")))
        kill(worker)
        ended.result()

    assert wheel_hash(hurt) == wheel_hash(local)
    assert usage(hurt, Sccache).uncached["the cluster failed, so it was compiled here"]
    assert remote_compiles(hurt)
