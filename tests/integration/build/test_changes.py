"""What the summary and the record say of a wheel's metadata."""

import json

import pytest

from support.stubs import make_wheel, stub_torch

NO_TORCH = {"src/demo/_C.c": "", "src/demo/__init__.py": ""}


def test_each_change_is_shown_also_when_the_wheel_is_up_to_date(project, index):
    make_wheel(index.default, "helper", "1")
    project.configure('add-dependencies = "helper"')

    (build,) = project.run("build", "--json").json["builds"]
    again = project.run("build").stdout

    assert build["changes"][0] == {"field": "Name", "old": "demo", "new": "demo-cpu"}
    assert "up to date" in again
    assert (
        "  changed      name demo -> demo-cpu; requires torch>=2.7.1 -> torch==2.13.0; "
        "requires helper (added); tag linux_x86_64 -> manylinux"
    ) in again


def test_a_wheel_that_uses_no_torch_gains_no_requirement(project):
    project.write(NO_TORCH).replace("pyproject.toml", '= ["torch>=2.7.1"]', "= []")

    (build,) = project.run("build", "--json").json["builds"]

    assert "Requires-Dist" not in project.member("METADATA")
    assert json.loads(project.member("torchwheel.json"))["requires"] == ""
    assert build["install"] == f"pip install dist/{build['file']}"
    assert [change["field"] for change in build["changes"]] == ["Name", "Tag"]


@pytest.mark.lengthy
def test_a_wheel_that_its_backend_took_for_pure_gets_the_same_tags(project):
    project.run("build")
    expected = project.dist()

    project.replace("backend.py", '"-linux_" + os.uname().machine', '"-any"')
    project.replace("backend.py", "false", "true")

    assert "root-is-purelib true -> false; " in project.run("build").stdout
    assert project.dist() == expected


@pytest.mark.lengthy
def test_a_pin_for_another_cell_follows_this_one_although_no_library_uses_torch(project, index):
    stub_torch(index.variant("cpu"), "2.12.0")
    project.write(NO_TORCH).replace("pyproject.toml", '= ["torch>=2.7.1"]', '= ["torch==2.13.0"]')
    project.configure(target_keys='[targets.old]\nvariant = "cpu"\ntorch = "2.12.0"')

    summary = project.run("build", "old").stdout

    assert "requires torch==2.13.0 -> torch==2.12.0" in summary
    assert "which excludes this cell's torch" in summary
