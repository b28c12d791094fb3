"""The one client of indexes, against a loopback server."""

import pytest

from support.index import Index
from support.stubs import make_wheel
from torchwheel.errors import BuildError
from torchwheel.indexes.client import IndexClient
from torchwheel.indexes.files import downloaded
from torchwheel.indexes.settings import IndexSettings, UnreachableError


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with Index(tmp_path / "index") as index:
        index.wheel = make_wheel(index.variant("cpu"), "demo", "1.0")
        index.page = f"{index.url}/whl/cpu/demo/"
        yield index


def client(recall="never", **settings):
    return IndexClient(IndexSettings(None, **settings), recall)


@pytest.mark.parametrize("status", [429, 503])
def test_a_passing_failure_is_tried_again(server, status):
    answer, failures = server.answer, [(status, b"")]
    server.answer = lambda *request: failures.pop() if failures else answer(*request)

    assert [wheel.file for wheel in client().wheels(server.page, "demo")] == [server.wheel.name]


@pytest.mark.parametrize(("status", "requests"), [(503, 3), (403, 1)])
def test_a_lasting_failure_is_reported_and_not_asked_about_twice(server, status, requests):
    server.broken["/"], asking = status, client(retries=2)

    for _ in range(2):
        with pytest.raises(UnreachableError, match=f"HTTP {status}"):
            asking.wheels(server.page, "demo")

    assert len(server.requests) == requests


@pytest.mark.parametrize(("value", "retries"), [("0", 0), ("7", 7), ("many", 3)])
def test_uvs_variable_sets_the_retries(monkeypatch, value, retries):
    monkeypatch.setenv("UV_HTTP_RETRIES", value)

    assert IndexSettings.from_environment().retries == retries


def test_the_last_copy_of_a_page_stands_in_only_when_that_is_asked_for(server):
    client("offline").wheels(server.page, "demo")
    server.broken["/"] = 403

    assert client("offline", offline=True).reachable(server.page, "demo")
    assert client("unreachable").reachable(server.page, "demo")
    assert not client("offline").reachable(server.page, "demo")
    assert not client("never", offline=True).reachable(server.page, "demo")


def test_a_wrong_password_is_never_hidden_by_the_last_copy(server):
    client("unreachable").wheels(server.page, "demo")
    server.login = "me:secret"

    with pytest.raises(BuildError, match="refused the credentials"):
        client("unreachable").reachable(server.page, "demo")


def test_a_download_has_the_pages_password_and_is_held_to_its_hash(server):
    server.login, asking = "me:secret", client()
    (listed,) = asking.wheels(server.page.replace("//", "//me:secret@"), "demo")
    with downloaded(listed, asking.settings) as path:
        assert path.read_bytes() == server.wheel.read_bytes()
    assert not path.exists()

    server.wheel.write_bytes(b"something else")

    with (
        pytest.raises(UnreachableError, match="DigestMismatch"),
        downloaded(listed, asking.settings),
    ):
        pass
