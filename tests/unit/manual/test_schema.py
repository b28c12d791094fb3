"""The schema for editors agrees with the reader."""

import json
import re
import subprocess
import sysconfig
import tomllib
from pathlib import Path

import jsonschema
import pytest

from reference_pages.keys import declared_keys
from support.projects import REPOSITORY
from torchwheel.cli import run
from torchwheel.plan.config.reader import read_config
from torchwheel.plan.config.schema import HEADER, SCHEMA, provide_schema

VALIDATOR = jsonschema.Draft7Validator(json.loads(SCHEMA.read_text()))
KEYS = {key.name for key in declared_keys()} | {"targets"}
GOOD = [
    *(key.example for key in declared_keys()),
    "python = 3.10\nstable-abi = 2.10\narchs = [8.0, 9.0]\nmanylinux = 2_34",
    'test-command = ["sh", "-c", "a && b"]\nenv = { A = true, B = 1 }',
    'torch = "2.14.0.dev20260801"\ntorch-index = "pypi"\n[targets.cpu]\nstable-abi = false',
    '[targets.rocm7.1]\narchs = "gfx942"\n[targets."rocm7.2"]\n[targets.xpu]',
    '[targets.fast-1.2]\nvariant = "cpu"',
    '[targets.pypi]\nvariants = { 2.17.0 = "cu134" }',
]


def complaints(table):
    return [error.message for error in VALIDATOR.iter_errors(table)]


def completed(text):
    """A whole configuration, of some keys or tables."""
    torch = "" if re.search(r"(?m)\A[^\[]*^torch =", text) else 'torch = "2.13.0"\n'
    return torch + text + ("" if "targets" in text else "\n[targets.cu130]\n")


@pytest.fixture
def readers_complaints(tmp_path):
    for name in ("kernels/a", "server/a", "tests/smoke.py", "packaging/pyproject.toml"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()

    def read(text):
        (tmp_path / "torchwheel.toml").write_text(text)
        read_config(tmp_path, problems := [])
        return problems

    return read


def test_it_is_a_valid_schema():
    VALIDATOR.check_schema(VALIDATOR.schema)


@pytest.mark.parametrize("keys", GOOD)
def test_both_accept(keys, readers_complaints):
    text = completed(keys)

    assert readers_complaints(text) == []
    assert complaints(tomllib.loads(text)) == []


@pytest.mark.parametrize(
    "keys",
    [
        *(f"{name} = 1979-05-27" for name in sorted(KEYS)),
        'smok = "tests/smoke.py"',
        'suffix = "-cpu"',
        "format = 2",
        'torch = "2.13"',
        'torch = "2.13.0+cpu"',
        "torch = []",
        'python = ["3.8"]',
        'platforms = ["arm64"]',
        'bundle = "true"',
        'toolchain = "system"',
        'manylinux = "2_17"',
        "stable-abi = true",
        'timeout = "20 minutes"',
        'size-limit = "100 MB"',
        'waive = ["no-such-rule"]',
        'waive = ["record:"]',
        'require-checks = ["sdist"]',
        'extra-indexes = ["example.org/simple"]',
        'env = { TORCH_CUDA_ARCH_LIST = "9.0" }',
        'env = { "A B" = "1" }',
        'env = { A = ["1"] }',
        '[sources.a]\ngit = "https://example.org/a.git"',
        '[sources.a]\npath = "a"\nrev = "v1"',
        "[targets]",
        "[targets.cuda]",
        "[targets.cpu-amx]",
        '[targets.fast]\nvariant = "gpu"',
        '[targets.cpu]\nsuffix = "cpu"',
        '[targets.cpu]\nignore-pins = ["a"]',
        '[targets.rocm7.1]\narch = "gfx942"',
    ],
)
def test_both_refuse(keys, readers_complaints):
    text = completed(keys)

    assert readers_complaints(text)
    assert complaints(tomllib.loads(text))


def configurations():
    """The repository's own, and each block of the manual that is one, or a piece of one."""
    files = ["torchwheel.toml", "python/**/torchwheel.toml", "tests/**/torchwheel.toml"]
    for path in (path for pattern in files for path in REPOSITORY.glob(pattern)):
        yield path, tomllib.loads(path.read_text())
    for page in [REPOSITORY / "README.md", *REPOSITORY.glob("docs/**/*.md")]:
        for block in re.findall(r"(?s)```toml\n(.*?)```", page.read_text()):
            table = tomllib.loads(block)
            table = table.get("tool", {}).get("torchwheel", table)
            if table.keys() & KEYS:
                yield page, {"targets": {"cpu": {}}} | table


def test_it_accepts_every_configuration_in_the_repository():
    found = list(configurations())

    assert len(found) > len(KEYS)
    assert [(path.name, it) for path, table in found for it in complaints(table)] == []


@pytest.mark.parametrize("files", [{}, {"setup.py": "import setuptools\nsetuptools.setup()\n"}])
def test_init_points_to_a_copy_that_git_ignores_and_renews_it(files, tmp_path, monkeypatch):
    (root := tmp_path / "fast-ops").mkdir()
    for name, text in files.items():
        (root / name).write_text(text)
    monkeypatch.chdir(root)

    assert run(["init"]) == 0

    text = (root / "torchwheel.toml").read_text()
    copy = root / re.match(r"#:schema (\./\S+)\n\n", text)[1]
    assert complaints(tomllib.loads(text)) == []
    assert copy.read_text() == SCHEMA.read_text()
    assert copy.with_name(".gitignore").read_text() == "*\n"
    copy.write_text("{}")
    assert run(["init"]) == 0
    assert copy.read_text() == SCHEMA.read_text()


def test_a_project_that_points_to_none_gets_none(plan_of, tmp_path, monkeypatch):
    plan_of(completed(""))
    monkeypatch.chdir(tmp_path)

    assert run(["init"]) == 0
    assert not (tmp_path / ".torchwheel").exists()


def test_an_editors_own_checker_follows_the_pointer(tmp_path):
    texts = {f"good-{number}.toml": completed(keys) for number, keys in enumerate(GOOD)}
    texts |= {"bad-key.toml": completed("smok = 1"), "bad-target.toml": completed("[targets.cuda]")}
    for name, text in texts.items():
        (tmp_path / name).write_text(HEADER + text)
    provide_schema(tmp_path / "bad-key.toml")
    command = [Path(sysconfig.get_path("scripts"), "tombi"), "lint", "--offline", *texts]

    done = subprocess.run(
        command, cwd=tmp_path, env={"HOME": tmp_path}, capture_output=True, text=True, check=False
    )

    faulted = set(re.findall(r"((?:good|bad)-\w+)\.toml:", done.stdout + done.stderr))
    assert faulted == {"bad-key", "bad-target"}, done.stderr
