"""`torchwheel init`: what it reads from a project, and what it writes and leaves alone."""

import re
import tomllib
from pathlib import Path

import pytest

from support.stubs import write_files
from torchwheel import cli, helpers
from torchwheel.plan import load_plan


def pyproject(name="demo", torch="torch", more=""):
    return (
        '[build-system]\nrequires = ["scikit-build-core"]\n'
        'build-backend = "scikit_build_core.build"\n'
        f"[project]\nname = '{name}'\ndependencies = ['{torch}']\n{more}"
    )


@pytest.fixture
def root(tmp_path, monkeypatch):
    """Its name would break any TOML that it was pasted into."""
    (folder := tmp_path / 'a "b\\\n[c').mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def init(root, capsys):
    def run(files, *options, status=0):
        write_files(root, files)
        before = contents(root)
        assert cli.run(["init", *options]) == status
        after = contents(root)
        assert before.items() <= after.items()
        assert status == 0 or after == before
        return "".join(capsys.readouterr())

    return run


def contents(root):
    files = (p for p in root.rglob("*") if p.is_file() and ".torchwheel" not in p.parts)
    return {str(p.relative_to(root)): p.read_bytes() for p in files}


def cells(root):
    return [(cell.group, cell.distribution) for cell in load_plan(root).cells]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"pyproject.toml": pyproject()}, [("cpu-torch2.13.0", "demo")]),
        ({"setup.py": ""}, [("cpu-torch2.13.0", None)]),
        (
            {"pyproject.toml": pyproject("A.b_c"), "csrc/op.cu": ""},
            [("cpu-torch2.13.0", "A.b_c-cpu"), ("cu130-torch2.13.0", "A.b_c")],
        ),
        (
            {
                "pyproject_cpu.toml": pyproject("demo-cpu", "torch==2.9.1"),
                "pyproject_cuda.toml": pyproject("demo", "torch==2.7.0"),
            },
            [("cpu-torch2.9.1", "demo-cpu"), ("cu126-torch2.7.0", "demo")],
        ),
        (
            {"pyproject_cpu.toml": pyproject("demo-cpu"), "pyproject.toml": pyproject()},
            [("cpu-torch2.13.0", "demo-cpu"), ("cu130-torch2.13.0", "demo")],
        ),
        ({"pyproject_cpu.toml": pyproject("demo-cpu")}, [("cpu-torch2.13.0", "demo-cpu")]),
        ({"pyproject_cuda.toml": pyproject("demo_cu126")}, [("cu126-torch2.13.0", "demo-cu126")]),
        (
            {"pyproject.toml": pyproject(torch="torch==2.9.1+cu126")},
            [("cpu-torch2.9.1", "demo-cpu"), ("cu126-torch2.9.1", "demo")],
        ),
        (
            {"setup.py": "", "venv/pyvenv.cfg": "", "venv/lib/other.cu": ""},
            [("cpu-torch2.13.0", None)],
        ),
    ],
)
def test_targets_follow_the_project(init, root, files, expected):
    output = init(files)
    assert cells(root) == expected
    assert set(contents(root)) == {*files, "torchwheel.toml", "noxfile.py"}
    assert f"build-{expected[-1][0].partition('-')[0]}" in output


@pytest.mark.parametrize(
    ("requirement", "release"),
    [
        ("torch==2.9.0", "2.9.0"),
        ("Torch == 2.9", "2.9.0"),
        ("torch==2.9.*", "2.9.1"),
        ("torch~=2.14.0", "2.14.1"),
        ("torch>=2.6", "2.13.0"),
        ("torch>=2.6,<2.11", "2.10.0"),
        ("torch>=2.14", "2.16.0"),
        ("torch>=2.40", "2.40.0"),
        ("torch==2.40.0rc1", "2.40.0rc1"),
        ('torch==2.2.0; sys_platform == "darwin"', "2.13.0"),
        ("torchmetrics==0.25.0", "2.13.0"),
        ("torchvision==0.25.0", "2.10.0"),
        ("torchvision>=0.20,<0.24", "2.8.0"),
        ("torchvision>=0.20", "2.13.0"),
        ("torch<2.5", "2.4.1"),
    ],
)
def test_the_release_meets_the_pyprojects_requirement(init, root, requirement, release):
    init({"pyproject.toml": pyproject(torch=requirement)})
    assert cells(root)[0][0] == f"cpu-torch{release}"


@pytest.mark.parametrize(
    "files",
    [
        {"setup.py": 'setup(install_requires=["numpy", "torch==2.9.0"], name="\\d")'},
        {"setup.py": 'NEEDS = ("torch==2.9.0", f"{x}")\nsetup(setup_requires=NEEDS)'},
        {"setup.py": "", "setup.cfg": "[options]\ninstall_requires =\n  a\n  torch==2.9.0 # 5%\n"},
        {"setup.py": "print 'old'", "requirements.txt": "-r x\ntorch==2.9.0 \\\n  --hash=a:b\n"},
        {"pyproject.toml": pyproject(torch="torch==2.9.0"), "requirements.txt": "torch==2.8.0"},
    ],
)
def test_the_release_is_found_in_other_files(init, root, files):
    init(files)
    assert cells(root)[0][0] == "cpu-torch2.9.0"


