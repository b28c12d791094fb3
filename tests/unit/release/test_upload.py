"""What `publish` would ask and run. Nothing here opens a connection or starts a process."""

import json
import os
import socket
import subprocess
from types import SimpleNamespace

import pytest
from pypi_simple import PYPI_SIMPLE_ENDPOINT, DistributionPackage

from support.releases import made_up, pass_release
from torchwheel import cli
from torchwheel.errors import UsageError
from torchwheel.indexes.settings import IndexSettings
from torchwheel.release import verdict
from torchwheel.release.remote import Endpoint, Index
from torchwheel.system import Completed, Runner
from torchwheel.system.storage import Workspace

OWN = "https://packages.invalid/"


@pytest.fixture(autouse=True)
def seen(monkeypatch, tmp_path):
    """Records the look-ups and commands in place of making them."""
    seen = SimpleNamespace(asked=[], commands=[], envs=[], listed={}, answer=Completed(0, ""))

    def run(_, command, *, env, cwd=None):
        seen.commands.append([str(word) for word in command[1:]])
        seen.envs.append(env)
        return seen.answer

    def files_of(index, project):
        seen.asked.append(index.url)
        return seen.listed.get(project, [])

    monkeypatch.setattr(Runner, "run", run)
    monkeypatch.setattr(Index, "files_of", files_of)
    monkeypatch.delattr(subprocess, "Popen")
    monkeypatch.delattr(socket, "getaddrinfo")
    for name in [name for name in os.environ if name.startswith("UV_")]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    return seen


@pytest.fixture
def wheel(tmp_path):
    file = made_up(tmp_path / "dist")
    pass_release(tmp_path, [file])
    return file


def sent(seen):
    return [command[-1].removeprefix("./") for command in seen.commands]


def test_the_default_addresses_are_the_libraries(wheel, seen, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", OWN)  # a mirror may lag, so it is not the one to ask
    monkeypatch.setenv("UV_PUBLISH_TOKEN", "pypi-secret")

    assert cli.run(["publish"]) == 0

    assert seen.asked == [PYPI_SIMPLE_ENDPOINT]
    assert seen.commands == [["publish", "--directory", str(wheel.path.parent), f"./{wheel.name}"]]
    (env,) = seen.envs
    assert {name: value for name, value in env.items() if name.startswith("UV_PUBLISH")} == {
        "UV_PUBLISH_USERNAME": "__token__",
        "UV_PUBLISH_PASSWORD": "pypi-secret",
    }


def test_trusted_publishing_gets_its_token_and_no_password(wheel, seen, monkeypatch):
    monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "oidc")
    monkeypatch.setenv("UV_PUBLISH_TOKEN", "")  # how CI spells a secret that is not set

    assert cli.run(["publish"]) == 0

    assert seen.envs[0]["ACTIONS_ID_TOKEN_REQUEST_TOKEN"] == "oidc"
    assert not [name for name in seen.envs[0] if name.startswith("UV_PUBLISH")]


def test_a_password_in_the_url_is_neither_an_argument_nor_shown(wheel, seen, monkeypatch, capsys):
    monkeypatch.setenv("UV_PUBLISH_URL", OWN.replace("://", "://me:hunter%402@"))
    seen.answer = Completed(2, "403 Forbidden. Server says: hunter@2 is wrong")

    assert cli.run(["publish"]) == 1

    output = "".join(capsys.readouterr())
    assert "hunter" not in output + str(seen.commands) + str(seen.asked)
    assert "set UV_PUBLISH_TOKEN" in output
    assert seen.envs[0]["UV_PUBLISH_URL"] == OWN
    assert seen.envs[0]["UV_PUBLISH_PASSWORD"] == "hunter@2"


def test_a_server_that_hangs_up_may_have_refused_the_password(wheel, seen, capsys):
    seen.answer = Completed(2, "cause: Broken pipe (os error 32)")

    assert cli.run(["publish", "--publish-url", OWN]) == 1
    assert "wrong password" in capsys.readouterr().err


def test_the_order_leaves_users_nothing_that_cannot_be_installed(tmp_path, seen):
    dist = tmp_path / "dist"
    files = [
        made_up(dist, "zeta-new"),
        made_up(dist, "zeta"),
        made_up(dist, "zeta", tag=None),
        made_up(dist, "app", part="parent"),
        made_up(dist, "app", part="parent", tag=None),
    ]
    link = {"filename": "zeta-0.9.tar.gz", "url": "", "hashes": {}}
    seen.listed["zeta"] = [DistributionPackage.from_json_data(link, "zeta")]
    pass_release(tmp_path, reversed(files))

    assert cli.run(["publish", "--dry-run"]) == 0
    assert sent(seen) == []
    assert cli.run(["publish"]) == 0
    assert sent(seen) == [file.name for file in files]


