"""Parts, where they are compiled, and what is checked once they are merged."""

import shutil
import sys

import pytest

from support.bundles import RELEASES, as_bundle, failure_in, members, run_in, site_with
from support.projects import PARENT, Project
from support.stubs import stub_toolkit, stub_torch

TWO = RELEASES[1:]
PYTHON = f"cp3{sys.version_info.minor}"
SMOKE = """\
import demo, torch
assert str(demo.library.answer()) == torch.__version__[:6].replace(".", "")
"""


def requirements(wheel):
    (metadata,) = members(wheel, "METADATA").values()
    lines = metadata.decode().splitlines()
    return {line.split(": ")[1] for line in lines if line.startswith("Requires-Dist")}


def clone_of(project, folder):
    project.git("clone", "--quiet", ".", folder)
    return Project(folder, project.env)


def copy_records(source, merger):
    records = ".torchwheel/records"
    shutil.copytree(source.root / records, merger.root / records, dirs_exist_ok=True)


def compiled(result):
    return sorted(line.split("-")[1] for line in result.stderr.splitlines() if "] compile " in line)


def test_each_release_gets_every_check_and_only_a_new_one_is_compiled(project, index):
    keys = 'smoke = "smoke.py"\ntest-command = "python -c \'import demo\'"'
    as_bundle(project.write({"smoke.py": SMOKE}), index, TWO, keys).commit()

    (build,) = project.run("build", "--json").json["builds"]

    assert project.dist() == [build["file"]]
    assert build["cells"] == [f"cpu-torch{it}-{PYTHON}" for it in TWO]
    assert build["bundle"] == ["2.13.0+cpu", "2.14.1+cpu"]
    passed = {(it["id"], it["torch"]) for it in build["checks"] if it["outcome"] == "passed"}
    ids = ("audit", "import", "smoke", "tests")
    assert passed >= {(check, torch) for check in ids for torch in build["bundle"]}
    wanted = "torch>=2.13.0,<=2.14.1,!=2.14.0"
    assert requirements(project.root / "dist" / build["file"]) == {wanted}
    assert [it["old"] for it in build["changes"] if it["field"] == "Requires-Dist"] == [
        "torch>=2.7.1"
    ]
    assert wanted in [it["new"] for it in build["changes"]]
    assert project.run("build", "--json").json["builds"][0]["up_to_date"]

    again = as_bundle(project, index, RELEASES, keys).commit().run("build", "--json")

    assert compiled(again) == ["torch2.10.0"]
    assert again.json["builds"][0]["revision"] == project.git("rev-parse", "HEAD").strip()
    assert len(again.json["builds"][0]["bundle"]) == 3


@pytest.mark.lengthy
def test_a_commit_counts_for_a_project_that_asks_git(project, index):
    project.replace("backend.py", "import os\n", 'import os\nASK = ["git", "rev-parse", "HEAD"]\n')
    as_bundle(project, index, TWO).commit().run("build")
    project.git("commit", "--allow-empty", "--message=Nothing")

    assert compiled(project.run("build")) == ["torch2.13.0", "torch2.14.1"]


@pytest.mark.lengthy
def test_parts_from_other_machines_are_merged_without_a_compiler(project, index, tmp_path):
    as_bundle(project, index, TWO).commit()
    *builders, merger = (clone_of(project, tmp_path / it) for it in ("one", "the other", "merger"))

    for builder, own, other in zip(builders, TWO, reversed(TWO), strict=True):
        (part,) = builder.run("build", f"cpu-torch{own}", "--json").json["builds"]
        assert (part["ok"], part["waits_for"]) == (True, [f"cpu-torch{other}-{PYTHON}"])
        assert builder.dist() == []
        copy_records(builder, merger)
    assert "waits for    cpu-torch2.13.0" in builder.run("build", "cpu-torch2.14.1").stdout
    merged = merger.run("build", "--json", CC="false", CXX="false", CFLAGS="-O1")

    assert compiled(merged) == []
    assert "compiled on another machine, without the CFLAGS that is set here" in merged.stdout
    (wheel,) = merger.root.glob("dist/*.whl")
    site = site_with(tmp_path, "2.13.0+cpu", wheel)
    assert run_in(site, "import demo; print(demo.library.answer())") == "2130"

    (tested,) = merger.run("test", "cpu-torch2.13.0", "--json", CFLAGS="-O1").json["builds"]
    assert {it["torch"] for it in tested["checks"] if "machine" in it} == {"2.13.0+cpu"}


