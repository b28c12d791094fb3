"""`torchwheel clean` frees what the tool stored, and nothing else."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

import torchwheel
from support.stubs import write_files
from torchwheel import cli
from torchwheel.clean.stores import CACHE_SECTIONS
from torchwheel.clean.usage import UsageCounter
from torchwheel.system import locks, storage

KEY = storage.digest("any")
WORK = [
    "project/.torchwheel/work/cpu-torch2.13.0-cp311/build/op.o",
    "project/.torchwheel/work/cpu-torch2.13.0.lock",
    "project/.torchwheel/logs/cpu-torch2.13.0-cp311.log",
]
CACHED = [
    f"cache/toolchains/cuda-13.0-{KEY}/.complete",
    f"cache/toolchains/cuda-13.0-{KEY}.lock",
    "cache/toolchains/conda/packages/gcc/index.json",
    "cache/ccache/torchwheel/0/object",
    f"cache/tool/{KEY}/pyvenv.cfg",
    f"cache/sources/{KEY}",
    f"cache/bytecode/python3.11-{KEY}/os.pyc",
    "cache/exports/v1/2.9.1+cu128.zip",
]
RESULTS = [
    "project/dist/demo.whl",
    "project/.torchwheel/records/demo.whl.json",
    "project/.torchwheel/.gitignore",
]
FOREIGN = [
    "project/build/op.o",
    "cache/thesis.tex",
    f"cache/other/{KEY}",
    "cache/ccache/0/object",
    "cache/exports/v1/photos.zip",
    "cache/sources/main.c",
    f"cache/sources/libfoo-{KEY}",
    "cache/toolchains/arm-gcc/.complete",
    "cache/toolchains/conda/bin/conda",
]


@pytest.fixture
def disk(tmp_path, monkeypatch):
    write_files(tmp_path, dict.fromkeys(WORK + CACHED + RESULTS + FOREIGN, "x"))
    monkeypatch.setenv("TORCHWHEEL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path


@pytest.fixture
def clean(disk, capsys):
    def run(*options, status=0):
        assert cli.run(["clean", *options]) == status
        return "".join(capsys.readouterr())

    return run


def left_on(disk):
    files = (path for path in disk.rglob("*") if path.is_file() and path.stat().st_size)
    return {str(path.relative_to(disk)) for path in files}


def test_it_keeps_results_and_whatever_else_shares_the_cache_folder(clean, disk):
    assert "Freed" in clean()
    assert left_on(disk) == {*RESULTS, *FOREIGN}
    assert clean() == "Nothing to clean.\n"


def test_the_parts_of_bundles_go_only_if_asked(clean, disk):
    part = "project/.torchwheel/records/parts/pypi-torch2.13.0-x86_64/demo.whl"
    write_files(disk, {part: "x"})
    assert "of builds for bundles, which save compiling; --parts" in clean()
    assert "builds for bundles" in clean("--parts", "--dry-run")
    assert left_on(disk) == {*RESULTS, *FOREIGN, part}

    assert "Kept" not in clean("--parts")
    assert left_on(disk) == {*RESULTS, *FOREIGN}


def test_a_dry_run_only_shows(clean, disk):
    before = set(disk.rglob("*"))
    output = clean("--dry-run")
    assert set(disk.rglob("*")) == before
    assert "Would free" in output
    assert str(disk / "cache/toolchains") in output


def test_the_cache_can_be_kept(clean, disk):
    clean("--keep-cache")
    assert left_on(disk) == {*CACHED, *RESULTS, *FOREIGN}


def test_it_creates_nothing_where_nothing_is_stored(clean, disk, monkeypatch):
    (empty := disk / "empty").mkdir()
    monkeypatch.chdir(empty)
    monkeypatch.setenv("TORCHWHEEL_CACHE_DIR", str(empty / "cache"))
    assert clean() == "Nothing to clean.\n"
    assert not any(empty.iterdir())


def test_links_are_not_followed_out(clean, disk):
    for name in ("project/.torchwheel/work/link", f"cache/tool/{KEY}/link"):
        (disk / name).symlink_to(disk / "project/build")
    clean()
    assert left_on(disk) == {*RESULTS, *FOREIGN}


def test_a_work_folder_on_a_shared_disk_loses_only_its_cells(clean, disk):
    work = disk / "project/.torchwheel/work"
    work.symlink_to(write_files(work.rename(disk / "scratch"), {"notes.txt": "x"}))
    clean()
    assert left_on(disk) == {*RESULTS, *FOREIGN, "scratch/notes.txt"}


def test_the_venv_that_runs_it_stays(clean, disk, monkeypatch):
    monkeypatch.setattr(sys, "prefix", str(disk / "cache/tool" / KEY))
    clean()
    assert left_on(disk) == {*RESULTS, *FOREIGN, f"cache/tool/{KEY}/pyvenv.cfg"}


def test_read_only_folders_go_too(clean, disk):
    (disk / WORK[0]).parent.chmod(0o500)
    clean()
    assert left_on(disk) == {*RESULTS, *FOREIGN}


def test_another_projects_build_keeps_the_cache(clean, disk):
    with locks.in_use(disk / "cache"):
        assert "a running build" in clean(status=1)
    assert left_on(disk) == {*CACHED, *RESULTS, *FOREIGN}
    clean()
    assert left_on(disk) == {*RESULTS, *FOREIGN}


def test_an_entry_that_is_being_filled_keeps_the_cache(clean, disk):
    with locks.locked(disk / "cache/tool" / f"{KEY}.lock"):
        clean(status=1)
    assert left_on(disk) > {name for name in CACHED if not name.endswith(".lock")}


def test_half_a_toolchain_is_never_left_under_its_name(clean, disk, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    shutil.rmtree(disk / "project/.torchwheel/work")
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "rmtree", interrupt)
        clean(status=130)
    assert not (disk / CACHED[0]).exists()
    write_files(disk, {CACHED[0]: "installed again"})
    clean()
    assert left_on(disk) == {*RESULTS, *FOREIGN}


def test_a_hard_link_frees_space_only_if_it_is_the_last(tmp_path):
    megabyte = os.urandom(2**20)
    write_files(tmp_path, {"uv/torch.so": megabyte, "first/gcc": megabyte, "second/empty": ""})
    (tmp_path / "first/torch.so").hardlink_to(tmp_path / "uv/torch.so")
    (tmp_path / "second/gcc").hardlink_to(tmp_path / "first/gcc")
    counter = UsageCounter()
    usages = [counter.measure([tmp_path / name]) for name in ("first", "second")]
    assert [(u.size // 2**20, u.frees // 2**20) for u in usages] == [(2, 0), (1, 1)]


def test_it_says_where_the_rest_is(clean, disk):
    write_files(disk, {"uv/torch.so": os.urandom(3 * 10**6)})
    (disk / WORK[0]).with_name("torch.so").hardlink_to(disk / "uv/torch.so")
    output = clean()
    assert re.search(r"3\.0 MB +[\d.]+ (kB|bytes) +venvs", output)
    assert "uv cache clean" in output


def test_it_knows_every_folder_of_the_cache_that_the_tool_writes():
    sources = "".join(path.read_text() for path in Path(torchwheel.__path__[0]).rglob("*.py"))
    used = set(re.findall(r'cache_folder\(\) / "([^"]+)"', sources))
    assert "toolchains" in used
    assert used <= {name.partition("/")[0] for name in CACHE_SECTIONS}


def test_a_damaged_lock_is_named_and_nothing_in_its_folder_goes(clean, disk):
    write_files(disk, {"cache/.torchwheel-in-use": "no database " * 100})

    assert ".torchwheel-in-use cannot be locked" in clean(status=1)
    assert left_on(disk) > set(CACHED)
