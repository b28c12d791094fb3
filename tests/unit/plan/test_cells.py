import json

import pytest

from torchwheel import cli
from torchwheel.errors import UsageError

MATRIX = """\
torch = "2.13.0"
python = ["3.11", "3.12"]
[targets.cpu]
[targets.cu130]
suffix = ""
[targets.cu128]
torch = "2.10.0"
python = "3.14t"
"""


def pyproject(name="demo", torch="torch"):
    return f'[project]\nname = "{name}"\ndependencies = [{json.dumps(torch)}]\n'


def test_cells_multiply_and_are_named(plan_of):
    assert [(cell.id, cell.distribution) for cell in plan_of(MATRIX).cells] == [
        ("cpu-torch2.13.0-cp311", "demo-cpu"),
        ("cpu-torch2.13.0-cp312", "demo-cpu"),
        ("cu130-torch2.13.0-cp311", "demo"),
        ("cu130-torch2.13.0-cp312", "demo"),
        ("cu128-torch2.10.0-cp314t", "demo-cu128"),
    ]


def test_each_target_takes_its_own_pyproject_and_its_plain_name(plan_of):
    files = {
        "pyproject_cpu.toml": pyproject("ops-cpu"),
        "pyproject_cuda.toml": pyproject("ops_cu121"),
    }

    assert {cell.distribution for cell in plan_of(MATRIX, files).cells} == {
        "ops-cpu",
        "ops",
        "ops-cu128",
    }


def test_a_backend_setting_that_is_no_table_is_named(plan_of):
    files = {"pyproject.toml": pyproject() + "[tool.scikit-build]\ncmake = true\n"}

    with pytest.raises(UsageError) as caught:
        plan_of(MATRIX, files)

    assert "tool.scikit-build.cmake must be a table" in caught.value.describe()


def test_targets_and_ids_select_cells(plan_of):
    plan = plan_of(MATRIX)

    assert plan.select([]) == plan.cells
    assert plan.select(["cu130-torch2.13.0-cp312", "CPU"]) == (*plan.cells[:2], plan.cells[3])
    with pytest.raises(UsageError) as caught:
        plan.select(["cu13"])
    assert caught.value.fix == "did you mean 'cu130'?"


@pytest.mark.parametrize(
    "config",
    [
        'torch = ["2.13.0", "2.14.1"]\n[targets.cpu]',
        'torch = "2.13.0"\n[targets.cpu]\nsuffix = ""\n[targets.cu130]\nsuffix = ""',
    ],
)
def test_two_builds_cannot_share_a_file_name(plan_of, problems_of, config):
    (problem,) = problems_of(config)
    assert 'destination = "index"' in problem

    first, second = plan_of('destination = "index"\n' + config).cells
    assert first.distribution == second.distribution == "demo"
    assert first.local_version == "cpu.torch2.13.0" != second.local_version


@pytest.mark.parametrize(
    "pin",
    ["torch==2.10.0", "torch==2.13.0+cpu", "torch>=2.7.1", "torch<2; sys_platform == 'darwin'"],
)
def test_a_pin_need_admit_only_one_of_its_targets(plan_of, pin):
    assert plan_of(MATRIX, {"pyproject.toml": pyproject(torch=pin)}).cells


def test_a_pin_that_admits_none_stops_the_build(problems_of):
    (problem,) = problems_of(MATRIX, {"pyproject_cpu.toml": pyproject(torch="torch==2.10.0")})

    assert problem.startswith(
        "pyproject_cpu.toml: project.dependencies: 'torch==2.10.0' excludes the torch of every"
    )


def test_a_parent_that_cannot_agree_names_both_files(problems_of):
    files = {"server/pyproject.toml": pyproject("server", "torch==2.9.1")}

    (problem,) = problems_of('parent = "server"\n' + MATRIX, files)

    assert problem.startswith("server/pyproject.toml: ")
    assert "cannot agree with pyproject.toml" in problem


def test_list_prints_null_for_what_only_setup_py_knows(plan_of, tmp_path, monkeypatch, capsys):
    plan_of(MATRIX, {"pyproject.toml": None, "setup.py": "raise SystemExit"})
    monkeypatch.chdir(tmp_path)

    assert cli.run(["list", "cu128", "--json"]) == 0

    cell = {
        "id": "cu128-torch2.10.0-cp314t",
        "target": "cu128",
        "torch": "2.10.0",
        "python": "3.14t",
        "variant": "cu128",
    }
    assert json.loads(capsys.readouterr().out) == {"cells": [cell | {"distribution": None}]}


def test_a_bad_configuration_exits_2_and_writes_nothing(tmp_path, monkeypatch, capsys):
    (tmp_path / "torchwheel.toml").write_text("torch = 2.10\n[targets.cpu]")
    monkeypatch.chdir(tmp_path)

    assert cli.run(["build", "--json"]) == 2

    assert "2.10.0" in json.loads(capsys.readouterr().out)["error"]["evidence"]
    assert [path.name for path in tmp_path.iterdir()] == ["torchwheel.toml"]
