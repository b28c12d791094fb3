"""A PEP 517 backend that stub projects carry. It builds in a tenth of the time that CMake takes.

It ships `src/` as it is, and compiles each `X.c` there to `X.so`, with the flags on its first line.
"""

import importlib.util
import os
import shlex
import subprocess
import tarfile
import tomllib
from pathlib import Path

from wheel.wheelfile import WheelFile


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    torch = Path(importlib.util.find_spec("torch").origin).parent
    for source in sorted(Path("src").rglob("*.c")):
        first_line = source.read_text().partition("\n")[0]
        flags = shlex.split(first_line[2:]) if first_line.startswith("//") else []
        link = [f"-I{torch}/include", f"-L{torch}/lib", "-Wl,--as-needed", "-lc10", *flags]
        output = ["-shared", "-fPIC", "-o", source.with_suffix(".so")]
        subprocess.run([os.environ["CC"], source, *output, *link], check=True)

    stem, metadata = _describe()
    tag = (config_settings or {}).get("tag", "py3-none") + "-linux_" + os.uname().machine
    with WheelFile(Path(wheel_directory, f"{stem}-{tag}.whl"), "w") as wheel:
        for file in sorted(Path("src").rglob("*")):
            if file.is_file() and file.suffix != ".c":
                wheel.write(str(file), str(file.relative_to("src")))
        wheel.writestr(f"{stem}.dist-info/METADATA", metadata)
        if (entry_points := Path("entry_points.txt")).exists():
            wheel.writestr(f"{stem}.dist-info/entry_points.txt", entry_points.read_text())
        wheel.writestr(
            f"{stem}.dist-info/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n"
        )
    return f"{stem}-{tag}.whl"


def build_sdist(sdist_directory, config_settings=None):
    stem, metadata = _describe()
    Path("PKG-INFO").write_text(metadata)
    with tarfile.open(Path(sdist_directory, f"{stem}.tar.gz"), "w:gz") as sdist:
        for name in ("PKG-INFO", "pyproject.toml", "backend.py", "src"):
            sdist.add(name, f"{stem}/{name}")
    return f"{stem}.tar.gz"


def _describe():
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    metadata = f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: {project['version']}\n"
    metadata += "".join(f"Requires-Dist: {text}\n" for text in project["dependencies"])
    return f"{project['name'].replace('-', '_')}-{project['version']}", metadata
