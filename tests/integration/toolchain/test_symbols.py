"""Build ids, and `debug-symbols`."""

import io
import shutil

import pytest
from elftools.elf.elffile import ELFFile

from support.conda import conda_programs
from support.managed import library_of, managed_project
from support.projects import execute


def section(project, name):
    return ELFFile(io.BytesIO(library_of(project))).get_section_by_name(name)


def build_id(project):
    project.run("build")
    (note,) = section(project, ".note.gnu.build-id").iter_notes()
    return note["n_desc"]


@pytest.fixture(params=["managed", "host"])
def built_by(request, tmp_path, stub_env):
    project = managed_project(tmp_path / "project", stub_env)
    return project.replace("torchwheel.toml", "\n[", f'toolchain = "{request.param}"\n[')


@pytest.mark.lengthy
def test_the_build_id_follows_the_code(built_by):
    first = build_id(built_by)

    assert build_id(built_by.write({"src/demo/more.py": ""})) == first
    assert build_id(built_by.replace("csrc/demo.c", "return ", "return 1 + ")) != first


def test_gdb_shows_a_source_line_with_the_symbols_that_are_kept_outside_dist(built_by, tmp_path):
    built_by.replace("torchwheel.toml", "\n[", "\ndebug-symbols = true\n[").run("build")
    (tmp_path / "_C.so").write_bytes(library_of(built_by))
    (symbols,) = built_by.root.glob(".torchwheel/debug/*")
    gdb = shutil.which("gdb") or conda_programs("gdb") / "gdb"

    def line_of_answer(folder):
        setting = f"set debug-file-directory {folder}"
        return execute(
            gdb, "-batch", "-iex", setting, "-ex", "info line answer", tmp_path / "_C.so"
        )

    assert built_by.dist() == [f"{symbols.name}.whl"]
    assert not section(built_by, ".debug_info")
    assert "No line number" in line_of_answer(tmp_path)
    assert line_of_answer(symbols).startswith("Line 2 of ")

    built_by.run("clean", "--keep-cache")
    assert "csrc/demo.c" in line_of_answer(symbols)
