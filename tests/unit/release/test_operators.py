"""Operators that have gone since the last release."""

from dataclasses import replace

import pytest

from support.index import Index as Server
from support.releases import made_up
from torchwheel.build.records import Record
from torchwheel.cli.report.details import in_brief
from torchwheel.findings import Severity
from torchwheel.indexes.settings import IndexSettings
from torchwheel.release.operators import LastRelease
from torchwheel.release.published import Published
from torchwheel.release.remote import Index
from torchwheel.system.storage import Workspace

BOTH = {"demo::norm": ["cpu", "cuda"], "demo::route": ["cuda"]}
SCHEMAS = b"\0norm(Tensor x) -> Tensor\0route.out(Tensor x, int[2] k=(1)) -> (Tensor, Tensor)\0"


def record(version, operators, target="cpu", file=None):
    return Record(
        file=file or f"demo-{version}-py3-none-any.whl", sha256="", size=0, role="extension",
        distribution="demo", version=version, target=target, torch="2.13.0+cpu", revision=None,
        dirty=False, locked=False, inputs="", operators=operators,
    )  # fmt: skip


@pytest.fixture
def workspace(tmp_path):
    (workspace := Workspace(tmp_path / "project")).root.mkdir()
    workspace.create()
    return workspace


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with Server(tmp_path / "index") as server:
        yield server


def asking(workspace, server, library=b""):
    file = made_up(workspace.dist, version="2.0", members={"demo/_C.so": library})
    index = Index(f"{server.url}/simple", replace(IndexSettings.from_environment(), retries=0))
    return LastRelease(workspace, index, Published.fetch(index, [file])), file.name


def test_the_newest_earlier_release_of_the_same_target_is_compared(workspace):
    last = LastRelease(workspace, None, None)
    last.remember(
        [record("0.9", {"demo::old": []}), record("1.0", BOTH), record("3.0", {"a::b": []})]
    )
    last.remember([record("1.5", {"demo::gpu": []}, target="cu130")])

    shown, (finding,) = last.compare(record("2.0", {"demo::norm": ["cpu"]}))

    assert finding.message == "it lacks 2 operators of 1.0: demo::norm on cuda, demo::route"
    assert (finding.severity, shown.not_checked) == (Severity.WARNING, ())
    assert last.compare(record("2.0", BOTH | {"demo::norm": ["any"], "demo::new": []}))[1] == []


def test_only_an_index_can_tell_that_a_release_is_the_first(workspace, server):
    shown, _ = LastRelease(workspace, None, None).compare(record("2.0", BOTH))
    assert "no index is asked" in shown.not_checked[0]

    last, _ = asking(workspace, server)
    assert last.compare(record("2.0", BOTH)) == (record("2.0", BOTH), [])


def test_what_is_published_counts_before_what_only_passed(workspace, server):
    made_up(server.default, version="1.0")
    last, _ = asking(workspace, server)
    last.remember([record("1.0", BOTH), record("1.1", {})])

    (finding,) = last.compare(record("2.0", {}))[1]

    assert "2 operators of 1.0" in finding.message


def test_without_its_record_the_published_wheel_is_read(workspace, server):
    made_up(server.default, version="1.0", members={"demo/_C.so": SCHEMAS})
    last, name = asking(workspace, server)

    shown, (finding,) = last.compare(record("2.0", {"demo::norm": []}, file=name))

    assert finding.message == "it lacks 1 operator of 1.0: route.out"
    assert "only the schemas in its libraries" in shown.not_checked[0]
    last, name = asking(workspace, server, SCHEMAS)
    assert last.compare(record("2.0", {}, file=name))[1] == []


def test_a_published_wheel_that_cannot_be_had_is_not_checked(workspace, server):
    made_up(server.default, version="1.0", members={"demo/_C.so": SCHEMAS})
    last, name = asking(workspace, server)
    server.broken["/simple/demo-1.0"] = 403

    shown, findings = last.compare(record("2.0", {}, file=name))

    assert findings == []
    assert "could not be downloaded: HTTP 403" in shown.not_checked[0]


def test_the_summary_stays_brief():
    many = {f"demo::op{number:03}": ["cuda"] for number in range(300)} | {"demo::one": ["cpu"]}

    assert in_brief(many).startswith("301: demo::op000, ")
    assert in_brief(many).endswith(" and 296 more (cuda); demo::one (cpu)")
