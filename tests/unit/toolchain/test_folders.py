"""What keeps the work folder out of a compile and a link."""

import os

import pytest

from torchwheel.toolchain.scripts import launch, link, step


@pytest.fixture
def work(tmp_path, monkeypatch):
    (tmp_path / "my work/build").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "my work/build")
    return str(tmp_path / "my work")


def test_paths_become_relative_but_not_macros_or_outputs(work):
    kept = [f"-DROOT={work}/tree", f"-I{work}-beside", "-I/usr/include", "-o", f"{work}/build/a.o"]
    paths = [f"-I{work}/build", "-isystem", f"{work}/link/../x", f"{work}/tree/a.cpp"]
    moved = ["-I.", "-isystem", "../link/../x", "../tree/a.cpp"]
    assert launch.relative(["g++", *kept, *paths], work) == ["g++", *kept, *moved]


def test_from_outside_the_work_folder_they_stay(work, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert launch.from_here(f"{work}/tree/a.cpp", work) == f"{work}/tree/a.cpp"


def test_a_device_link_names_no_folder(work, monkeypatch):
    calls = []
    monkeypatch.setattr(os, "spawnv", lambda _mode, _cache, command: calls.append(command) or 0)
    monkeypatch.setattr(os, "environ", {})
    launch.main(work, f"{work}/toolchain/cuda/bin/nvcc", "-dlink", f"-L{work}/lib", launch.NVCC)
    assert calls[0][1:4] == ["../toolchain/cuda/bin/nvcc", "-dlink", "-L../lib"]


def test_an_rpath_takes_the_same_room_in_any_folder():
    def room(folder):
        rpath = link.search_path(["-rpath", f"{folder}/a:", f"-rpath={folder}/b", "-o", "x"])
        return len(os.fsencode(f"{rpath}:{link.padding_for(rpath)}"))

    assert room("/a") == room("/ü b" * 100)
    assert not link.padding_for("$ORIGIN/../lib")


def test_line_tables_lose_the_folder_of_whoever_filled_the_cache(tmp_path):
    (ptx := tmp_path / "k.ptx").write_text('\t.file\t1 "/other/runner/build/../tree/k.cu"\n')
    step.name_files_as_given(str(ptx), b'\n# 1 "k.cu"\n# 1 "../tree/k.cu"\n')
    assert ptx.read_text() == '\t.file\t1 "../tree/k.cu", 1, 1\n'
