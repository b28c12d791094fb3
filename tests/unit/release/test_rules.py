"""Each rule of a release, on made-up files: one with the defect, and its twin without."""

import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from pypi_simple import DistributionPackage

from support.releases import DESCRIBED, made_up
from torchwheel.build.records import Record
from torchwheel.errors import ExitStatus
from torchwheel.findings import Severity, status_of
from torchwheel.release import pypi, rules
from torchwheel.release.files import Member, strays
from torchwheel.release.published import Published, parent_pins
from torchwheel.system import storage

RST = "Description-Content-Type: text/x-rst\n\n"
LICENSED = "License-File: LICENSE\n" + DESCRIBED
RECORD = Record("a.whl", "", 1, "extension", "a", "1", "cpu", "2.13.0", "c0ffee", False, False, "x")


def field(line):
    return {"fields": f"{line}\n{DESCRIBED}"}


def listed(name, *, days=None, project="demo", **traits):
    link = {"filename": name, "url": name, "hashes": traits.pop("hashes", {}), **traits}
    if days is not None:
        link["upload-time"] = (datetime.now(UTC) - timedelta(days=days)).isoformat()
    return DistributionPackage.from_json_data(link, project)


@pytest.mark.parametrize(
    ("rule", "severity", "defect", "twin"),
    [
        ("local-version", "error", {"version": "1.0+g12ab"}, {"version": "1.0.post1"}),
        ("platform-tag", "error", {"tag": "py3-none-linux_x86_64"}, {"tag": "py3-none-any"}),
        (
            "url-dependency",
            "error",
            field("Requires-Dist: x @ https://example.invalid/x.whl ; extra == 'a'"),
            field("Requires-Dist: x>=1 ; extra == 'a'"),
        ),
        (
            "local-dependency",
            "warning",
            field("Requires-Dist: torchvision==0.28.0+cu130"),
            field("Requires-Dist: torchvision!=0.28.0+cu130"),
        ),
        (
            "classifier",
            "error",
            field("Classifier: Private :: Do Not Upload"),
            field("Classifier: Typing :: Typed"),
        ),
        (
            "license-file",
            "error",
            {"fields": LICENSED},
            {"fields": LICENSED, "members": {"demo-1.0.dist-info/licenses/LICENSE": b""}},
        ),
        (
            "license-file",
            "error",
            {"fields": LICENSED, "tag": None},
            {"fields": LICENSED, "tag": None, "members": {"LICENSE": b""}},
        ),
        ("description", "error", {"fields": RST + "`open"}, {"fields": RST + "`shut`"}),
        ("description", "warning", {"fields": ""}, {}),
        ("description", "warning", {"fields": "\nNo type.\n"}, {}),
    ],
)
def test_what_pypi_refuses(tmp_path, rule, severity, defect, twin):
    file = made_up(tmp_path, **defect)

    assert [(f.rule, f.severity) for f in pypi.acceptable(file)] == [(rule, severity)]
    assert not list(pypi.acceptable(replace(file, destination="index")))
    assert not list(pypi.acceptable(made_up(tmp_path, **twin)))


def test_pypi_refuses_what_compresses_too_well(tmp_path):
    file = replace(made_up(tmp_path), members=(Member("zeros.bin", 101 * rules.MIB, 0),))

    (finding,) = pypi.acceptable(replace(file, size=2 * rules.MIB))

    assert "zeros.bin" in finding.fix
    assert not list(pypi.acceptable(replace(file, size=3 * rules.MIB)))


@pytest.mark.parametrize("line", ["Requires-Python: three", "Requires-Dist: a b", "Colour: red"])
def test_metadata_must_be_valid(tmp_path, line):
    (finding,) = rules.valid_metadata(made_up(tmp_path, **field(line)))

    assert line.partition(":")[0].lower() in finding.text
    assert not list(rules.valid_metadata(made_up(tmp_path, **field("Requires-Python: >=3"))))


def test_a_file_over_the_limit_names_what_takes_the_room(tmp_path, plan_of):
    members = {"demo/_C.so": random.randbytes(9000), "demo/zeros": bytes(50000)}
    file = made_up(tmp_path, members=members)

    def findings(limit):
        config = (
            f'torch = "2.13.0"\nsize-limit = "{limit}"\n[targets.cu130]\narchs = ["8.0", "9.0"]'
        )
        return list(rules.small_enough(file, plan_of(config).cells[0]))

    (finding,) = findings("8 KiB")
    assert finding.details[0] == " 98%  demo/_C.so"
    assert "8.0, 9.0" in finding.fix
    assert not findings("10 KiB")


