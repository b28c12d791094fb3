"""Small projects to alter and build, and the command to run in them."""

import json
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

import tomlkit

from support.documents import assert_described
from support.stubs import write_files

REPOSITORY = Path(__file__).parents[2]

CONFIG = 'torch = "2.13.0"\ntoolchain = "host"\n{keys}\n[targets.{target}]\n'

PYPROJECT = """\
[build-system]
requires = [{requires}, "torch>=2.7.1"]
{backend}

[project]
name = "demo"
version = "1.0"
dependencies = ["torch>=2.7.1"]
"""

INIT = """\
import ctypes, pathlib
import torch
library = ctypes.CDLL(str(pathlib.Path(__file__).with_name("_C.so")))
"""

SOURCE = "#include <stub.h>\nint answer(void) { return torch_release(); }\n"

# Both link the stub torch, and both make `demo.library.answer()` give its release's digits.
QUICK = {
    "torchwheel.toml": CONFIG.format(keys="", target="cpu"),
    "pyproject.toml": PYPROJECT.format(
        requires='"wheel"', backend='build-backend = "backend"\nbackend-path = ["."]'
    ),
    "backend.py": Path(__file__).with_name("backend.py").read_text(),
    "src/demo/__init__.py": INIT,
    "src/demo/_C.c": SOURCE,
}
CMAKE = {
    "torchwheel.toml": CONFIG.format(keys="", target="cpu"),
    "pyproject.toml": PYPROJECT.format(
        requires='"scikit-build-core"', backend='build-backend = "scikit_build_core.build"'
    ),
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.26)
project(demo C)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import torch; print(torch.__path__[0], end='')"
  OUTPUT_VARIABLE torch COMMAND_ERROR_IS_FATAL ANY)
add_library(_C MODULE csrc/demo.c)
set_target_properties(_C PROPERTIES PREFIX "" INSTALL_RPATH_USE_LINK_PATH ON)
target_include_directories(_C PRIVATE "${torch}/include")
target_link_libraries(_C PRIVATE "${torch}/lib/libc10.so")
install(TARGETS _C DESTINATION demo)
""",
    "src/demo/__init__.py": INIT,
    "csrc/demo.c": SOURCE,
}
PARENT = {
    "server/pyproject.toml": """\
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"

[project]
name = "server"
version = "7.0"
dependencies = ["demo"]
""",
    "server/server/__init__.py": "from demo import library\n",
}


@dataclass(frozen=True)
class Result:
    status: int
    stdout: str
    stderr: str
    command: str = ""  # of torchwheel, if it prints JSON

    @property
    def text(self):
        return self.stdout + self.stderr

    @property
    def json(self):
        """So every test that reads a document also holds the reference to it."""
        document = json.loads(self.stdout)
        if self.command:
            assert_described(document, self.command)
        return document


@dataclass
class Project:
    """A folder, and the environment that commands get there."""

    root: Path
    env: dict

    def write(self, files):
        write_files(self.root, files)
        return self

    def replace(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        return self.write({name: text.replace(old, new)})

    def configure(self, keys="", target="cpu", target_keys=""):
        return self.write(
            {"torchwheel.toml": CONFIG.format(keys=keys, target=target) + target_keys}
        )

    def waive(self, *rules):
        """Let a wheel past these audit rules, until the next `configure`."""
        config = tomlkit.parse((self.root / "torchwheel.toml").read_text())
        config["waive"] = [*config.get("waive", []), *rules]
        return self.write({"torchwheel.toml": tomlkit.dumps(config)})

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        command = ["git", *identity, "-c", "protocol.file.allow=always", *arguments]
        return subprocess.run(
            command, cwd=self.root, check=True, capture_output=True, text=True
        ).stdout

    def commit(self):
        self.git("init", "--quiet")
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message=Change")
        return self

    def start(self, *arguments, module="torchwheel", **env):
        return subprocess.Popen(
            [sys.executable, "-P", "-m", module, *map(str, arguments)],
            cwd=self.root,
            env=self.env | {name: str(value) for name, value in env.items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def run(self, *arguments, status=0, timeout=1800, **options):
        """Run the command, and insist on its exit status."""
        return finish(self.start(*arguments, **options), status, timeout)

    def refusal(self, *arguments, **env):
        """What a failing build prints. It must leave `dist/` alone."""
        before = self.dist()
        result = self.run("build", *arguments, status=1, **env)
        assert self.dist() == before
        return result.text

    def dist(self):
        return sorted(path.name for path in self.root.glob("dist/*"))

    def member(self, ending):
        """The text of the member with that ending, in the only wheel."""
        (wheel,) = self.root.glob("dist/*.whl")
        with zipfile.ZipFile(wheel) as archive:
            (name,) = [name for name in archive.namelist() if name.endswith(ending)]
            return archive.read(name).decode(errors="replace")

    def logs(self):
        return "".join(log.read_text() for log in sorted(self.root.glob(".torchwheel/logs/*")))

    def work(self, pattern):
        (path,) = self.root.glob(f".torchwheel/work/*/{pattern}")
        return path


def finish(process, status=0, timeout=1800):
    try:
        stdout, stderr = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        process.kill()
        raise
    result = Result(process.returncode, stdout, stderr, _reporting_command(process.args))
    assert result.status == status, result.text
    assert "Traceback" not in result.text, result.text
    assert "torchwheel itself failed" not in result.text, result.text
    return result


def _reporting_command(arguments):
    match arguments:
        case [_, "-P", "-m", "torchwheel", command, *rest] if {"--json", "--github"} & {*rest}:
            return command
    return ""


def execute(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
