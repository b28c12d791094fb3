"""Wheels in `dist/` with their records, made without a build, and a server for their index."""

import contextlib
import functools
import json
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from bs4 import BeautifulSoup
from wheel.wheelfile import WheelFile

from support.stubs import PLATFORM
from torchwheel.build.records import Record
from torchwheel.system import storage


def deliver(root, version="1.0", *, name="demo", target="cpu", torch="2.13.0", **options):
    """Options: `headers` and `requires` for the metadata, `files`, `tag`, and `dirty`."""
    version, tag = f"{version}+{target}.torch{torch}", options.get("tag", f"py3-none-{PLATFORM}")
    workspace, info = storage.Workspace(root), f"{name}-{version}.dist-info"
    headers = {"Metadata-Version": "2.1", "Name": name, "Version": version}
    lines = [f"{key}: {value}" for key, value in (headers | options.get("headers", {})).items()]
    lines += [f"Requires-Dist: {r}" for r in options.get("requires", [f"torch=={torch}"])]
    members = {
        **options.get("files", {f"{name}.py": ""}),
        f"{info}/METADATA": "\n".join(lines) + "\n",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
        f"{info}/torchwheel.json": json.dumps({"format": 1, "target": target, "torch": torch}),
    }
    path = workspace.dist / f"{name}-{version}-{tag}.whl"
    workspace.dist.mkdir(parents=True, exist_ok=True)
    with WheelFile(path, "w") as wheel:
        for member, content in members.items():
            wheel.writestr(member, content)
    Record(
        file=path.name, sha256=storage.sha256_of(path), size=path.stat().st_size,
        role="extension", distribution=name, version=version, target=target,
        torch=f"{torch}+{target}", revision=None, dirty=options.get("dirty", False), locked=False,
        inputs=None, cells=[], checked=[], not_checked=[], notes=[],
    ).save(workspace.record(path.name))  # fmt: skip
    return path


def offers_in(html):
    """The front page's rows, each as the texts of its cells, with the command last."""
    bodies = BeautifulSoup(html, "html.parser").select("tbody")
    rows = [[cell.get_text(" ").replace("\\\n", "") for cell in b.select("td")] for b in bodies]
    return [[" ".join(text.split()) for text in row] for row in rows]


@contextlib.contextmanager
def serving(folder):
    """Yields the folder's URL, and the list of paths that are asked for."""
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    handler = functools.partial(Handler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()
