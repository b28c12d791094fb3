"""What a release is made to do, both when its fixtures are recorded and when they are compared."""

import base64
import inspect
import json
import re
import runpy
import shutil
from pathlib import Path

from support.projects import Project
from support.stubs import write_files

HERE = Path(__file__).parent
BINARY = (".whl", ".gz")
ONLY_CPU = re.compile(r"\n\[targets\.cu130\].*", re.DOTALL)


def sample_project(root, env):
    shutil.copytree(HERE / "project", root, ignore=shutil.ignore_patterns("__pycache__"))
    return Project(root, env).write({".gitignore": "dist\nlocks\n"}).commit()


def restore(kept, folder, placeholders=None):
    """Copy fixtures out. Archives are kept as base64, and addresses as placeholders."""
    files = {}
    for path in filter(Path.is_file, kept.rglob("*")):
        name, text = str(path.relative_to(kept)), path.read_text()
        for placeholder, value in (placeholders or {}).items():
            text = text.replace(placeholder, value)
        is_binary = name.endswith(".base64")
        files[name.removesuffix(".base64")] = base64.b64decode(text) if is_binary else text
    return write_files(folder, files)


def json_outputs(project, index):
    """The document of each command that prints one, for success and for failure."""
    outputs = {}

    def run(name, *arguments, status=0, **env):
        outputs[name] = json.loads(project.run(*arguments, status=status, **env).stdout)

    run("list", "list", "cu130", "--json")
    run("list-github", "list", "cu130", "--github")
    run("error", "list", "cu13", "--json", status=2)
    config = (project.root / "torchwheel.toml").read_text()
    project.write({"torchwheel.toml": ONLY_CPU.sub("", config)})
    run("doctor", "doctor", "--json")
    run("doctor-missing", "doctor", "--json", status=1, CXX="no-such-compiler")
    run("build-failed", "build", "--json", status=1, CXX="no-such-compiler")
    run("build", "build", "--json")
    run("release", "release", "--json", "--check-url", f"{index.url}/simple")
    wheels = sorted((index.folder / "audited").glob("*.whl"))
    run("audit", "audit", "--json", "--torch=2.9.1", *wheels, "smoke.py", status=2)
    return outputs


def interface(project, packages):
    """The names that scripts and projects use. `packages` is a checkout's `python` folder."""
    commands = re.findall(r"^    (\w+) ", project.run("--help").stdout, re.MULTILINE)
    flags = [
        f"{command} {flag}"
        for command in commands
        for flag in re.findall(r"(?<![\w-])--?[a-z][\w-]*", project.run(command, "-h").stdout)
    ]
    loader = runpy.run_path(packages / "torchwheel/helpers/_loader.py")
    functions = [loader[name] for name in loader["__all__"] if inspect.isfunction(loader[name])]
    cmake = (packages / "torchwheel/helpers/TorchWheel.cmake").read_text()
    code = re.sub(r"(?m)^\s*#.*", "", cmake)
    (keywords,) = re.findall(r"cmake_parse_arguments\(PARSE_ARGV 1 arg (.*)\)", code)
    kernels = (packages / "torchwheel_kernels/_ops.py").read_text()
    return {
        "flags": sorted(set(flags)),
        "loader": [*loader["__all__"], *(f"{f.__name__}{inspect.signature(f)}" for f in functions)],
        "cmake": sorted(
            {
                *re.findall(r"\b(?:torchwheel_\w+|TORCHWHEEL_\w+|TorchWheel::\w+)", code),
                *re.findall(r"[A-Z_]+", keywords),
            }
        ),
        "kernels": [
            " ".join(re.sub(r"#.*", "", signature).split())
            for signature in re.findall(r"(?ms)^def ([a-z]\w*\(.*?\)) ->", kernels)
        ],
    }
