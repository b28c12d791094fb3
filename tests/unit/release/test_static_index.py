"""What `torchwheel index` takes, keeps and refuses."""

import hashlib
import itertools
import json
import shutil
from pathlib import Path
from urllib.parse import unquote

import pytest
from bs4 import BeautifulSoup
from pypi_simple import ProjectPage

from support.delivered import deliver, offers_in
from support.stubs import make_wheel, write_files
from torchwheel import cli
from torchwheel.system import storage

CATALOG = Path("site/torchwheel-index.json")


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def index(capsys):
    def run(status=0, folder="site"):
        assert cli.run(["index", folder]) == status
        return "".join(capsys.readouterr())

    return run


def wheel(*arguments, **options):
    return deliver(Path.cwd(), *arguments, **options)


def listed(project="cpu/demo"):
    html = Path("site", project, "index.html").read_text()
    return ProjectPage.from_html("demo", html).packages


def versions():
    return [package.version.partition("+")[0] for package in listed()]


def contents():
    files = (path for path in Path("site").rglob("*") if path.is_file())
    return {str(path): path.read_bytes() for path in files if path.suffix != ".lock"}


def test_a_link_has_all_that_an_installer_can_use(index):
    path = wheel(name="My_Ops", headers={"Requires-Python": ">=3.10,<4"})
    index()

    (package,) = listed("cpu/my-ops")
    published = Path("site/cpu/my-ops", path.name)
    metadata = Path(f"{published}.metadata").read_bytes()
    assert package.url == path.name.replace("+", "%2B")
    assert package.digests == {"sha256": storage.sha256_of(path)}
    assert package.requires_python == ">=3.10,<4"
    assert package.metadata_digests == {"sha256": hashlib.sha256(metadata).hexdigest()}
    assert b"Name: My_Ops\n" in metadata
    assert published.read_bytes() == path.read_bytes()


def test_it_prints_the_commands_that_install_this_runs_wheels(index, capsys):
    wheel("1.9", target="cu130")
    index()
    shutil.rmtree("dist")
    wheel("1.10")

    (printed,) = (line.strip() for line in index().splitlines() if "pip install" in line)

    assert printed.startswith("pip install demo==1.10+cpu")
    assert "--find-links INDEX_URL/cpu/demo/" in printed
    assert cli.run(["index", "site", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["install"] == [printed]


def test_earlier_releases_stay_when_dist_has_lost_them(index):
    wheel("1.9")
    wheel("1.9", target="cu130")
    index()
    shutil.rmtree("dist")
    shutil.rmtree(".torchwheel")
    wheel("1.10")
    index()

    assert versions() == ["1.9", "1.10"]
    assert len(listed("cu130/demo")) == 1


def test_a_second_run_touches_nothing(index):
    wheel(dirty=True)
    assert "uncommitted changes" in index()
    before = {name: Path(name).stat().st_ino for name in contents()}
    assert index().startswith("unchanged cpu/demo/demo-1.0")
    assert {name: Path(name).stat().st_ino for name in contents()} == before


@pytest.mark.parametrize("lost", [None, "site/torchwheel-index.json", "site/cpu/demo/*.whl"])
def test_a_name_is_never_given_to_other_bytes(index, lost):
    wheel()
    index()
    if lost:
        next(Path().glob(lost)).unlink()
    before = contents()
    wheel(files={"demo.py": "other"})
    wheel("0.9")

    assert "published with other bytes" in index(status=1)
    assert contents() == before


def test_a_published_file_that_changed_is_reported_and_can_be_mended(index):
    path = wheel()
    index()
    published = Path("site/cpu/demo", path.name)
    published.write_bytes(published.read_bytes()[::-1])
    assert "changed since they were published" in index(status=1)

    published.unlink()
    index()
    assert published.read_bytes() == path.read_bytes()


def test_a_file_that_was_deleted_leaves_the_pages(index):
    path = wheel()
    index()
    path.unlink()
    Path("site/cpu/demo", path.name).unlink()

    assert index().startswith("withdrawn")
    assert listed() == []
    assert offers_in(Path("site/index.html").read_text()) == []


def test_only_what_a_record_vouches_for_goes_in(index):
    wheel("1.0")
    with wheel("2.0").open("ab") as altered:
        altered.write(b"!")
    make_wheel(Path("dist"), "demo", "3.0")
    write_files(Path("dist"), {"demo-1.0.tar.gz": ""})

    said = index(status=1)

    assert versions() == ["1.0"]
    assert "x86_64.whl: its bytes are not those that were checked" in said
    assert "demo-3.0-py3-none-any.whl: it has no readable record" in said
    assert "skipped   dist/demo-1.0.tar.gz (not a wheel)" in said


def test_without_wheels_no_index_is_begun(index):
    assert "holds no wheel" in index(status=2)
    make_wheel(Path("dist"), "demo", "3.0")
    assert "no readable record" in index(status=1)
    assert not Path("site").exists()


@pytest.mark.parametrize("folder", ["dist", "dist/site", "a-file"])
def test_a_folder_that_cannot_be_an_index_is_refused(index, folder):
    path = wheel()
    Path("a-file").touch()
    assert "for the index alone" in index(status=2, folder=folder)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("index.html", "<h1>My site</h1>", "did not write"),
        ("cpu/demo/index.html", "<a href='/elsewhere/demo-0.1.whl'>", "did not write"),
        ("cpu/demo/demo-0.1-py3-none-any.whl", "half", "cannot be read as a wheel"),
        (CATALOG.name, '{"format": 1, "fi', "is damaged"),
        (CATALOG.name, '{"format": 1, "files": [{}]}', "is damaged"),
        (CATALOG.name, '{"format": 2}', "upgrade torchwheel"),
    ],
)
def test_what_is_not_understood_is_left_alone(index, name, text, message):
    wheel()
    write_files(Path("site"), {name: text})
    assert message in index(status=2)
    assert contents() == {f"site/{name}": text.encode()}


