"""The lines that a wheel gets: to look its distribution up, and to import torch first."""

import ast
import codecs
import subprocess
import sys
import zipfile
from pathlib import PurePosixPath

import pytest

from support.stubs import make_wheel, write_files
from torchwheel.build.preamble import copy_preambles, with_additions
from torchwheel.build.preamble.own_name import answering_former_names, renames_of
from torchwheel.build.preamble.torch_first import importing_torch
from torchwheel.plan import load_plan
from torchwheel.wheel.built import Wheel

RENAMES = {"my-ops": "my-ops-cpu"}
INIT = PurePosixPath("my_ops/__init__.py")
LOOKUP = "from importlib.metadata import version\nfound = version('my-ops')\n"


def hooked(folder, files):
    files = {str(INIT): ""} | files
    wheel = Wheel.read(make_wheel(folder, "my-ops", "1.2", files))
    return files, with_additions(wheel, answering_former_names(wheel, RENAMES))


def renamed(folder, files):
    files, changed = hooked(folder, files)
    files |= {str(path): source for path, source in changed.items()}
    return make_wheel(folder, "my-ops-cpu", "1.2", files)


def printed(folder, files, code):
    """By a Python that has the renamed wheel and nothing else."""
    with zipfile.ZipFile(renamed(folder, files)) as wheel:
        wheel.extractall(folder / "site")
    command = [sys.executable, "-S", "-Werror", "-c", code]
    return subprocess.check_output(command, cwd=folder / "site", text=True).strip()


@pytest.mark.parametrize(
    "files",
    [
        {"__init__": "import importlib.metadata\nfound = importlib.metadata.version('My_Ops')"},
        {"__init__": "from importlib import (abc,\n metadata as m)\nfound = m.version(__name__)"},
        {"__init__": "from importlib.metadata import version as v\nfound = v(__package__)"},
        {"__init__": "import importlib.metadata as m\nfound = m.metadata('my.ops')['Version']"},
        {"__init__": "import importlib.metadata as m\nfound = m.distribution('my' '-ops').version"},
        {"__init__": f"try:\n {LOOKUP.replace(chr(10), ';')}\nexcept Exception:\n found = 0"},
        {"__init__": "import importlib.metadata as m\nfound = f\"{m.version('my-ops')}\""},
        {"__init__": "import importlib.metadata as m\nfound = f'{m.version(__name__)}'"},
        {"__init__": "import importlib.metadata as m\nget = m.version\nfound = get('my-ops')"},
        {"__init__": "from ._version import found", "_version": LOOKUP},
        {
            "__init__": "from .compat import get\nfound = get('my-ops')",
            "compat": "from importlib.metadata import version as get",
        },
        {
            "__init__": "def __getattr__(_):\n from my_ops.a import of\n return of('my-ops')",
            "a": "import importlib.metadata as m\ndef of(name): return m.version(name)",
        },
    ],
)
def test_each_spelling_finds_the_version(tmp_path, files):
    files = {f"my_ops/{name}.py": text for name, text in files.items()}

    assert printed(tmp_path, files, "import my_ops; print(my_ops.found)") == "1.2"


def test_a_module_without_a_package_finds_it_and_no_list_has_the_old_name(tmp_path):
    code = "import alone, importlib.metadata as m\nprint(alone.found, *(it.name for it in m.distributions()))"  # noqa: E501

    assert printed(tmp_path, {"alone.py": LOOKUP}, code) == "1.2 my-ops-cpu"


@pytest.mark.parametrize(
    "source",
    [
        "__version__ = version('my-ops')",
        "from importlib.metadata import version\nversion('torch')",
        "from importlib.metadata import version\nfor it in 'my-ops', 'my-ops-cpu': version(it)",
        '"""importlib.metadata.version("my-ops")"""\n# version(__name__)',
        "from importlib.metadata import entry_points\ndef version(self): entry_points(group=self)",
    ],
)
def test_a_package_that_does_not_ask_for_itself_gets_nothing(tmp_path, source):
    assert hooked(tmp_path, {str(INIT): source})[1] == {}


