"""The torch, the Python and the ABI that `init` chooses."""

import pytest

from support.stubs import write_files
from torchwheel import cli
from torchwheel.init.guesses import pythons

POETRY = "[tool.poetry.dependencies]\n"
PROJECT = '[project]\nname = "demo"\n'
STABLE = {"op.cpp": "#include <torch/csrc/stable/library.h>\n// #include <torch/extension.h>\n"}


@pytest.fixture(autouse=True)
def running_python(monkeypatch):
    monkeypatch.setattr(pythons, "RUNNING_PYTHON", "3.11")


@pytest.mark.parametrize(
    ("constraint", "release"),
    [
        ('"^2.14"', "2.16.0"),
        ('"^2.1"', "2.13.0"),
        ('"~2.8"', "2.8.0"),
        ('"2.9.*"', "2.9.1"),
        ('"2.9.0"', "2.9.0"),
        ('"*"', "2.13.0"),
        ('">= 2.8 < 2.10"', "2.9.1"),
        ('"~2.6 || ~2.10"', "2.10.0"),
        (
            '[{version = "2.2.2", platform = "darwin"}, {version = "<2.12", python = "^3.9"}]',
            "2.11.0",
        ),
    ],
)
def test_poetrys_constraints(guess, constraint, release):
    guessed = guess({"pyproject.toml": f"{POETRY}torch = {constraint}"})
    assert guessed.keys["torch"] == release


@pytest.mark.parametrize(
    ("files", "evidence"),
    [
        (
            {"setup.py": 'a = ["x"]\na.append("torch" + "<2.9")\nsetup(install_requires=a + b)'},
            "setup.py:2",
        ),
        (
            {
                "setup.py": 'def read():\n  with open(join(HERE, "needs", "run.txt")) as f:\n'
                '    return f.readlines()\nsetup(**{"install_requires": read()})',
                "needs/run.txt": "-r base.txt",
                "needs/base.txt": "-r run.txt\ntorch<2.9",
            },
            "needs/base.txt:2",
        ),
        (
            {
                "pyproject.toml": '[tool.setuptools.dynamic]\ndependencies.file = ["run.in"]',
                "run.in": "torch<2.9",
            },
            "run.in:1",
        ),
        ({"pyproject.toml": '[dependency-groups]\ncpu = ["torch<2.9"]'}, "pyproject.toml:2"),
        (
            {"setup.py": '"x"; run("cmake")', "CMakeLists.txt": "find_package(Torch 2.8 EXACT)"},
            "CMakeLists.txt:1",
        ),
        (
            {
                "pyproject.toml": '[build-system]\nbuild-backend = "own"\nbackend-path = ["tools"]',
                "tools/own.py": 'def get_requires_for_build_wheel(_):\n  return ["torch <2.9"]',
            },
            "tools/own.py:2",
        ),
        (
            {
                "pyproject.toml": '[build-system]\nrequires = ["torch>=2"]',
                "setup.py": 'setup(install_requires=["torch<2.9"])',
            },
            "setup.py:1",
        ),
    ],
)
def test_a_bound_is_found_wherever_it_stands(guess, files, evidence):
    guessed = guess(files)
    assert guessed.keys["torch"] == "2.8.0"
    assert f"{evidence} asks for torch" in guessed.text


@pytest.mark.parametrize(
    "files",
    [
        {"setup.py": "", "requirements.txt": "torch==1.4.0"},
        {
            "pyproject.toml": PROJECT
            + 'dependencies = ["torch>=2"]\n[dependency-groups]\na = ["torch<2.9"]'
        },
        {"setup.py": 'if sys.platform == "darwin":\n  setup(install_requires=["torch<2.3"])'},
    ],
)
def test_a_bound_that_this_build_never_meets_is_passed_over(guess, files):
    assert guess(files).keys["torch"] == "2.13.0"


@pytest.mark.parametrize(
    ("files", "python", "torch"),
    [
        ({"pyproject.toml": PROJECT + 'requires-python = ">=3.9"'}, None, "2.13.0"),
        ({"pyproject.toml": PROJECT + 'requires-python = ">=3.12.3"'}, ["3.12"], "2.13.0"),
        ({"pyproject.toml": POETRY + 'python = "~3.10"'}, ["3.10"], "2.13.0"),
        (
            {"setup.py": "", "setup.cfg": "[options]\npython_requires = >=3.13 # a"},
            ["3.13"],
            "2.13.0",
        ),
        ({"setup.py": 'OLD = "<3.10"\nsetup(python_requires=OLD)'}, ["3.9"], "2.8.0"),
        ({"setup.py": 'setup(install_requires=["torch==1.12.1"])'}, ["3.10"], "1.12.1"),
        ({"setup.py": 'setup(install_requires=["numpy~=1.22.0"])'}, ["3.10"], "2.13.0"),
        ({"setup.py": 'setup(install_requires=["numpy<2"])'}, None, "2.13.0"),
        (
            {"setup.py": 'setup(options={"bdist_wheel": {"py_limited_api": "cp312"}})'},
            ["3.12"],
            "2.13.0",
        ),
    ],
)
def test_the_python_suits_the_project_and_its_torch(guess, files, python, torch):
    keys = guess(files).keys
    assert (keys.get("python"), keys["torch"]) == (python, torch)


