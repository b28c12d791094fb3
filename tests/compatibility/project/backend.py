"""A backend that requires nothing, so that a lock holds only wheels that are kept beside it."""

import base64
import hashlib
import os
import subprocess
import tarfile
import tomllib
import zipfile
from pathlib import Path

PROJECT = tomllib.loads(Path("pyproject.toml").read_text())["project"]
STEM = f"{PROJECT['name']}-{PROJECT['version']}"
METADATA = f"Metadata-Version: 2.1\nName: {PROJECT['name']}\nVersion: {PROJECT['version']}\n"
METADATA += "".join(f"Requires-Dist: {text}\n" for text in PROJECT["dependencies"])


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    tag = "py3-none-any"
    for source in Path("src").rglob("*.c"):
        command = [os.environ["CC"], "-shared", "-s", source, "-o", source.with_suffix(".so")]
        subprocess.run(command, check=True)
        tag = "py3-none-linux_x86_64"
    files = {str(p.relative_to("src")): p.read_bytes() for p in Path("src").rglob("*.[ps][yo]")}
    files[f"{STEM}.dist-info/METADATA"] = METADATA.encode()
    files[f"{STEM}.dist-info/WHEEL"] = f"Wheel-Version: 1.0\nTag: {tag}\n".encode()
    record = f"{STEM}.dist-info/RECORD,,\n"
    with zipfile.ZipFile(Path(wheel_directory, f"{STEM}-{tag}.whl"), "w") as wheel:
        for name, data in files.items():
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
            record += f"{name},sha256={digest},{len(data)}\n"
            wheel.writestr(name, data)
        wheel.writestr(f"{STEM}.dist-info/RECORD", record)
    return f"{STEM}-{tag}.whl"


def build_sdist(sdist_directory, config_settings=None):
    Path("PKG-INFO").write_text(METADATA)
    with tarfile.open(Path(sdist_directory, f"{STEM}.tar.gz"), "w:gz") as sdist:
        for name in ("PKG-INFO", "pyproject.toml", "backend.py", "src"):
            sdist.add(Path(name).resolve(), f"{STEM}/{name}")
    return f"{STEM}.tar.gz"
