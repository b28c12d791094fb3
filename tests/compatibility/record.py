"""Record what a released commit writes, as the fixtures that later ones are held to.

Usage, from `tests`: python -m compatibility.record CHECKOUT, where CHECKOUT is a clone at that
commit. Fixtures that exist are never recorded again.
"""

import base64
import json
import os
import re
import sys
import tempfile
import tomllib
from pathlib import Path

from compatibility.scenario import BINARY, HERE, interface, json_outputs, sample_project
from support import binaries
from support.index import Index
from support.projects import execute
from support.stubs import make_wheel, stub_torch, write_files


def fill(index):
    stub_torch(index.variant("cpu"))
    for name in ("numbers", "ninja"):
        make_wheel(index.default, name, "1.0")
    gpu_code = binaries.with_gpu_code(binaries.fatbin(["sm_80", "compute_80"]))
    files = {"demo/new.so": binaries.library(binaries.SINCE_2_10)}
    binaries.wheel(index.folder / "audited", gpu_code, files, requires=["torch>=2.5"])


def keep(folder, pattern, under, placeholders):
    for path in filter(Path.is_file, folder.glob(pattern)):
        place = under / path.relative_to(folder)
        if path.suffix in BINARY:
            write_files(under, {f"{place}.base64": base64.encodebytes(path.read_bytes())})
        else:
            write_files(under, {place: neutral(path.read_text(), placeholders)})


def neutral(text, placeholders):
    for placeholder, value in placeholders.items():
        text = text.replace(value, placeholder)
    return text


def record(checkout, scratch, index):
    kept = (
        HERE / "releases" / execute("git", "rev-parse", "--short=7", "HEAD", cwd=checkout).strip()
    )
    kept.mkdir(parents=True)
    fill(index)
    env = {"PATH": os.environ["PATH"], "HOME": str(scratch), "PYTHONPATH": str(checkout / "python")}
    project = sample_project(scratch / "project", env | index.environ())
    documents = json_outputs(project, index)
    project.run("index", scratch / "site")
    project.run("lock")

    front_page = (scratch / "site/index.html").read_text()
    placeholders = {
        "@INDEX@": index.url,
        "@TORCH_INDEX@": re.search(r"(https://\S+)/cpu/torch/", front_page)[1],
        "@FOLDER@": str(scratch),
        "@PYTHON@": os.path.realpath(sys.executable),
    }
    documents["interface"] = interface(project, checkout / "python")
    rules = (checkout / "python/torchwheel/findings/rules.toml").read_text()
    documents["audit-rules"] = list(tomllib.loads(rules))
    for name, document in documents.items():
        text = neutral(json.dumps(document, indent=1), placeholders)
        write_files(kept, {f"json/{name}.json": text + "\n"})
    (lock,) = project.root.glob("locks/*")
    write_files(kept, {"lock.txt": neutral(lock.read_text(), placeholders)})
    keep(index.folder, "**/*.whl", kept / "served", placeholders)
    keep(project.root / "dist", "*", kept / "delivered", placeholders)
    keep(project.root / ".torchwheel/records", "*", kept / "records", placeholders)
    keep(scratch / "site", "**/[!.]*", kept / "site", placeholders)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Index(Path(folder, "index")) as server:
        record(Path(sys.argv[1]).resolve(), Path(folder), server)
