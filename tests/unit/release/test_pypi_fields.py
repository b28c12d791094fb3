"""Metadata that is valid, and that PyPI refuses all the same."""

from dataclasses import replace

import pytest

from support.releases import DESCRIBED, made_up
from torchwheel.release import pypi, rules
from torchwheel.wheel.built import with_identity

SCRIPTS = "demo-1.0.dist-info/entry_points.txt"


def refusals(file):
    return [detail for finding in pypi.acceptable(file) for detail in finding.details]


@pytest.mark.parametrize(
    ("refused", "taken"),
    [
        (f"Project-URL: {'a' * 33}, https://a.org", f"Project-URL: {'a' * 32}, https://a.org"),
        ("Project-URL: Code, git@a.org:b.git", "Project-URL: Code, http://a.org/b.git"),
        ("Home-page: a.org", "Home-page: https://a.org"),
        ("Download-URL: https://a.org:b", "Download-URL: https://a.org:1"),
        ("Author-email: A <a@b.org>, B <b@localhost>", "Author-email: A <a@b.org>, b@b.org"),
        ("Maintainer-email: nobody", "Maintainer: nobody"),
        (f"Summary: {'a' * 513}", f"Summary: {'a' * 512}"),
        ("License: MIT\nLicense-Expression: MIT", "License-Expression: MIT"),
        ("Provides-Dist: a @ https://a.org/a.whl", "Provides-Dist: a"),
    ],
)
def test_each_field(tmp_path, refused, taken):
    file = made_up(tmp_path, fields=f"{refused}\n{DESCRIBED}")

    assert len(refusals(file)) == 1
    assert not refusals(replace(file, destination="index"))
    assert not refusals(made_up(tmp_path, fields=f"{taken}\n{DESCRIBED}"))


def test_the_version_of_the_metadata(tmp_path):
    file = made_up(tmp_path)

    for version, count in {"2.5": 0, "2.6": 1}.items():
        newer = replace(file, metadata=file.metadata | {"metadata_version": version})
        assert len(refusals(newer)) == count


@pytest.mark.parametrize(("name", "count"), [("my-tool_2.0", 0), ("my tool", 1), ("a:b", 1)])
def test_the_name_of_a_script(tmp_path, name, count):
    file = made_up(tmp_path, members={SCRIPTS: f"[console_scripts]\n{name} = demo:main\n"})

    assert len(refusals(file)) == count


@pytest.mark.parametrize(("version", "is_kept"), [("2.1", False), ("2.3", False), ("2.4", True)])
def test_a_licence_file_is_named_only_where_the_standard_has_the_field(tmp_path, version, is_kept):
    original = f"Metadata-Version: {version}\nName: a\nVersion: 1\nLicense-File: LICENSE\n\n"
    file = made_up(tmp_path, fields=f"License-File: LICENSE\n{DESCRIBED}")
    file = replace(file, metadata=file.metadata | {"metadata_version": version})

    assert ("License-File" in with_identity(original, "a", "1", [])) == is_kept
    assert bool(list(rules.valid_metadata(file))) != is_kept
