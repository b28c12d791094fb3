"""What each released main stored still opens, and nothing that it offered has gone."""

import json
import re
import sys
import zipfile

import pytest

from compatibility.scenario import HERE, ONLY_CPU, interface, json_outputs, restore, sample_project
from support.delivered import deliver
from support.documents import assert_described
from support.projects import REPOSITORY
from support.releases import LOGIN, pypiserver
from support.stubs import make_wheel
from torchwheel.build.records import Record
from torchwheel.indexes.settings import DEFAULT_TORCH_INDEX

TAG = f"cp3{sys.version_info.minor}"
# Measurements, hashes, prose and this machine's own: only their types are promised.
FREE = {
    *("seconds", "size", "sha256", "inputs", "revision", "log", "install", "source"),
    *("problem", "evidence", "cause", "fix", "message"),
}


@pytest.fixture(params=sorted((HERE / "releases").iterdir()), ids=lambda folder: folder.name)
def kept(request):
    return request.param


@pytest.fixture
def project(kept, index, stub_env, tmp_path):
    for wheel in index.default.glob("*.whl"):
        wheel.unlink()
    restore(kept / "served", index.folder)
    return sample_project(tmp_path / "project", stub_env)


@pytest.fixture
def released(kept, project):
    """A checkout that has been given the files and records of a release that passed."""
    restore(kept / "delivered", project.root / "dist")
    restore(kept / "records", project.root / ".torchwheel/records")
    return project


def stored(kept, name):
    text = (kept / f"json/{name}.json").read_text()
    return json.loads(text.replace("2.13.0-cp311", f"2.13.0-{TAG}"))


def losses(old, new, where):
    """How `new` differs from `old`, other than by further fields and items."""
    if type(old) is not type(new):
        yield f"{where}: {old!r} became {new!r}"
    elif isinstance(old, dict):
        for key, value in old.items():
            if key not in new:
                yield f"{where}.{key} has gone"
            elif key not in FREE or type(value) is not type(new[key]):
                yield from losses(value, new[key], f"{where}.{key}")
    elif isinstance(old, list) and old and new:
        for number, item in enumerate(old):
            yield from min((list(losses(item, it, f"{where}[{number}]")) for it in new), key=len)
    elif old != new:
        yield f"{where}: {old!r} became {new!r}"


def test_a_loss_is_noticed_and_an_addition_is_none():
    old = {"a": [{"b": 1, "size": 2}]}

    assert not list(losses(old, {"a": [{"b": 1, "size": 3, "new": 4}]}, ""))
    for new in ([{"size": 2}], [{"b": 2, "size": 2}], [{"b": 1, "size": "2"}], []):
        assert list(losses(old, {"a": new}, ""))


def test_the_configuration_gives_the_same_json_and_exit_statuses(kept, project, index):
    outputs = json_outputs(project, index)

    assert [it for name in outputs for it in losses(stored(kept, name), outputs[name], name)] == []
    for name, document in outputs.items():
        assert_described(document, name.partition("-")[0])


def test_no_flag_or_helper_function_has_gone(kept, project):
    now = interface(project, REPOSITORY / "python")

    for kind, names in stored(kept, "interface").items():
        assert names
        assert set(names) - set(now[kind]) == set(), kind


def test_every_audit_rule_can_still_be_waived(kept, project, index):
    waivers = [f"--waive={rule}" for rule in stored(kept, "audit-rules")]

    result = project.run("audit", *waivers, *index.folder.glob("audited/*"))

    assert "waived torch-symbol" in result.stdout


def test_the_nox_sessions_keep_their_names(project):
    noxfile = "from torchwheel.nox import register_sessions\nregister_sessions()\n"

    listing = project.write({"noxfile.py": noxfile}).run("-l", module="nox").stdout

    assert {"build-cpu", "build-cu130", "release"} <= set(re.findall(r"(?m)^[*-] (\S+)", listing))


def test_the_lock_is_obeyed(kept, project, index):
    lock = (kept / "lock.txt").read_text().replace("@INDEX@", index.url)
    lock = lock.replace("==3.11.*", f"==3.{sys.version_info.minor}.*")
    project.write({f"locks/pylock.cpu-torch2130-{TAG}.toml": lock})
    make_wheel(index.default, "numbers", "2.0")

    (build,) = project.run("build", "cpu", "--locked", "--json").json["builds"]

    assert build["locked"]
    assert "numbers==1.0" in project.logs()
    assert "numbers==2.0" not in project.logs()


def test_the_records_open_whole(kept):
    paths = sorted(kept.glob("records/*-*.json"))
    assert paths
    for path in paths:
        fields = json.loads(path.read_text())
        del fields["format"]
        opened = {name: getattr(Record.load(path), name) for name in fields}
        assert json.loads(json.dumps(opened)) == fields


def test_the_records_vouch_for_their_wheels(released, tmp_path):
    assert "The index has 2 wheels" in released.run("index", tmp_path / "site").stdout


def test_the_verdict_lets_the_release_be_published(released, tmp_path):
    with pypiserver(tmp_path / "server") as server:
        released.run("publish", "--publish-url", server.url, **LOGIN)

        assert server.holds() == released.dist()


def test_a_new_release_takes_the_place_of_the_stored_one(released, index):
    config = (released.root / "torchwheel.toml").read_text()
    released.write({"torchwheel.toml": ONLY_CPU.sub("", config)})

    result = released.run("release", "--json", "--check-url", f"{index.url}/simple").json

    assert sorted(file["file"] for file in result["files"]) == released.dist()
    # While a release is at hand: what it has stored is as the reference says.
    for path in released.root.glob(".torchwheel/records/*.json"):
        kind = "passed-release" if path.stem == "release" else "record"
        assert_described(json.loads(path.read_text()), kind)
    for path in released.root.glob("dist/*.whl"):
        (info,) = (it for it in zipfile.Path(path).iterdir() if it.name.endswith(".dist-info"))
        assert_described(json.loads((info / "torchwheel.json").read_text()), "inside-a-wheel")
    assert_described(released.run("list", "--times").json, "times")


def test_the_index_keeps_its_wheels_when_another_is_added(kept, project, tmp_path):
    torch_index = DEFAULT_TORCH_INDEX.removesuffix("/{variant}")
    site = restore(kept / "site", tmp_path / "site", {"@TORCH_INDEX@": torch_index})
    before = json.loads((site / "torchwheel-index.json").read_text())["files"]
    deliver(project.root, "2.0")

    output = project.run("index", site).stdout

    assert [line.split()[0] for line in output.partition("\n\n")[0].splitlines()] == ["added"]
    after = json.loads((site / "torchwheel-index.json").read_text())["files"]
    for entry in before:
        assert any(entry.items() <= new.items() for new in after)
        page = site / "cpu" / entry["file"].partition("-")[0] / "index.html"
        assert entry["sha256"] in page.read_text()
