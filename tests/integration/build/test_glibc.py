"""The run on glibc 2.28."""

import os
import platform
from dataclasses import replace
from types import SimpleNamespace

import pytest
from packaging.version import Version

from support.managed import NOBODY_LISTENS, managed_project
from support.projects import QUICK
from support.stubs import make_wheel, shared_library
from torchwheel.build.stages import smoke
from torchwheel.build.stages.smoke import glibc
from torchwheel.build.stages.smoke.installed import Installed, Probe
from torchwheel.errors import BuildError
from torchwheel.indexes.settings import IndexSettings
from torchwheel.install import Installer, Uv, find_torch
from torchwheel.plan import load_plan
from torchwheel.system import Completed, Runner, storage
from torchwheel.toolchain import pythons
from torchwheel.variants import Variant
from torchwheel.wheel.built import Wheel

# dlopen moved into libc, under a new version, in glibc 2.34.
CALLS_DLOPEN = '#include <dlfcn.h>\nvoid *open_it(void) { return dlopen("x", RTLD_NOW); }\n'
on_a_new_glibc = pytest.mark.skipif(
    Version(platform.libc_ver()[1]) < Version("2.34"), reason="this machine's glibc is too old"
)


@pytest.fixture
def quick(tmp_path, stub_env):
    return managed_project(tmp_path / "project", stub_env, QUICK, 'smoke = "smoke.py"').write(
        {"smoke.py": "import demo\n"}
    )


@on_a_new_glibc
@pytest.mark.lengthy
def test_the_same_source_passes_when_managed_and_fails_from_the_hosts_gcc(quick, monkeypatch):
    quick.write({"src/demo/_C.c": CALLS_DLOPEN})
    (managed,) = quick.run("build", "--json").json["builds"]
    assert "glibc 2.28" in managed["checked"]
    (host,) = quick.configure().run("build", "--json").json["builds"]
    assert "manylinux_2_34" in host["file"]
    assert "glibc 2.28" not in host["checked"]

    # No command gets such a wheel past auditwheel, so hand it to the smoke stage directly.
    monkeypatch.setattr(os, "environ", quick.env)
    (cell,) = load_plan(quick.root).cells
    cell = replace(cell, target=replace(cell.target, toolchain="managed"))
    uv, wheel = Uv(Runner(), IndexSettings.from_environment()), quick.root / "dist" / host["file"]
    installer = Installer(cell, find_torch(cell, uv), uv)
    venv = installer.venv(quick.root / "work", "smoke")
    installed = smoke.install([Wheel.read(wheel)], installer, venv)
    with pytest.raises(BuildError, match=r"demo fails to load on glibc 2\.28") as caught:
        list(smoke.judge(smoke.observe(installed, on_old_glibc=True)))
    assert caught.value.check.id == "glibc"
    assert "GLIBC_2.34" in caught.value.evidence


def test_the_package_is_imported_before_torch_there_too(quick):
    first = "import sys\nassert 'torch' not in sys.modules\n"
    quick.write({"src/demo/__init__.py": first + QUICK["src/demo/__init__.py"], "smoke.py": ""})

    assert "glibc 2.28" in quick.run("build", "--json").json["builds"][0]["checked"]


def test_the_script_runs_on_the_old_libraries_and_can_fail_there(quick):
    script = """\
import ctypes, os
ctypes.CDLL("libstdc++.so.6")
if os.environ.get("TORCHWHEEL_GLIBC"):
    library = next(line for line in open("/proc/self/maps") if "libstdc++" in line)
    raise RuntimeError((os.confstr("CS_GNU_LIBC_VERSION"), library.strip().split("/")[-1]))
"""
    refusal = quick.write({"smoke.py": script}).refusal()
    assert "the smoke script smoke.py failed on glibc 2.28" in refusal
    assert "('glibc 2.28', 'libstdc++.so.6.0.25')" in refusal