def test_only_pypi_has_a_limit_of_its_own(tmp_path, plan_of):
    (cell,) = plan_of('torch = "2.13.0"\n[targets.cpu]').cells
    fits = replace(made_up(tmp_path), size=100 * rules.MIB)
    large = replace(fits, size=fits.size + 1)

    assert "PyPI's limit is 100.0 MiB" in next(rules.small_enough(large, cell)).message
    assert not list(rules.small_enough(fits, cell))
    assert not list(rules.small_enough(replace(large, destination="index"), cell))


@pytest.mark.parametrize("value", ["100", '"100 MB"', '"0 MiB"'])
def test_a_limit_needs_its_unit(problems_of, value):
    (problem,) = problems_of(f'torch = "2.13.0"\nsize-limit = {value}\n[targets.cpu]')

    assert "in KiB, MiB or GiB" in problem


def test_the_extension_has_one_version_and_the_parent_its_own(tmp_path):
    files = [
        made_up(tmp_path, version="1.0+cpu.torch2.13.0"),
        made_up(tmp_path, tag=None),
        made_up(tmp_path, "server", "7.0", part="parent"),
    ]
    assert not list(rules.one_version(files))

    for part in ("extension", "parent"):
        (finding,) = rules.one_version([*files, made_up(tmp_path, "x-cpu", "1.1", part=part)])
        assert f"the {part} has 2 versions" in finding.text
        assert "1.1: x_cpu-1.1-" in finding.text


@pytest.mark.parametrize(
    ("change", "words", "status"),
    [
        ({"revision": "decade"}, "decade: b.whl", ExitStatus.FAILED),
        ({"inputs": None}, "changed while it was built", ExitStatus.FAILED),
        ({"dirty": True}, "not committed", ExitStatus.OK),
    ],
)
def test_the_files_have_one_revision(change, words, status):
    other = replace(RECORD, file="b.whl")

    (finding,) = rules.one_revision([RECORD, replace(other, **change)])

    assert words in finding.text
    assert status_of([finding]) is status
    assert not list(rules.one_revision([RECORD, other]))


def test_a_stray_is_anything_else_that_is_not_hidden(tmp_path):
    for name in ("new.whl", "old one.whl", ".gitignore"):
        (tmp_path / name).touch()

    (finding,) = rules.no_strays(strays(tmp_path, {"new.whl"}))

    assert finding.fix.endswith("rm -r 'dist/old one.whl'")
    assert not list(rules.no_strays(strays(tmp_path, {"new.whl", "old one.whl"})))


def test_a_name_on_the_index_must_have_the_same_bytes(tmp_path):
    file = made_up(tmp_path)

    def status(**hashes):
        published = Published({"demo": [listed(file.name, days=90, hashes=hashes)]}, is_pypi=True)
        return status_of(published.judge([file]))

    assert status(sha256=storage.sha256_of(file.path)) is ExitStatus.OK
    assert status(sha256="0" * 64) is ExitStatus.FAILED
    assert status(md5="0" * 32) is ExitStatus.FAILED
    assert status() is ExitStatus.UNCHECKED


@pytest.mark.parametrize(
    ("earlier", "days", "destination", "is_pypi", "status"),
    [
        ("demo-1.0.tar.gz", 15, "pypi", True, ExitStatus.FAILED),
        ("demo-1.0.tar.gz", 13, "pypi", True, ExitStatus.OK),
        ("demo-0.9.tar.gz", 15, "pypi", True, ExitStatus.OK),
        ("demo-1.0.tar.gz", 15, "index", False, ExitStatus.OK),
        ("demo-1.0.tar.gz", None, "pypi", True, ExitStatus.UNCHECKED),
        ("demo-1.0.tar.gz", None, "pypi", False, ExitStatus.OK),
    ],
)
def test_an_old_release_takes_no_file(tmp_path, earlier, days, destination, is_pypi, status):
    published = Published({"demo": [listed(earlier, days=days)]}, is_pypi)

    assert status_of(published.judge([made_up(tmp_path, destination=destination)])) is status


def test_the_parent_pins_an_extension_that_exists(tmp_path):
    def severities(pin, *on_index):
        parent = made_up(tmp_path, "server", part="parent", **field(f"Requires-Dist: {pin}"))
        published = Published({"demo": on_index}, is_pypi=True) if on_index else None
        return [finding.severity for finding in parent_pins([made_up(tmp_path), parent], published)]

    assert severities("Demo==1.0") == severities("numpy==1.1") == []
    assert severities("Demo==1.1", listed("demo-1.1.tar.gz")) == []
    assert severities("Demo==1.1", listed("demo-0.9.tar.gz")) == [Severity.ERROR]
    assert severities("Demo==1.1", listed("demo-1.1.tar.gz", yanked=True)) == [Severity.ERROR]
    assert severities("Demo==1.1") == [Severity.UNCHECKED]
