"""The front page's script, which only a browser runs."""

import os
import shutil
import subprocess

import pytest

from support.delivered import deliver, offers_in, serving
from support.projects import Project

FLAGS = [
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
    "--disable-background-networking", "--disable-component-update",
    *["--no-sandbox"] * (os.geteuid() == 0),
]  # fmt: skip


@pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium on the PATH")
def test_the_commands_name_the_address_that_the_page_has(tmp_path):
    deliver(tmp_path, headers={"Summary": "<img src=pixel> INDEX_URL"})
    Project(tmp_path, dict(os.environ)).run("index", "www/it's $5 (or less)")

    with serving(tmp_path / "www") as (url, requests):
        page = f"{url}/it's $5 (or less)/index.html?query#cpu"
        command = [
            "chromium",
            *FLAGS,
            f"--user-data-dir={tmp_path / 'profile'}",
            "--dump-dom",
            page,
        ]
        shown = subprocess.check_output(command, text=True, timeout=300)

    (row,) = offers_in(shown)
    assert f"--find-links {url}/it%27s%20%245%20%28or%20less%29/cpu/demo/ " in row[-1]
    assert row[0] == "demo 1.0 <img src=pixel> INDEX_URL"
    assert not any("pixel" in path for path in requests)
