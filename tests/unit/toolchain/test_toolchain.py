"""The parts of the toolchain that need no download."""

import platform
from dataclasses import replace
from pathlib import Path

import pytest
from packaging.version import Version

from torchwheel import toolchain
from torchwheel.errors import BuildError
from torchwheel.install.pylock import Lock, Pinned
from torchwheel.plan import load_plan
from torchwheel.toolchain import managed
from torchwheel.toolchain.conda import Packages
from torchwheel.toolchain.model import Compiler, Toolchain, Toolkit
from torchwheel.toolchain.scripts import launch
from torchwheel.variants import facts
from torchwheel.variants.platforms import AARCH64


def cell(tmp_path, kind="managed", target="cpu"):
    config = f'torch = "2.13.0"\ntoolchain = "{kind}"\n[targets.{target}]\n'
    (tmp_path / "torchwheel.toml").write_text(config)
    return load_plan(tmp_path).cells[0]


@pytest.mark.parametrize(
    ("machine", "libc", "named"),
    [("ppc64le", "glibc", "Linux ppc64le"), ("x86_64", "", "Linux x86_64 without glibc")],
)
def test_an_uncovered_platform_is_sent_to_the_host(tmp_path, monkeypatch, machine, libc, named):
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(platform, "libc_ver", lambda: (libc, ""))
    managed.check_platform(cell(tmp_path, "host"))
    with pytest.raises(BuildError, match=f"does not cover {named}$") as caught:
        managed.check_platform(cell(tmp_path))
    assert 'toolchain = "host"' in caught.value.fix


def test_a_lock_from_x86_64_holds_for_the_drivers_stub_on_aarch64():
    """`test --locked` needs it there, for a wheel that links the driver."""
    crossed, native = (
        Packages.pinned("driver-stub", replace(AARCH64, is_host=it), major=13, next_minor="13.1")
        for it in (False, True)
    )
    lock = Lock({}, {"driver-stub": Pinned(crossed.asked, ("the-stub ==13.0",))})

    assert native.held_to(lock).specs == ("the-stub ==13.0",)


def test_a_managed_identity_follows_the_pins_and_not_the_machine(tmp_path, monkeypatch):
    before = toolchain.identity(cell(tmp_path, target="cu128"))
    monkeypatch.setenv("TORCHWHEEL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("CUDA_HOME", "/nowhere")
    assert toolchain.identity(cell(tmp_path, target="cu128")) == before
    assert "/" not in before
    assert not (tmp_path / "cache").exists()

    assert toolchain.identity(cell(tmp_path, target="cu129")) != before
    monkeypatch.setitem(facts.table("conda-packages"), "baseline", ["libstdcxx-ng==7.3.0"])
    assert toolchain.identity(cell(tmp_path, target="cu128")) != before


def test_a_host_identity_is_the_compilers_version(tmp_path, monkeypatch):
    (compiler := tmp_path / "c++").write_text("#!/bin/sh\necho 'g++ (Vendor 1.2) 14.3.0'\n")
    compiler.chmod(0o755)
    for name in ("CC", "CXX"):
        monkeypatch.setenv(name, str(compiler))
    assert toolchain.identity(cell(tmp_path, "host")) == "host gcc 14.3.0"


def test_only_a_managed_toolchain_hides_the_machines_variables():
    host = Toolchain(Compiler(Path("/t/gcc"), Path("/t/g++"), "gcc", Version("13")), Toolkit())
    given = {"PATH": "/bin", "CUDA_HOME": "/cuda", "LDSHARED": "cc -shared", "CFLAGS": "-O1"}
    ours = {"CC": "/t/gcc", "CXX": "/t/g++"}
    assert host.applied_to(given) == given | ours
    own = replace(host, wrappers=Path("/t"), is_managed=True)
    assert own.applied_to(given) == {"PATH": "/t:/bin", "CFLAGS": "-O1"} | ours


def test_a_seed_depends_on_the_file_and_not_on_the_checkout():
    def seed(work, name):
        return launch.seed_of(["nvcc", "-o", f"{work}/build{work}/tree/{name}"], work)

    assert seed("/one", "a.o") == seed("/an/other", "a.o") != seed("/one", "b.o")


def test_a_source_in_site_packages_is_reached_by_the_link_and_its_object_keeps_its_name(tmp_path):
    (tmp_path / "toolchain").mkdir()
    (link := tmp_path / "toolchain/site-packages").symlink_to("/venv/site-packages")
    output = ["-o", "CMakeFiles/nb.dir/venv/site-packages/nb/a.cpp.o"]
    command = ["-I/venv/site-packages/nb", "-c", "/venv/site-packages/nb/a.cpp", *output]

    moved = launch.through_links(command, str(tmp_path))

    assert moved == [f"-I{link}/nb", "-c", f"{link}/nb/a.cpp", *output]


def test_a_depfile_gets_absolute_paths_with_ninjas_escapes(tmp_path, monkeypatch):
    (folder := tmp_path / "a b#$").mkdir()
    monkeypatch.chdir(folder)
    Path("a.d").write_text("../a.o: ../a.c \\\n ../b\\ c.h own.h /usr/x.h\n")
    launch.make_absolute("a.d")
    here = f"{tmp_path}/a\\ b\\#$$"
    expected = f"../a.o: {here}/../a.c \\\n {here}/../b\\ c.h own.h /usr/x.h\n"
    assert Path("a.d").read_text() == expected