def test_a_lost_catalog_is_made_again_and_a_strangers_wheel_is_listed(index):
    path = wheel()
    index()
    path.unlink()
    before = contents()
    CATALOG.unlink()
    wheel(target="cu130")
    make_wheel(Path("site/cpu/demo"), "demo", "0.1")

    assert index().count("it was in the folder already") == 2
    assert versions() == ["0.1", "1.0"]
    (entry,) = json.loads(before[str(CATALOG)])["files"]
    assert entry in json.loads(CATALOG.read_text())["files"]


def test_an_interruption_at_any_write_breaks_no_link(index, monkeypatch):
    wheel("1.0")
    index(folder="before")
    wheel("2.0")
    wheel("2.0", target="cu130")
    index()
    finished, replace = contents(), Path.replace

    for allowed in itertools.count():
        shutil.rmtree("site")
        shutil.copytree("before", "site")
        left = [None] * allowed

        def replace_until_interrupted(path, target, left=left):
            if not left:
                raise KeyboardInterrupt
            left.pop()
            return replace(path, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", replace_until_interrupted)
            if cli.run(["index", "site"]) == 0:
                break
        assert "1.0" in versions()
        for page in Path("site").rglob("index.html"):
            for link in BeautifulSoup(page.read_text(), "html.parser").select("a"):
                file = page.parent / unquote(link["href"].partition("#")[0])
                assert (file / "index.html" if file.is_dir() else Path(f"{file}.metadata")).exists()
                assert file.exists()
        index()
        assert contents() == finished
    assert allowed > 5


def test_format_1_opens_for_ever(index):
    """Add a test for a later format. Never edit this one."""
    name = "demo-0.1+cu128.torch2.9.1-cp311-cp311-manylinux_2_28_x86_64.whl"
    catalog = f"""{{"format": 1, "files": [{{"target": "cu128", "file": "{name}",
        "sha256": "{"a" * 64}", "size": 5, "metadata_sha256": "{"b" * 64}", "summary": "Old",
        "requires_python": ">=3.9", "requires": ["torch==2.9.1"], "torch": "2.9.1",
        "gpus": {{"8.0": "native", "9.0": "partial", "12.0": "ptx"}}}}]}}"""
    files = {f"cu128/demo/{name}": "bytes", f"cu128/demo/{name}.metadata": ""}
    files |= {"index.html": '<meta name="generator" content="torchwheel">', CATALOG.name: catalog}
    write_files(Path("site"), files)

    index()

    assert listed("cu128/demo")[0].digests == {"sha256": "a" * 64}
    (row,) = offers_in(Path("site/index.html").read_text())
    gpus = "Ampere 8.0 Hopper 9.0 (some kernels) Blackwell 12.0 (from PTX)"
    assert row[:4] == ["demo 0.1 Old", "2.9.1", "3.11", gpus]