def test_a_python_that_the_pinned_torch_lacks_is_said(guess):
    more = 'requires-python = ">=3.14"\ndependencies = ["torch==2.8.0"]'
    assert "has wheels for Python 3.9 to 3.13" in guess({"pyproject.toml": PROJECT + more}).output


@pytest.mark.parametrize(
    ("required", "more", "status"),
    [(">=3.12", "", 2), (">=3.12", 'exclude = ["*cp311"]', 0), (">=3.11.4", "", 0), ("3", "", 0)],
)
def test_a_cell_whose_python_the_pyproject_excludes_is_refused(
    tmp_path, monkeypatch, capsys, required, more, status
):
    config = f'torch = "2.13.0"\npython = ["3.11", "3.12"]\n{more}\n[targets.cpu]'
    files = {
        "pyproject.toml": f'{PROJECT}requires-python = "{required}"',
        "torchwheel.toml": config,
    }
    monkeypatch.chdir(write_files(tmp_path, files))
    assert cli.run(["list"]) == status
    assert ('python = ["3.12"]' in "".join(capsys.readouterr())) == bool(status)


@pytest.mark.parametrize(
    ("files", "floor"),
    [
        ({"setup.py": 'flags = ["-DTORCH_TARGET_VERSION=0x020A000000000000"]'}, "2.10"),
        ({"setup.py": 'macros = [("TORCH_TARGET_VERSION", 0x020B000000000000)]'}, "2.11"),
        ({"setup.py": 'V = "0x020a000000000000"\nflag = f"-DTORCH_TARGET_VERSION={V}ULL"'}, "2.10"),
        (
            {"a.h": "#define TORCH_TARGET_VERSION (((0ULL + 2) << 56) | ((0ULL + 11) << 48))"},
            "2.11",
        ),
        (
            {
                "setup.py": 'run("cmake")',
                "CMakeLists.txt": 'set(MY_TORCH_TARGET "2.12" CACHE STRING "")',
            },
            "2.12",
        ),
        (
            {
                "setup.py": 'setup(install_requires=["torch>=2.11"], '
                'a="-DTORCH_TARGET_VERSION=0x020a000000000000")'
            },
            "2.11",
        ),
        ({"setup.py": 'flag = "-DTORCH_TARGET_VERSION=0x020e000000000000"'}, "2.14"),
        ({}, "2.13"),
        ({"tests/old.cpp": "#include <ATen/ATen.h>"}, "2.13"),
        ({"old.cpp": "#ifdef OLD\n#include <torch/extension.h>\n#endif"}, None),
        ({"third_party/old.h": "#include <c10/core/Device.h>"}, None),
        ({"op.cpp": "", "setup.py": 'flag = "-DTORCH_TARGET_VERSION=0x020a000000000000"'}, None),
    ],
)
def test_the_stable_abi_is_claimed_only_without_a_classic_header(guess, files, floor):
    assert guess({"setup.py": "", **STABLE, **files}).keys.get("stable-abi") == floor


@pytest.mark.parametrize(
    ("release", "target"), [("2.4.1", "cu124"), ("2.3.1", "cu121"), ("1.13.1", "cu117")]
)
def test_an_old_torch_gets_a_variant_that_it_has(guess, release, target):
    guessed = guess({"setup.py": f'setup(install_requires=["torch<={release}"])\nCUDAExtension()'})
    assert (guessed.keys["torch"], list(guessed.targets)) == (release, [target])
    assert ("too old for torchwheel's compilers" in guessed.output) == (target != "cu124")


WHEEL = "https://example.invalid/torch-2.8.0%2Bcpu-cp311-cp311-linux_x86_64.whl"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("setup.py", f'setup(install_requires=["torch @ {WHEEL}"])'),
        ("pyproject.toml", f'[tool.poetry.dependencies]\ntorch = {{ url = "{WHEEL}" }}'),
        ("pyproject.toml", '[tool.poetry.dependencies]\ntorch = "2.8.0 || 2.7.0"'),
        (
            "setup.py",
            'setup(install_requires=["torch<1" if sys.version_info < (3, 8) else "torch<2.9"])',
        ),
        (
            "setup.py",
            'r = ["torch<1"] if odd() else []\nsetup(install_requires=r + ["torch<2.9"])',
        ),
    ],
)
def test_a_bound_in_a_link_or_among_alternatives(guess, name, text):
    assert guess({name: text}).keys["torch"] == "2.8.0"


def test_only_pythons_that_torch_has_left_behind(guess):
    output = guess({"setup.py": 'setup(python_requires="<3.9")'}).output
    assert "setup.py:1 asks for Python <3.9, but" in output
