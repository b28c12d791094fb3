"""The choice of a companion's release, and the reading of the metadata that it rests on."""

import contextlib
import dataclasses
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from support.stubs import make_wheel
from torchwheel.errors import BuildError
from torchwheel.indexes import files
from torchwheel.indexes.client import ListedWheel
from torchwheel.indexes.settings import UnreachableError
from torchwheel.indexes.sources import Source, SourceKind
from torchwheel.install import Installer, Uv
from torchwheel.install.companions import Fit, choose_release
from torchwheel.system import Runner

AUDIO = {"2.9.0": "==2.9.0", "2.10.0": "==2.10.0", "2.11.0": ""}


@pytest.mark.parametrize(
    ("bounds", "torch", "expected"),
    [
        (AUDIO, "2.10.0", ("2.10.0", Fit.PINNED)),
        (AUDIO, "2.13.0", ("2.11.0", Fit.UNBOUNDED)),
        (AUDIO, "2.9.1", None),
        (AUDIO | {"2.11.1": ">=2.11"}, "2.13.0", ("2.11.1", Fit.ADMITTED)),
        (AUDIO | {"2.11.1": ">=2.11", "2.12.0": ""}, "2.13.0", ("2.11.1", Fit.ADMITTED)),
        ({"0.29.0": "==2.14.0", "0.29.1": ">=2.14.0"}, "2.14.0", ("0.29.0", Fit.PINNED)),
        ({"0.1": "", "0.2": ""}, "2.9.0", ("0.2", Fit.UNBOUNDED)),
        ({"0.1": "", "0.2": "==2.8.0"}, "2.9.0", None),
    ],
)
def test_the_strongest_promise_wins(bounds, torch, expected):
    table = {Version(release): SpecifierSet(bound) for release, bound in bounds.items()}

    choice = choose_release(table, table.get, Version(torch))

    assert (choice and (str(choice.release), choice.fit)) == expected


@pytest.fixture
def installer(index, settings, plan_of):
    def make(keys="", *, offline=False):
        (cell,) = plan_of(f'torch = "2.10.0"\n{keys}\n[targets.cpu]').cells
        source = Source(SourceKind.INDEX, cell.torch, str(cell.torch), f"{index.url}/whl/cpu")
        return Installer(cell, source, Uv(Runner(), dataclasses.replace(settings, offline=offline)))

    return make


def test_only_open_companions_that_apply_are_pinned(installer):
    asked = ["numpy", "TorchAudio", "torchcodec; sys_platform == 'darwin'", "torchvision"]

    pinned = installer('overrides = ["torchvision==0.29.1"]').with_companions(asked)

    assert pinned == [*asked, "torchaudio==2.10.0+cpu"]


def test_a_guess_is_noted_and_a_limit_settles_it(installer):
    limited, free = installer('companions = ["torchao==0.14.1", "torchaudio"]'), installer()

    assert limited.with_companions(["torchao"]) == ["torchao", "torchao==0.14.1+cpu"]
    assert not limited.uv.runner.log.notes
    assert free.with_companions(["torchao"]) == ["torchao", "torchao==0.18.0+cpu"]
    assert "no torchao says that it suits torch 2.10.0" in free.uv.runner.log.notes[0]


def test_a_second_choice_costs_one_page_and_offline_none(installer, index):
    first = installer().with_companions(["torchaudio"])
    index.requests.clear()

    assert installer().with_companions(["torchaudio"]) == first
    assert installer(offline=True).with_companions(["torchaudio"]) == first
    assert index.requests == ["/whl/cpu/torchaudio/"]


def test_a_pin_for_another_torch_is_refused(installer):
    with pytest.raises(BuildError, match=r"has no torchvision==0\.24\.0 for torch 2\.10\.0\+cpu"):
        installer().with_companions(["torchvision==0.24.0"])


class _Mirror(BaseHTTPRequestHandler):
    """Serves one wheel, and no metadata beside it."""

    def do_GET(self):
        body, wanted = self.server.wheel, re.findall(r"\d+", self.headers["Range"] or "")
        self.server.logins.add(self.headers["Authorization"])
        if self.path.endswith(".metadata"):
            self.send_error(404)
            return
        if wanted and self.server.has_ranges:
            first, last = map(int, wanted)
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {first}-{last}/{len(body)}")
            body = body[first : last + 1]
        else:
            self.send_response(200)
        self.end_headers()
        self.server.sent += len(body)
        with contextlib.suppress(ConnectionError):
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(tmp_path):
    wheel = make_wheel(tmp_path, "big", "1", {"big.so": os.urandom(2 << 20)}, requires=["torch==2"])
    with HTTPServer(("127.0.0.1", 0), _Mirror) as server:
        server.wheel, server.sent, server.logins, server.has_ranges = (
            wheel.read_bytes(),
            0,
            set(),
            True,
        )
        server.host = f"127.0.0.1:{server.server_port}"
        page = f"http://{server.host}/"
        server.listed = ListedWheel(
            wheel.name, f"{page}{wheel.name}", {}, page, Version("1"), (), frozenset()
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("has_ranges", [True, False])
def test_metadata_is_read_from_a_mirror_that_serves_none(mirror, settings, has_ranges):
    mirror.has_ranges = has_ranges

    (requirement,) = files.requirements_of(mirror.listed, settings)

    assert str(requirement) == "torch==2"
    assert (mirror.sent < len(mirror.wheel) / 4) == has_ranges


def test_a_large_wheel_is_not_downloaded_for_its_metadata(mirror, settings, monkeypatch):
    mirror.has_ranges = False
    monkeypatch.setattr(files, "_LARGEST_DOWNLOAD", 1000)

    with pytest.raises(UnreachableError, match="neither"):
        files.requirements_of(mirror.listed, settings)


@pytest.mark.parametrize("is_same_host", [True, False])
def test_a_password_goes_only_to_the_host_that_it_is_for(mirror, index, settings, is_same_host):
    host = mirror.host if is_same_host else index.url.removeprefix("http://")

    listed = dataclasses.replace(mirror.listed, page=f"http://user:secret@{host}/big/")

    files.requirements_of(listed, settings)

    assert (mirror.logins != {None}) == is_same_host
