"""A release that `bump --add` puts into a bundle is the only one to be compiled."""

import pytest

from support.bundles import as_bundle, members, run_in, site_with
from support.stubs import digits, stub_torch

COUNTING = """\
    with open({tally!r}, "a") as tally:
        print(os.environ["TORCHWHEEL_TORCH_VERSION"], file=tally)
    torch = """


@pytest.mark.lengthy
def test_only_the_added_release_is_compiled(project, index, tmp_path):
    tally, own = tmp_path / "tally", '["torch>=2.10.0,<=2.13.0,!=2.11.*,!=2.12.*"]'
    as_bundle(project, index, ["2.10.0", "2.13.0"]).write({".gitignore": "dist/\n"})
    project.replace("backend.py", "    torch = ", COUNTING.format(tally=str(tally)))
    project.replace("pyproject.toml", '["torch>=2.7.1"]', own)
    project.replace("pyproject.toml", "torch>=2.7.1", "torch==2.13.0").commit()
    for release in ("2.14.1", "2.15.0"):
        stub_torch(index.variant("cpu"), release)

    def compiled():
        project.run("build")
        releases = sorted(tally.read_text().split())
        tally.write_text("")
        return releases

    assert compiled() == ["2.10.0", "2.13.0"]

    assert project.run("bump", "2.14.1", "--add").stdout.endswith("for cpu: changed 2 files\n")
    assert compiled() == ["2.14.1"]

    project.run("bump", "2.15.0", "--add")
    project.run("bump", "2.10.0", "--drop")
    project.commit()
    assert compiled() == ["2.15.0"]

    assert "no problems" in project.run("check").stdout
    (wheel,) = project.root.glob("dist/*.whl")
    assert not any("2.10.0" in name for name in members(wheel))
    for release in ("2.13.0", "2.15.0"):
        site = site_with(tmp_path / release, f"{release}+cpu", wheel)
        assert run_in(site, "import demo; print(demo.library.answer())") == str(digits(release))

    project.replace("pyproject.toml", '"wheel"', '"wheel>=0.1"')  # any other requirement counts
    project.run("build", "*2.13.0")
    assert "2.13.0" in tally.read_text()


def test_the_command_line(project, index):
    as_bundle(project, index, ["2.10.0", "2.13.0"]).commit()
    stub_torch(index.variant("cpu"), "2.14.1")

    refusal = project.run("bump", "2.14.1", status=2).stderr
    assert "--from 2.13.0, or keep them all with --add" in refusal
    assert "not allowed" in project.run("bump", "2.14.1", "--add", "--drop", status=2).stderr
    rehearsal = project.run("bump", "2.14.1", "--add", "--dry-run").stdout

    assert '+torch = ["2.10.0", "2.13.0", "2.14.1"]\n' in rehearsal
    assert "torch 2.14.1 also for cpu: would change 1 file (dry run)" in rehearsal
    assert not project.git("status", "--porcelain")