@pytest.mark.parametrize(
    "source",
    [
        b"",
        b'"""Doc."""',
        codecs.BOM_UTF8 + b"try:\r\n pass\r\nfinally:\r\n pass\r\n",
        b'#!/bin/x\n# coding: latin-1\n("""Caf\xe9""")\nfrom __future__ import (\n annotations)\nx=1',  # noqa: E501
    ],
)
def test_a_file_keeps_what_has_to_lead(tmp_path, source):
    result = hooked(tmp_path, {str(INIT): source, "my_ops/a.py": LOOKUP})[1][INIT]

    compile(result, "", "exec")
    tree = ast.parse(result, feature_version=(3, 9))
    assert ast.get_docstring(tree) == ast.get_docstring(ast.parse(source))
    assert result.count(b"\r\n") in {0, result.count(b"\n")}
    assert hooked(tmp_path, {str(INIT): result, "my_ops/a.py": LOOKUP})[1][INIT] == result


@pytest.mark.parametrize(
    ("init", "folders", "changed"),
    [
        ("", ["src/my_ops", "tests"], ["src/my_ops"]),
        ("import os", ["python"], ["python"]),
        ("", ["python", "tests"], []),
    ],
)
def test_the_sdists_own_file_gets_the_hook(tmp_path, init, folders, changed):
    wheel = Wheel.read(renamed(tmp_path, {str(INIT): init, "my_ops/a.py": LOOKUP}))
    tree = write_files(tmp_path / "tree", {f"{it}/__init__.py": init for it in folders})

    copy_preambles(wheel, tree)

    contents = {it: (tree / it / "__init__.py").read_bytes() for it in folders}
    assert [it for it in folders if contents[it] == wheel.sources[INIT]] == changed


@pytest.mark.parametrize(
    ("target", "built", "expected"),
    [
        ("[targets.cpu]", "My_Ops", {"my-ops": "my-ops-cpu"}),
        ('[targets.cpu]\nsuffix = ""', "ops", {}),
        ('[targets.cpu]\ndestination = "index"', "ops", {}),
        ('[targets.cpu]\nsuffix = "-lite"', "ops", {"ops": "ops-lite"}),
        ("[targets.cpu]", "ops-cpu", {}),
        ('[targets.amx]\nvariant = "cpu"', "ops-cpu", {"ops": "ops-amx", "ops-cpu": "ops-amx"}),
    ],
)
def test_the_former_names(tmp_path, target, built, expected):
    files = {"torchwheel.toml": f'torch = "2.13.0"\n{target}', "setup.py": ""}
    (cell,) = load_plan(write_files(tmp_path, files)).cells

    assert renames_of(cell, built) == expected


@pytest.mark.parametrize(
    ("library", "expected"),
    [
        ("my_ops/lib/_C.so", ["my_ops/__init__.py"]),
        ("backend.so", ["alone.py", "cli/__init__.py", "my_ops/__init__.py"]),
    ],
)
def test_torch_is_imported_by_what_may_load_a_library(tmp_path, library, expected):
    files = dict.fromkeys(["alone.py", "cli/__init__.py", "my_ops/__init__.py", "my_ops/a.py"], "")
    wheel = Wheel.read(make_wheel(tmp_path, "my-ops", "1.2", files | {library: b"\x7fELF"}))

    assert [str(path) for path in with_additions(wheel, importing_torch(wheel))] == expected


def test_both_go_into_one_file_and_hide_no_submodule(tmp_path):
    source = f"{LOOKUP}import sys\nfirst = sys.modules['torch']\nfrom . import torch"
    files = {str(INIT): source, "my_ops/torch.py": "", "my_ops/_C.so": b"\x7fELF"}
    wheel = Wheel.read(make_wheel(tmp_path, "my-ops", "1.2", files))
    additions = [*importing_torch(wheel), *answering_former_names(wheel, RENAMES)]
    files |= {str(INIT): with_additions(wheel, additions)[INIT], "torch.py": ""}
    with zipfile.ZipFile(make_wheel(tmp_path, "my-ops-cpu", "1.2", files)) as archive:
        archive.extractall(tmp_path / "site")

    code = "import my_ops; print(my_ops.found, my_ops.first.__name__, my_ops.torch.__name__)"
    output = subprocess.check_output([sys.executable, "-S", "-c", code], cwd=tmp_path / "site")
    assert output.split() == [b"1.2", b"torch", b"my_ops.torch"]
