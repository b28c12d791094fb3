"""A package index on loopback, laid out as PyTorch's is."""

import base64
import contextlib
import functools
import hashlib
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

from packaging.utils import parse_wheel_filename


class Index:
    """Serves the wheels in `folder/<channel>/` at `/<channel>/<project>/`.

    The channel `simple` stands for the default index, and `whl/<variant>` for PyTorch's.
    As there, a missing project gives 403, and a link spells `+` as `%2B`. `whl/private` stands
    for a company's own.
    """

    def __init__(self, folder, tls=None):
        self.folder = folder
        self.requests = []
        self.login = None  # "user:password", asked for under /whl/
        self.broken = {}  # path prefix -> HTTP status
        self.cut = None  # answers whose path holds this text end half-way
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.index = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def default(self):
        return self.folder / "simple"

    def variant(self, name):
        return self.folder / "whl" / name

    def environ(self):
        return {
            "TORCHWHEEL_TORCH_INDEX": self.url + "/whl/{variant}",
            "UV_DEFAULT_INDEX": self.url + "/simple",
        }

    def answer(self, path, authorization):
        self.requests.append(path)
        expected = self.login and "Basic " + base64.b64encode(self.login.encode()).decode()
        if expected and path.startswith("/whl/") and authorization != expected:
            return 401, b""
        for prefix, status in self.broken.items():
            if path.startswith(prefix):
                return status, b""
        file = self.folder / path.strip("/")
        if file.suffix == ".metadata":
            return 200, _metadata(file.with_suffix(""))
        if file.is_file():
            return 200, file.read_bytes()
        wheels = [
            w for w in file.parent.glob("*.whl") if parse_wheel_filename(w.name)[0] == file.name
        ]
        if not wheels:
            return (404 if path.startswith(("/simple/", "/whl/private/")) else 403), b""
        return 200, "\n".join(map(self._link, sorted(wheels))).encode()

    def _link(self, wheel):
        href = quote(f"/{wheel.relative_to(self.folder)}")
        sha256 = _sha256(wheel.resolve(), wheel.stat().st_mtime_ns)
        return f'<a href="{href}#sha256={sha256}" data-core-metadata="true">{wheel.name}</a><br/>'


@functools.cache
def _sha256(path, _mtime):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _metadata(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = [
            n for n in archive.namelist() if n.endswith("-info/METADATA") and n.count("/") == 1
        ]
        return archive.read(names[0])


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        index, path = self.server.index, unquote(self.path)
        status, body = index.answer(path, self.headers["Authorization"])
        is_wheel = path.endswith(".whl")
        self.send_response(status)
        self.send_header("Content-Type", "application/zip" if is_wheel else "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        is_cut = index.cut and index.cut in path
        with contextlib.suppress(ConnectionError):
            self.wfile.write(body[: len(body) // 2] if is_cut else body)

    def log_message(self, *_):
        pass