def test_pypi_gets_only_what_is_meant_for_it(tmp_path, wheel, seen, capsys):
    own = made_up(tmp_path / "dist", version="1.0+cu130.torch2.13.0", destination="index")
    pass_release(tmp_path, [wheel, own])
    assert cli.run(["publish"]) == 0
    assert sent(seen) == [wheel.name]

    wheel.path.unlink()
    pass_release(tmp_path, [own])
    assert cli.run(["publish"]) == 2
    assert "--publish-url" in capsys.readouterr().err
    assert cli.run(["publish", "--publish-url", OWN]) == 0
    assert sent(seen) == [wheel.name, own.name]


@pytest.mark.parametrize(
    ("arguments", "env"),
    [
        (["--publish-url", ""], {}),
        (["--publish-url", "me:hunter2@packages.invalid"], {}),
        (["--check-url", "simple"], {}),
        ([], {"UV_PUBLISH_URL": ""}),
        ([], {"UV_PUBLISH_INDEX": "internal"}),
    ],
)
def test_a_slip_never_comes_to_mean_pypi(wheel, seen, monkeypatch, capsys, arguments, env):
    for name, value in env.items():
        monkeypatch.setenv(name, value)

    assert cli.run(["publish", *arguments]) == 2
    assert seen.commands == seen.asked == []
    assert "hunter2" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("upload", "index"),
    [
        (OWN, f"{OWN}simple/"),
        (f"{OWN}legacy/", f"{OWN}simple/"),
        (f"{OWN}api/pypi", f"{OWN}api/pypi/simple/"),
        (
            PYPI_SIMPLE_ENDPOINT.replace("://", "://upload.").replace("simple", "legacy"),
            PYPI_SIMPLE_ENDPOINT,
        ),
    ],
)
def test_the_index_is_looked_for_beside_the_upload_address(upload, index):
    assert Index.of(Endpoint(upload), None, IndexSettings()).url == index


def test_the_password_goes_to_no_other_server():
    endpoint = Endpoint(OWN, ("me", "hunter2"))

    assert Index.of(endpoint, f"{OWN}simple", IndexSettings()).login == endpoint.login
    for other in ("https://elsewhere.invalid/simple", OWN.replace("https", "http")):
        assert Index.of(endpoint, other, IndexSettings()).login is None


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda wheel, _: wheel.write_bytes(wheel.read_bytes() + b"\0"), "changed: demo-1.0"),
        (lambda wheel, _: wheel.unlink(), "gone: demo-1.0"),
        (lambda wheel, _: wheel.with_name("late.whl").touch(), "added: late.whl"),
        (lambda _, stored: stored.unlink(), "no release has passed"),
        (lambda _, stored: stored.write_text("[]"), "is damaged"),
        (lambda _, stored: stored.write_text(json.dumps({"format": 2})), "a newer torchwheel"),
    ],
)
def test_only_what_passed_is_uploaded(tmp_path, wheel, seen, capsys, change, words):
    assert cli.run(["publish", "--dry-run"]) == 0
    change(wheel.path, verdict.location(Workspace(tmp_path)))

    assert cli.run(["publish"]) == 1
    assert words in capsys.readouterr().err
    assert seen.commands == []


def test_a_password_with_a_bare_slash_is_not_taken_for_an_empty_one():
    with pytest.raises(UsageError, match="password in the URL cannot be read") as raised:
        Endpoint.choose("https://me:s3c/ret@packages.invalid/")
    assert "s3c" not in raised.value.problem
    assert Endpoint.choose("https://me:s3c%2Fret@packages.invalid/").login == ("me", "s3c/ret")


def test_trusted_publishing_stops_before_it_would_have_to_create_a_second_name(
    seen, tmp_path, monkeypatch, capsys
):
    pass_release(tmp_path, [made_up(tmp_path / "dist", name) for name in ("demo", "demo-cpu")])
    monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_URL", OWN)

    assert cli.run(["publish"]) == 1
    assert "UV_PUBLISH_TOKEN" in capsys.readouterr().err
    assert seen.commands == []

    monkeypatch.setenv("UV_PUBLISH_TOKEN", "an account's")
    assert cli.run(["publish"]) == 0


def test_a_file_that_is_refused_is_not_worth_sending_again(seen, wheel, capsys):
    seen.answer = Completed(2, "Server returned status code 400 Bad Request. Invalid summary")

    assert cli.run(["publish"]) == 1
    assert "sending it again will not help" in capsys.readouterr().err


def test_an_attestation_goes_with_its_file(seen, wheel, monkeypatch):
    (attestation := wheel.path.with_name(f"{wheel.name}.publish.attestation")).write_text("{}")
    monkeypatch.setenv("UV_PUBLISH_ATTESTATIONS", "1")

    assert cli.run(["publish"]) == 0
    assert seen.commands[0][-2:] == [f"./{wheel.name}", f"./{attestation.name}"]
    assert seen.envs[0]["UV_PUBLISH_ATTESTATIONS"] == "1"
