"""The commands that do not build, installed for Windows and run there by wine.

There is no git for it, so projects are read as plain folders.
"""

import re
import shutil
import zipfile

import pytest

from support import binaries
from support.projects import REPOSITORY, Project
from support.published import published_wheel
from support.stack import NEW, publish, stack
from support.stubs import PLATFORM, make_wheel, stub_torch, write_files
from support.wine import WindowsProject, Wine, install_for_windows, windows_path

NOXFILE = "from torchwheel.nox import register_sessions\nregister_sessions()\n"
STALE = "pip install torch==2.7.0\n"
HOLD = "import sys, time\nwith open(sys.argv[1]): print('open', flush=True); time.sleep(3600)"


@pytest.fixture(scope="module")
def wine():
    return Wine.installed()


@pytest.fixture(scope="module")
def tool(wine, tmp_path_factory):
    packages = tmp_path_factory.mktemp("windows")
    install_for_windows(packages, "nox", "--requirement", REPOSITORY / "pyproject.toml")
    shutil.copytree(REPOSITORY / "python/torchwheel", packages / "torchwheel")
    return packages


@pytest.fixture
def linux(tmp_path, stub_env):
    return Project(tmp_path / "mon dépôt", stub_env).write(stack())


@pytest.fixture
def windows(linux, wine, tool, tmp_path):
    """The same folder."""
    caches = {it: windows_path(tmp_path / it) for it in ("TORCHWHEEL_CACHE_DIR", "UV_CACHE_DIR")}
    return WindowsProject(linux.root, linux.env | caches | {"PYTHONPATH": windows_path(tool)}, wine)


@pytest.fixture
def alike(linux, windows):
    def run(*arguments, status=0, **options):
        here = linux.run(*arguments, status=status, **options)
        assert windows.run(*arguments, status=status, **options).stdout == here.stdout
        return here

    return run


@pytest.mark.parametrize("arguments", ["--version", "--help", "list", "list --github", "check"])
def test_it_says_what_it_says_on_linux(linux, alike, arguments):
    linux.replace("torchwheel.toml", "source =", 'python = "3.12"\nsource =')

    assert alike(*arguments.split()).stdout


def test_every_command_has_its_help(windows):
    commands = re.findall(r"(?m)^    (\w+)  ", windows.run("--help").stdout)

    assert "release" in commands
    for command in commands:
        assert windows.run(command, "--help").stdout.startswith(f"usage: torchwheel {command}")


def test_nox_lists_the_sessions_and_refuses_to_build(windows):
    windows.write({"noxfile.py": NOXFILE}).env["PYTHONUTF8"] = "1"  # nox prints the folder's name

    assert "build-cu130" in windows.run("-l", module="nox").stdout
    refusal = windows.run("-s", "build-cpu", module="nox", status=1).stderr
    assert "builds on Linux only, and this is Windows" in refusal


@pytest.mark.parametrize("command", ["build", "test", "lock", "release", "doctor"])
def test_building_is_refused(windows, index, command):
    assert f"run `torchwheel {command}` in WSL 2" in windows.run(command, status=1).stderr
    assert not index.requests


def test_paths_and_patterns_are_spelled_with_slashes(linux, alike):
    patterns = 'ignore-pins = ["old/a", "*/legacy.sh", "tools/ci.sh:--from"]\nsource ='
    linux.replace("torchwheel.toml", "source =", patterns)
    linux.write({"old/a/pyproject.toml": "torch broken", "a/b/legacy.sh": STALE})
    linux.write({"tools/ci.sh": f"{STALE.strip()} --from\n{STALE}", "文档/README.md": STALE})
    linux.write({"kernels/cpu/install.sh": STALE, "kernels/cpu.sh": STALE})

    lines = alike("check", status=1).stdout.splitlines()

    assert [line.partition(":")[0] for line in lines if "2.7.0" in line] == [
        "kernels/cpu.sh", "kernels/cpu/install.sh", "tools/ci.sh", "文档/README.md",
    ]  # fmt: skip


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_bump_changes_the_pins_and_no_other_byte(windows, alike, index, ending):
    def saved(files):
        return {name: re.sub(r"\r?\n", ending, text).encode() for name, text in files.items()}

    publish(index)
    windows.write(saved(stack()))
    alike("bump", NEW["torch"], "--dry-run")

    windows.run("bump", NEW["torch"])

    assert contents(windows.root) == saved(stack(NEW))


