"""The tables of diagnoses and phrases, and the tests that stand behind them."""

import re
import tomllib

import pytest

from support.projects import REPOSITORY
from torchwheel.findings.diagnosis import diagnoses, explain, read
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


@pytest.mark.parametrize(
    ("line", "needs_cuda"),
    [
        ("OSError: CUDA_HOME environment variable is not set. Please set it", True),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'nvcc'", True),
        ("KeyError: 'CUDA_HOME'", True),
        ('    out = check_output([CUDA_HOME + "/bin/nvcc", "-V"])', True),
        ("error: unknown file type '.cu' (from 'k.cu')", True),
        ("a.cpp:1:10: fatal error: cuda_runtime.h: No such file or directory", True),
        ("ld: cannot find -lcudart: No such file or directory", True),
        ("meson.build:1:0: ERROR: Unknown compiler(s): [['nvcc']]", True),
        ("make: nvcc: No such file or directory", True),
        ("-- Could NOT find CUDA (missing: CUDA_TOOLKIT_ROOT_DIR)", False),
        ("/src/CUDA/a.cpp:1:10: fatal error: zlib.h: No such file or directory", False),
        ("ModuleNotFoundError: No module named 'cuda_helpers'", False),
    ],
)
def test_what_shows_that_a_cpu_build_asks_for_cuda(line, needs_cuda):
    reading = read(line, diagnoses().values(), {"build"}, {"cpu-target": lambda _: {}})

    assert bool(reading and reading.diagnosis.id == "cpu-build-needs-cuda") == needs_cuda
