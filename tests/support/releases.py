"""Made-up releases, and a real pypiserver on loopback to publish them to."""

import base64
import contextlib
import hashlib
import io
import socket
import subprocess
import sys
import tarfile
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path

from support.stubs import PLATFORM
from torchwheel.release import verdict
from torchwheel.release.files import File
from torchwheel.system import storage

USER, PASSWORD = "maintainer", "s3cret/pa:ss@word"
LOGIN = {"UV_PUBLISH_USERNAME": USER, "UV_PUBLISH_PASSWORD": PASSWORD}
DESCRIBED = "Description-Content-Type: text/markdown\n\n# Demo\n"


def made_up(folder, name="demo", version="1.0", fields=DESCRIBED, members=None, **traits):
    """A wheel, or with `tag=None` an sdist. `fields` is the metadata after the name and version."""
    tag, stem = traits.get("tag", f"py3-none-{PLATFORM}"), f"{name.replace('-', '_')}-{version}"
    metadata = f"Metadata-Version: 2.4\nName: {name}\nVersion: {version}\n{fields}".encode()
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / (f"{stem}-{tag}.whl" if tag else f"{stem}.tar.gz")
    if tag:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
            for member, data in {f"{stem}.dist-info/METADATA": metadata, **(members or {})}.items():
                wheel.writestr(member, data)
    else:
        with tarfile.open(path, "w:gz") as sdist:
            for member, data in {"PKG-INFO": metadata, **(members or {})}.items():
                entry = tarfile.TarInfo(f"{stem}/{member}")
                entry.size = len(data)
                sdist.addfile(entry, io.BytesIO(data))
    return File.read(path, traits.get("part", "extension"), traits.get("destination", "pypi"))


def pass_release(root, files):
    files = list(files)
    verdict.grant(storage.Workspace(root), files, [storage.sha256_of(f.path) for f in files])


@dataclass(frozen=True)
class Server:
    url: str
    packages: Path

    def holds(self):
        return sorted(path.name for path in self.packages.iterdir() if path.is_file())


@contextlib.contextmanager
def pypiserver(folder, protected="update", fallback=None):
    """Left to itself it would send the names that it lacks on to PyPI."""
    (folder / "packages").mkdir(parents=True)
    digest = base64.b64encode(hashlib.sha1(PASSWORD.encode()).digest()).decode()
    (folder / "htpasswd").write_text(f"{USER}:{{SHA}}{digest}\n")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "pypiserver", "run", "--server=wsgiref", "--host=127.0.0.1"]
    command += [f"--port={port}", "--passwords=htpasswd", f"--authenticate={protected}"]
    command += [f"--fallback-url={fallback}" if fallback else "--disable-fallback", "packages"]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process,
    ):
        try:
            while not _listens(port):
                assert process.poll() is None, (folder / "log").read_text()
                time.sleep(0.05)
            yield Server(f"http://127.0.0.1:{port}/", folder / "packages")
        finally:
            process.kill()


def _listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