def test_setup_py_is_never_run(init, root):
    init({"setup.py": "open('ran', 'w').close()\nraise SystemExit(7)"}, status=0)
    assert not (root / "ran").exists()


def test_the_builds_own_cuda_switches_are_set(init, root):
    script = "os.getenv('FORCE_CUDA'), os.environ.get(\"FORCE_ONLY_CPU\"), os.getenv('DEBUG')"
    cmake = "$ENV{MY_NO_CUDA} $ENV{MY_CUDA_ARCHS} $ENV{TORCH_CUDA_ARCH_LIST} $ENV{CUDA_HOME}"
    init({"setup.py": script, "CMakeLists.txt": cmake, "op.cu": ""})
    cpu, cuda = (target.env for target in load_plan(root).config.targets)
    assert (cpu, cuda) == ({"FORCE_ONLY_CPU": "1", "MY_NO_CUDA": "1"}, {"FORCE_CUDA": "1"})
    assert re.findall(r"The build reads (\w+)", Path("torchwheel.toml").read_text()) == [
        "MY_CUDA_ARCHS"
    ]


def test_every_commented_key_is_valid_as_it_stands(init, root):
    init({"setup.py": "", "op.cu": ""})
    config = root / "torchwheel.toml"
    config.write_text(re.sub(r"^# (?=[\w-]+ = )", "", config.read_text(), flags=re.MULTILINE))
    assert "archs" in tomllib.loads(config.read_text())["targets"]["cu130"]
    assert load_plan(root).config.targets[0].test_command


def test_a_second_run_changes_nothing(init, root):
    init({"pyproject.toml": pyproject(), "demo/__init__.py": ""}, "--helpers")
    before = contents(root)
    output = init({}, "--helpers")
    assert contents(root) == before
    assert [line.split()[0] for line in output.splitlines()[:4]] == ["kept"] * 4


def test_a_configuration_in_the_pyproject_is_not_shadowed(init, root):
    more = '[tool.torchwheel]\ntorch = "2.9.0"\ntargets.cu128 = {}\n'
    output = init({"pyproject.toml": pyproject(more=more)})
    assert set(contents(root)) == {"pyproject.toml", "noxfile.py"}
    assert "nox -s build-cu128" in output


def test_an_existing_noxfile_gets_advice_until_it_is_followed(init):
    output = init({"setup.py": "", "noxfile.py": "import nox\n"})
    assert "from torchwheel.nox import register_sessions" in output
    assert "add these" not in init({"noxfile.py": "import nox\n" + output.partition("it:")[2]})


def test_a_dangling_link_is_not_written_through(init, root):
    (root / "noxfile.py").symlink_to("elsewhere.py")
    assert "kept  noxfile.py" in init({"setup.py": ""})
    assert not (root / "elsewhere.py").exists()


@pytest.mark.parametrize(
    ("files", "advice"),
    [
        ({"kernels/setup.py": ""}, "perhaps kernels"),
        ({"pyproject.toml": "[project"}, "not valid TOML"),
        ({"pyproject_cuda.toml": pyproject('a"b')}, "pyproject_cuda.toml"),
        ({"pyproject.toml": pyproject(torch="torch>3,<2")}, "no release"),
        ({"setup.py": "", "torchwheel.toml": "torch = 2"}, "not an exact release|expected a"),
    ],
)
def test_a_project_that_cannot_be_read_stays_as_it_was(init, files, advice):
    assert re.search(advice, init(files, status=2))


@pytest.mark.parametrize(
    ("files", "copies"),
    [
        (
            {"pyproject.toml": pyproject("my-ops"), "src/my_ops/__init__.py": ""},
            ["cmake/TorchWheel.cmake", "src/my_ops/_loader.py"],
        ),
        (
            {
                "pyproject.toml": pyproject(more='[tool.scikit-build]\nwheel.packages = ["a/b"]'),
                "a/b/__init__.py": "",
                "demo/__init__.py": "",
            },
            ["a/b/_loader.py", "cmake/TorchWheel.cmake"],
        ),
        ({"setup.py": "", "ops/__init__.py": "", "tests/__init__.py": ""}, ["ops/_loader.py"]),
        (
            {
                "torchwheel.toml": 'torch = "2.13.0"\nsource = "ext"\n[targets.cpu]',
                "ext/pyproject.toml": pyproject(),
                "ext/demo/__init__.py": "",
            },
            ["ext/cmake/TorchWheel.cmake", "ext/demo/_loader.py"],
        ),
    ],
)
def test_helpers_are_copied_byte_for_byte(init, root, files, copies):
    init(files, "--helpers")
    assert sorted(set(contents(root)) - {*files, "torchwheel.toml", "noxfile.py"}) == copies
    for copy in map(Path, copies):
        assert copy.read_bytes() == Path(helpers.__file__).with_name(copy.name).read_bytes()


def test_a_helper_that_differs_is_pointed_out(init):
    files = {"setup.py": "", "ops/__init__.py": "", "ops/_loader.py": "mine"}
    assert "not this torchwheel's copy" in init(files, "--helpers")


def test_the_loaders_package_is_not_guessed_among_several(init):
    files = {"setup.py": "", "a/__init__.py": "", "b/__init__.py": ""}
    assert "cannot tell which package" in init(files, "--helpers", status=2)