def test_a_bump_is_undone_if_another_program_has_a_file_open(windows, index, tool):
    publish(index)
    write_files(tool, {"hold.py": HOLD})
    before = contents(windows.root)
    with windows.start("kernels/pyproject_cpu.toml", module="hold") as holder:
        try:
            assert holder.stdout.readline() == "open\n"
            refusal = windows.run("bump", NEW["torch"], status=1).stderr
        finally:
            holder.kill()

    assert "pyproject_cpu.toml" in refusal
    assert contents(windows.root) == before


def test_a_wheelhouse_is_found_by_its_url(windows, index, tmp_path):
    publish(index)
    house = shutil.copytree(index.variant("cpu"), tmp_path / "my house")
    binaries.wheel(windows.root / "dist")
    stub_torch(house, "2.99.0")
    link = f"--find-links=file:///Z:{house}".replace(" ", "%20")

    result = windows.run("audit", "dist\\*.whl", "--torch=2.99.0+cpu", link, "--json", status=1)

    assert result.json["wheels"][0]["torch"] == {"2.99.0+cpu": "fails"}


def test_a_torch_is_fetched_with_what_it_requires_on_linux(windows, index):
    make_wheel(index.default, "nvidia-cublas", "13.1", tag=f"py3-none-{PLATFORM}")
    requires = ["nvidia-cublas; platform_system == 'Linux'"]
    stub_torch(index.variant("cu130"), "2.99.0", "cu130", requires=requires)
    wheel = binaries.wheel(windows.root / "dist")

    result = windows.run("audit", windows_path(wheel), "--torch=2.99.0+cu130", "--json", status=1)

    assert result.json["wheels"][0]["torch"] == {"2.99.0+cu130": "fails"}
    assert f"reading nvidia_cublas-13.1-py3-none-{PLATFORM}.whl" in result.stderr


def test_a_torch_is_read_from_a_venv(windows):
    with zipfile.ZipFile(stub_torch(windows.root, "2.99.0")) as torch:
        torch.extractall(windows.root / ".venv/Lib/site-packages")
    binaries.wheel(windows.root / "dist")

    result = windows.run("audit", "dist/*.whl", "--torch=.\\.venv", "--json", status=1)

    assert result.json["wheels"][0]["torch"] == {"2.99.0+cpu": "fails"}


def test_ruff_reads_the_syntax(linux, alike):
    binaries.wheel(linux.root / "dist", files={"demo/é.py": "type Number = int\n"})

    assert "demo/é.py" in alike("audit", "dist/*.whl", "--all", status=1).stdout


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("torchvision-0.25.0-cp311-cp311-manylinux_2_28_x86_64.whl", 0),
        ("xformers-0.0.35-py39-none-manylinux_2_28_x86_64.whl", 1),
        ("torchvision-0.25.0-cp311-cp311-manylinux_2_28_aarch64.whl", 0),
        ("torchfx-0.8.0-cp312-cp312-win_amd64.whl", 1),
        ("torchvision-0.25.0-cp312-cp312-macosx_11_0_arm64.whl", 0),
    ],
)
def test_a_published_wheel_gets_the_report_that_it_gets_on_linux(linux, alike, name, status):
    shutil.copy(published_wheel(name), linux.root)

    for form in ("--json", "--markdown"):
        assert name in alike("audit", name, "--offline", form, status=status).stdout


def contents(root):
    files = (path for path in root.rglob("*") if path.is_file())
    return {str(path.relative_to(root)): path.read_bytes() for path in files}
