"""Releasing a wheel that holds several torch releases."""

import shutil
import tarfile

import pytest

from support.binaries import source_with_gpu_code
from support.bundles import RELEASES, as_bundle, members, run_in, site_with
from support.delivered import offers_in
from support.projects import INIT, PARENT, SOURCE, Project
from support.releases import LOGIN, pypiserver
from support.stubs import stub_torch

TWO = RELEASES[1:]
# The stub torch has no dispatcher, so the package brings one, with an operator for each release.
OPERATORS = """\
import types
torch._C = types.SimpleNamespace(
    _dispatch_get_all_op_names=lambda: [f"demo::op{library.answer()}"],
    _dispatch_dump=lambda name: "CPU: registered",
)
torch.library = types.SimpleNamespace(Library=lambda *_: None)
"""


def in_sdist(project, name):
    with tarfile.open(project.root / "dist" / f"{name}.tar.gz") as archive:
        files = (it for it in archive if it.isfile())
        return {it.name.partition("/")[2]: archive.extractfile(it).read().decode() for it in files}


@pytest.mark.lengthy
def test_a_bundle_from_another_machine_is_released_without_its_parts(project, index, tmp_path):
    as_bundle(project, index, TWO, "import-torch-first = true")
    project.write({"src/demo/__init__.py": INIT + OPERATORS, ".gitignore": "dist\n"}).commit()
    (built,) = project.run("build", "--json").json["builds"]
    project.git("clone", "--quiet", ".", tmp_path / "clone")
    clone = Project(tmp_path / "clone", project.env | LOGIN)
    shutil.copytree(project.root / "dist", clone.root / "dist")
    records, no_parts = ".torchwheel/records", shutil.ignore_patterns("parts")
    shutil.copytree(project.root / records, clone.root / records, ignore=no_parts)

    with pypiserver(tmp_path / "server") as server:
        clone.env["UV_PUBLISH_URL"] = server.url
        wheel, sdist = clone.run("release", "--json").json["files"]
        clone.run("publish")
        assert server.holds() == [wheel["file"], sdist["file"]]

    assert wheel["sha256"] == built["sha256"]
    assert wheel["operators_by_torch"] == {
        "2.13.0+cpu": {"demo::op2130": ["cpu"]},
        "2.14.1+cpu": {"demo::op2141": ["cpu"]},
    }
    assert [it.name for it in clone.root.glob(".torchwheel/work/*/")] == ["sdist-demo-cpu"]
    assert [(it["id"], it["torch"]) for it in sdist["checks"]] == [("sdist", "2.14.1+cpu")]
    sources = in_sdist(clone, "demo_cpu-1.0")
    assert "Requires-Dist: torch==2.14.1\n" in sources["PKG-INFO"]
    assert sources["pyproject.toml"].count('"torch==2.14.1"') == 2  # to build, and to run
    assert "_bundle" not in repr(sources)

    clone.run("index", tmp_path / "site")
    rows = offers_in((tmp_path / "site/index.html").read_text())
    assert [(row[1], row[-1].split()[2:4]) for row in rows] == [
        (release, ["demo-cpu==1.0", f"torch=={release}+cpu"]) for release in reversed(TWO)
    ]
    as_bundle(clone, index, RELEASES[:2], "import-torch-first = true")
    assert "are stale" in clone.run("index", tmp_path / "other", status=1).text


