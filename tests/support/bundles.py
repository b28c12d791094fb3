"""Stub projects that are built as bundles, and the venvs of their users."""

import os
import subprocess
import sys
import zipfile

from support.projects import execute
from support.stubs import stub_torch

RELEASES = ("2.10.0", "2.13.0", "2.14.1")


def as_bundle(project, index, releases=RELEASES, keys="", target="cpu", target_keys=""):
    """Also puts a stub torch of each release on the index, for a cpu target."""
    for release in releases if target == "cpu" else ():
        stub_torch(index.variant("cpu"), release)
    listed = ", ".join(f'"{release}"' for release in releases)
    config = f'torch = [{listed}]\nbundle = true\ntoolchain = "host"\n{keys}\n'
    return project.write({"torchwheel.toml": f"{config}[targets.{target}]\n{target_keys}"})


def site_with(folder, torch, *wheels):
    """A folder to put on PYTHONPATH. `torch` is a build, such as `2.13.0+cpu`, or None."""
    stub = [stub_torch(folder / "wheels", *torch.split("+"))] if torch else []
    for wheel in (*stub, *wheels):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder / "site")
    return folder / "site"


def run_in(site, code, **env):
    """What it prints. Nothing but the standard library and `site` can be imported."""
    return execute(*_python(code), env=_environ(site, env), cwd=site.parent).strip()


def failure_in(site, code):
    done = subprocess.run(
        _python(code), env=_environ(site, {}), capture_output=True, text=True, check=False
    )
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stderr


def members(wheel, ending=""):
    with zipfile.ZipFile(wheel) as archive:
        return {it: archive.read(it) for it in archive.namelist() if it.endswith(ending)}


def _python(code):
    return [sys.executable, "-S", "-B", "-P", "-c", code]


def _environ(site, more):
    return {"PATH": os.environ["PATH"], "PYTHONPATH": str(site), **more}