@pytest.mark.lengthy
def test_a_failure_on_one_release_keeps_the_wheel_back(project, index):
    smoke = "import torch\nassert not torch.__version__.startswith('2.14'), 'too new'"
    as_bundle(project.write({"smoke.py": smoke}), index, TWO, 'smoke = "smoke.py"')

    (build,) = project.run("build", "--json", status=1).json["builds"]

    outcomes = {it["torch"]: it["outcome"] for it in build["checks"] if it["id"] == "smoke"}
    assert outcomes == {"2.13.0+cpu": "passed", "2.14.1+cpu": "failed"}
    assert project.dist() == []

    breaks = "    if '2.14' in os.environ['TORCHWHEEL_TORCH_VERSION']: raise SystemExit(1)\n"
    project.replace("backend.py", "    torch = ", f"{breaks}    torch = ")
    (build,) = project.run("build", "--json", status=1).json["builds"]
    assert not build["ok"]
    assert build["log"].endswith(f"cpu-torch2.14.1-{PYTHON}.log")
    assert sorted(build["cells"]) == [f"cpu-torch{it}-{PYTHON}" for it in TWO]


@pytest.mark.lengthy
def test_a_locked_bundle_with_a_parent_goes_to_an_index(project, index):
    keys = 'parent = "server"\ndestination = "index"'
    project.write(PARENT).replace("server/pyproject.toml", '"demo"', '"demo>=1", "torch>=2.9"')
    as_bundle(project, index, TWO, keys).run("lock")
    assert len([*project.root.glob("locks/*")]) == 2

    (build,) = project.run("build", "--locked", "--json").json["builds"]

    assert build["locked"]
    assert (build["version"], build["parent"]["version"]) == ("1.0+cpu", "7.0+cpu")
    assert requirements(project.root / "dist" / build["parent"]["file"]) == {
        "demo==1.0+cpu",
        "torch>=2.13.0,<=2.14.1,!=2.14.0",
    }
    assert len(project.dist()) == 2
    assert project.run("build", "--locked", "--json").json["builds"][0]["up_to_date"]
    next(project.root.glob("locks/*2141*")).unlink()
    assert "run `torchwheel lock`" in project.refusal("--locked")


@pytest.mark.lengthy
def test_a_part_from_another_machine_has_to_be_intact_and_of_this_lock(project, index, tmp_path):
    as_bundle(project, index).run("lock")
    project.commit().run("build", "--locked")
    copy_records(project, merger := clone_of(project, tmp_path / "merger"))
    (lock,) = merger.root.glob("locks/*2130*")
    lock.write_text(lock.read_text() + "# resolved again\n")
    (part,) = merger.root.glob(".torchwheel/records/parts/*2.14.1/*.whl")
    part.write_bytes(part.read_bytes() + b"\0")

    assert compiled(merger.run("build", "--locked")) == ["torch2.13.0", "torch2.14.1"]


@pytest.mark.lengthy
def test_a_target_follows_the_variants_of_pypi(project, index, tmp_path):
    builds = {"2.10.0": "cu128", "2.13.0": "cu130"}
    for release, variant in builds.items():
        stub_torch(index.variant(variant), release, variant)
        stub_toolkit(tmp_path / variant, f"{variant[2:4]}.{variant[4]}")
    as_bundle(project, index, builds, 'archs = "9.0"\nwaive = "no-device-code"', "pypi")
    other = clone_of(project.commit(), tmp_path / "other")
    other.run("build", "pypi-torch2.10.0", CUDA_HOME=tmp_path / "cu128")
    copy_records(other, project)
    project.run("build", CUDA_HOME=tmp_path / "cu130")
    (wheel,) = project.root.glob("dist/demo-1.0-*.whl")

    def site(torch):
        return site_with(tmp_path / torch, torch, wheel)

    answer = "import demo; print(demo.library.answer())"
    assert [run_in(site(it), answer) for it in ("2.10.0+cu126", "2.13.0+cu130")] == ["2100", "2130"]
    for torch in ("2.10.0+cu130", "2.10.0+cpu"):
        said = failure_in(site(torch), answer)
        assert (
            f"torch {torch} is installed, and demo has builds only for torch 2.10.0+cu128" in said
        )
        assert said.endswith("pip install --force-reinstall torch==2.10.0\n")
    assert run_in(site("2.10.0+cpu"), answer, TORCHWHEEL_SKIP_CHECKS="1") == "2100"
