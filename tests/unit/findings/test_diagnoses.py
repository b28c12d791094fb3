"""The tables of diagnoses and phrases, and the tests that stand behind them."""

import re
import tomllib

import pytest

from support.projects import REPOSITORY
from torchwheel.findings.diagnosis import diagnoses, explain
from torchwheel.toolchain.lookups import Lookups

PHRASES = tomllib.loads((REPOSITORY / "python/torchwheel/findings/phrases.toml").read_text())


def test_every_diagnosis_has_a_test_that_applies_its_fix():
    tests = (path.read_text() for path in REPOSITORY.glob("tests/integration/findings/test_*.py"))

    proved = {name for text in tests for name in re.findall(r'(?m)^@proves\("([\w-]+)"', text)}

    assert proved == diagnoses().keys()


def test_every_lookup_is_there_and_is_used():
    assert {it.lookup for it in diagnoses().values()} - {""} == Lookups(None, None).by_name().keys()


def test_every_phrase_is_used_and_ends_with_one_for_any_project():
    fixes = " ".join(it.fix for it in diagnoses().values())

    assert {
        name for name, ways in PHRASES.items() if f"{{{name}}}" in fixes and [*ways][-1] == "any"
    } == PHRASES.keys()


def test_no_fix_names_a_backends_file_whatever_the_backend():
    of_setuptools_alone = {"arch-suffix-unknown-to-torch", "arch-unknown-to-torch"}
    names = re.compile(r"setup\.py|CMakeLists|scikit-build|meson\.build")

    assert {name for name, it in diagnoses().items() if names.search(it.fix)} == of_setuptools_alone


@pytest.mark.parametrize(
    "line",
    [
        "    except ModuleNotFoundError:",
        "    except importlib.metadata.PackageNotFoundError:",
        "UserWarning: Failed to initialize NumPy: No module named 'numpy'",
    ],
)
def test_quoted_source_and_warnings_are_no_cause(line):
    error = explain("", f"{line}\nE   assert 1 == 2", cause="unknown", fix="")

    assert (error.cause, error.evidence) == ("unknown", "E   assert 1 == 2")