def test_both_runs_are_under_way_at_once(quick, tmp_path):
    script = f"""\
import os, pathlib, time
meeting = pathlib.Path({str(tmp_path / "meeting")!r})
meeting.mkdir(exist_ok=True)
(meeting / os.environ.get("TORCHWHEEL_GLIBC", "new")).touch()
deadline = time.monotonic() + 120
while len(os.listdir(meeting)) < 2:
    assert time.monotonic() < deadline
    time.sleep(0.01)
"""
    (build,) = quick.write({"smoke.py": script}).run("build", "--json").json["builds"]
    assert {"smoke script", "glibc 2.28"} <= set(build["checked"])


@on_a_new_glibc
def test_a_dependency_that_is_too_new_leaves_the_tag_unchecked(quick, index):
    files = {"new.py": "import ctypes\nctypes.CDLL(__file__[:-3] + '.1.so')\n"}
    make_wheel(index.default, "new", "1", files | {"new.1.so": shared_library(CALLS_DLOPEN)})
    quick.replace("pyproject.toml", "dependencies = [", 'dependencies = ["new", ')
    quick.replace("src/demo/__init__.py", "import torch", "import torch, new")
    (build,) = quick.run("build", "--json").json["builds"]
    assert "glibc 2.28" not in build["checked"]
    assert "new.1.so, which is not the wheel's" in build["not_checked"][0]


def test_says_so_when_the_old_system_cannot_be_had(quick, tmp_path):
    quick.run("build")
    (cell,) = load_plan(quick.root).cells
    (partial := tmp_path / "partial" / "toolchains").mkdir(parents=True)
    for folder in (storage.cache_folder() / "toolchains").glob("*/"):
        if folder != pythons.packages(cell.python, cell.platform).folder and folder.name != "conda":
            (partial / folder.name).symlink_to(folder)

    env = {"TORCHWHEEL_CACHE_DIR": partial.parent, "TORCHWHEEL_CONDA_CHANNEL": NOBODY_LISTENS}
    (partial.parent / "sources").symlink_to(storage.cache_folder() / "sources")
    quick.write({"smoke.py": "import demo, os\n"})
    (build,) = quick.run("build", "--offline", "--json", **env).json["builds"]

    assert "glibc 2.28" not in build["checked"]
    assert build["not_checked"][0].startswith("glibc 2.28")
    assert "offline" in build["not_checked"][0]


@pytest.mark.lengthy
def test_a_package_that_lacks_an_extra_does_not_keep_the_libraries_from_loading_there(quick):
    only_there = """#include <stdlib.h>
        __attribute__((constructor)) static void start(void) { if (getenv("TORCHWHEEL_GLIBC")) abort(); }
    """  # noqa: E501
    quick.write({"src/demo/lazy.c": only_there, "src/extras/__init__.py": "import typer"})

    assert "demo/lazy.so fails to load on glibc 2.28" in quick.refusal()


def test_a_gpu_excuses_only_a_script_that_needs_one(tmp_path, monkeypatch):
    """The probe is handed over directly, as a managed CUDA toolkit would take gigabytes."""
    cell = SimpleNamespace(
        platform=SimpleNamespace(glibc="2.28"),
        python="3.11",
        target=SimpleNamespace(smoke=tmp_path / "smoke.py"),
        accelerator=Variant("cu130").accelerator,
    )
    wheel, venv = SimpleNamespace(libraries=[]), None
    seen = {"libc": "glibc 2.28", "mapped": [], "imports": [], "libraries": [], "loads": []}
    failed = Probe(Completed(1, "> smoke script\nAssertionError"), seen, ran_script=True)
    monkeypatch.setattr(glibc, "_newer_library", lambda *_: None)

    def judge(status_without_gpu):
        control = Probe(Completed(status_without_gpu, ""), seen, ran_script=True)
        monkeypatch.setattr(Installed, "probe", lambda *_: control)
        return list(glibc.judge(Installed(cell, wheel, venv), failed, has_gpu=True))

    assert judge(1)[0].reason == "that run has no GPU"
    with pytest.raises(BuildError, match=r"failed on glibc 2\.28"):
        judge(0)