@pytest.mark.lengthy
def test_a_release_waits_for_every_torch_of_pypis_bundle(cuda_project, index, tmp_path):
    stub_torch(index.variant("cu130"), "2.14.1", "cu130")
    keys = 'smoke = "smoke.py"\nrequire-checks = ["gpu"]\nsdist = false\ndestination = "index"'
    project = as_bundle(cuda_project, index, TWO, keys, "pypi").waive("no-device-code")
    project.write({"smoke.py": "", ".gitignore": "dist\n"}).commit()

    def awaited():
        (finding,) = project.run("release", "--json", status=3).json["findings"]
        first_line = finding["message"].splitlines()[0]
        return first_line.partition(" on torch ")[2], finding["fix"].count("pypi-torch")

    assert awaited() == ("2.13.0+cu130, 2.14.1+cu130", 2)
    project.run("test", "pypi-torch2.14.1", STUB_GPU=80)
    assert awaited() == ("2.13.0+cu130", 1)
    project.run("index", tmp_path / "site", status=3)
    project.run("test", "pypi-torch2.13.0", STUB_GPU=80)
    project.run("release")

    for _ in range(2):  # the second run finds the wheel in the folder
        project.run("index", tmp_path / "site")
        rows = offers_in((tmp_path / "site/index.html").read_text())
        assert [(row[1], row[-1]) for row in rows] == [
            (
                f"{it} cu130",
                f"pip install demo==1.0+pypi torch=={it} --find-links INDEX_URL/pypi/demo/",
            )
            for it in reversed(TWO)
        ]
        shutil.rmtree(project.root / "dist", ignore_errors=True)
        (tmp_path / "site/torchwheel-index.json").write_text('{"format": 1, "files": []}')


@pytest.mark.lengthy
def test_with_a_parent_and_locks_and_then_again_under_a_build_tag(project, index, tmp_path):
    as_bundle(project, index, TWO, 'parent = "server"\ndestination = "index"')
    project.write(PARENT | {".gitignore": "dist\n"}).run("lock")
    project.commit()
    with pypiserver(tmp_path / "server") as server:
        project.env |= LOGIN | {"UV_PUBLISH_URL": server.url}
        files = project.run("release", "--locked", "--json").json["files"]
        project.run("publish")
        project.run("index", tmp_path / "site")
        before = server.holds()

        project.run("release", "cpu-torch2.13.0", "--locked", "--build-tag", 1)
        project.run("publish")
        new = sorted(set(server.holds()) - set(before))

    assert [(it["role"], it["version"], it["locked"]) for it in files] == [
        ("extension", "1.0+cpu", True),
        ("parent", "7.0+cpu", True),
        ("sdist", "1.0", True),
        ("sdist", "7.0", True),
    ]
    parent = in_sdist(project, "server-7.0")["PKG-INFO"]
    assert "Requires-Dist: demo==1.0\n" in parent
    assert ">=2.13.0" in parent
    rows = offers_in((tmp_path / "site/index.html").read_text())
    assert [(row[0], row[1]) for row in rows] == [
        (name, release) for name in ("demo 1.0", "server 7.0") for release in reversed(TWO)
    ]
    assert [name.split("-py3")[0] for name in new] == ["demo-1.0+cpu-1", "server-7.0+cpu-1"]
    assert len(members(project.root / "dist" / new[0], "demo/_C.so")) == 3
    site = site_with(tmp_path / "user", "2.14.1+cpu", *(project.root / "dist" / it for it in new))
    assert run_in(site, "import server; print(server.library.answer())") == "2141"


@pytest.mark.lengthy
def test_the_sdist_is_held_to_the_gpu_code_of_the_newest_build(cuda_project, index):
    stub_torch(index.variant("cu130"), "2.14.1", "cu130")
    only_aided = f"#ifdef AIDED\n{source_with_gpu_code('sm_80')}\n#endif\n{SOURCE}"
    defines = '*flags, *["-DAIDED"] * ("TORCHWHEEL_TARGET" in os.environ)]'
    keys = 'destination = "index"\nsize-limit = "7 KiB"'
    project = as_bundle(cuda_project, index, TWO, keys, "pypi", 'archs = ["8.0"]')
    project.write({"src/demo/_C.c": only_aided}).replace("backend.py", "*flags]", defines)

    text = project.run("release", status=1).stdout

    assert "builds demo/_C.so with no GPU code" in text
    assert "KiB  torch 2.13.0+cu130" in text
