"""The tags and the requirement on torch that follow from a wheel's libraries, and what changed."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from support.binaries import CLASSIC, IN_EVERY_TORCH, SINCE_2_10, library
from support.stubs import make_wheel, shared_library, write_files
from torchwheel.build.declared import as_declared
from torchwheel.build.stages.repair.differences import changes
from torchwheel.build.stages.repair.linkage import binaries_in
from torchwheel.build.stages.repair.on_torch import required_by_python, required_torch
from torchwheel.build.stages.repair.tags import local_tags, retag
from torchwheel.build.stages.repair.too_new import too_new_for
from torchwheel.build.stages.smoke.layout import submodules
from torchwheel.plan import load_plan
from torchwheel.wheel.built import Wheel

PINNED = "torch==2.13.0"


def cell_of(folder, pyproject=None):
    config = 'torch = "2.13.0"\npython = "3.12"\n[targets.cpu]'
    files = {"torchwheel.toml": config, "setup.py": "", "pyproject.toml": pyproject}
    return load_plan(write_files(folder, files)).cells[0]


def wheel_of(folder, name="demo", version="1", files=None, **options):
    return Wheel.read(make_wheel(folder, name, version, files, **options))


@pytest.fixture
def log():
    notes = []
    return SimpleNamespace(note=notes.append, notes=notes)


@pytest.mark.parametrize(
    ("calls", "options", "expected"),
    [
        ((), {"needs": ("libc10.so",)}, PINNED),
        ((), {"needs": ("libcudart.so.13",)}, PINNED),
        ((CLASSIC,), {}, PINNED),
        ((IN_EVERY_TORCH,), {}, PINNED),
        ((SINCE_2_10,), {}, PINNED),
        ((), {"source": 'char *name = "libtorch_cpu.so";'}, PINNED),
        ((), {"defines": ("_ZNK3c1010TensorImpl5numelEv",)}, PINNED),
        ((), {"needs": ("libgomp.so.1",)}, "torch"),
        (("torch_of_its_own",), {}, None),
    ],
)
def test_what_a_library_takes_from_torch(tmp_path, log, calls, options, expected):
    tree = write_files(tmp_path / "tree", {"_C.so": library(*calls, **{"needs": ()} | options)})
    cell, declared = cell_of(tmp_path), wheel_of(tmp_path)

    assert required_torch(declared, binaries_in(tree), cell, tmp_path, log) == expected
    assert bool(log.notes) == bool(expected and options.get("needs") != ("libc10.so",))


@pytest.mark.parametrize(
    ("header", "expected"),
    [("c10/core/TensorImpl.h", PINNED), ("pybind11/cast.h", None), ("torch/headeronly/a.h", None)],
)
def test_inline_code_is_known_by_its_header(tmp_path, log, header, expected):
    write_files(tmp_path, {"build/objects/.ninja_deps": f"/site/torch/include/{header}"})

    assert required_torch(wheel_of(tmp_path), [], cell_of(tmp_path), tmp_path, log) == expected


@pytest.mark.parametrize(("requires", "expected"), [([], "torch"), (['torch; extra == "a"'], None)])
def test_python_that_imports_an_undeclared_torch_gets_it(tmp_path, log, requires, expected):
    declared = wheel_of(tmp_path, requires=requires, files={"demo.py": "import os, torch"})

    assert required_torch(declared, [], cell_of(tmp_path), tmp_path, log) == expected
    assert any("its Python imports it" in note for note in log.notes) == bool(expected)


def test_a_requirement_that_excludes_the_cells_torch(tmp_path, log):
    cell = cell_of(tmp_path)
    sound = wheel_of(tmp_path, requires=["torch>=2", 'torch<2; os_name == "nt"'])
    stale = wheel_of(tmp_path, requires=["torch<2"])

    assert required_torch(sound, [], cell, tmp_path, log) is None
    assert required_torch(stale, [], cell, tmp_path, log) == PINNED
    assert required_by_python(sound, cell, log) is None
    assert required_by_python(stale, cell, log) == PINNED


def test_other_ways_to_import_an_undeclared_torch(tmp_path, log):
    cell, plain = cell_of(tmp_path), wheel_of(tmp_path)
    by_key = replace(cell, target=replace(cell.target, import_torch_first=True))
    assert required_torch(plain, [], by_key, tmp_path, log) == "torch"

    write_files(tmp_path, {"tree/demo/fast.pyx": "import torch"})
    assert required_torch(plain, [], cell, tmp_path, log) == "torch"

    parent = wheel_of(tmp_path, "server", files={"server.py": "import torch"})
    assert required_by_python(parent, cell, log) == "torch"


@pytest.mark.parametrize(
    ("written", "name", "calls", "expected"),
    [
        ("cp312-cp312-manylinux_2_99_x86_64", "_C.so", (), "cp312-cp312"),
        ("cp39-abi3-linux_x86_64.manylinux2014_x86_64", "_C.so", (), "cp39-abi3"),
        ("py2.py3-none-any", "_C.so", (), "py3-none"),
        ("py3-none-any", "_C.so", ("PyLong_FromLong",), "cp312-cp312"),
        ("py3-none-any", "_C.abi3.so", ("PyLong_FromLong",), "cp312-abi3"),
    ],
)
def test_the_tags_do_not_depend_on_the_builder(tmp_path, written, name, calls, expected):
    cell = cell_of(tmp_path)
    built = wheel_of(tmp_path, files={f"demo/{name}": library(*calls)}, tag=written)

    assert [*map(str, local_tags(built, cell))] == [f"{expected}-linux_{cell.platform.machine}"]


def test_nothing_stays_in_the_folder_for_pure_python(tmp_path):
    files = {
        "d-1.dist-info/WHEEL": "Tag: old\r\n\r\n",
        "d-1.data/purelib/d/_C.so": "",
        "d/a.py": "",
    }

    retag(write_files(tmp_path, files), {"new"})

    assert sorted(path.name for path in tmp_path.glob("d/*")) == ["_C.so", "a.py"]
    assert (tmp_path / "d-1.dist-info/WHEEL").read_text() == "Root-Is-Purelib: false\nTag: new\n"


def test_changes_are_told_from_the_pyproject_before_staging(tmp_path):
    own = "Torch>=2; os_name == 'posix'"
    cell = cell_of(tmp_path, f'[project]\nname = "demo"\ndependencies = ["{own}", "numpy"]')
    built = wheel_of(
        tmp_path, "demo-cpu", requires=[PINNED, "numpy (>=1)", "demo[a]; extra == 'b'"]
    )
    requires = [PINNED, "numpy>=1", "demo-cpu[a]; extra == 'b'"]
    final = wheel_of(tmp_path, "demo-cpu", "1+cpu", requires=requires, tag="cp312-cp312-linux")

    assert [*map(str, changes(as_declared(built, cell.project), final, cell))] == [
        "name demo -> demo-cpu",
        "version 1 -> 1+cpu",
        'requires Torch>=2; os_name == "posix" -> torch==2.13.0',
        'requires demo[a]; extra == "b" -> demo-cpu[a]; extra == "b"',
        "tag py3-none-any -> cp312-cp312-linux",
    ]


def test_a_library_that_is_too_new_is_named_with_what_brings_it(tmp_path):
    write_files(tmp_path, {"versions": "GLIBCXX_3.4.30 { global: newer; };"})
    flags = (f"-Wl,--version-script={tmp_path}/versions", "-Wl,-soname,libstdc++.so.6")
    write_files(tmp_path, {"libstdc++.so.6": shared_library("void newer(void) {}", *flags)})
    files = {
        "libicu.so": library("newer", needs=(), flags=(str(tmp_path / "libstdc++.so.6"),)),
        "libcurl.so": library(needs=("libicu.so",)),
        "_C.so": library(needs=("libcurl.so",)),
    }
    binaries, platform = binaries_in(write_files(tmp_path / "a", files)), cell_of(tmp_path).platform

    (sentence,) = too_new_for(f"manylinux_2_28_{platform.machine}", platform, binaries)

    assert sentence.startswith("libicu.so needs GLIBCXX_3.4.30, which manylinux_2_28")
    assert sentence.endswith("it comes with libcurl.so, for _C.so")
    assert not [*too_new_for(f"manylinux_2_39_{platform.machine}", platform, binaries)]


def test_a_python_file_that_a_compiled_module_hides_is_no_submodule(tmp_path):
    files = {"demo/__init__.py": "", "demo/a.py": "", "demo/_C.py": ""}
    wheel = wheel_of(tmp_path, files=files | {"demo/_C.abi3.so": library()})

    assert submodules(wheel, "demo") == ["demo.a"]
