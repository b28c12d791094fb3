"""Where a CI runner can get the torchwheel that is running. It is not on PyPI."""

import json
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname


def direct_url() -> dict[str, Any]:
    """What the installer noted of this install's source (PEP 610), if it noted anything."""
    try:
        noted = json.loads(metadata.distribution("torchwheel").read_text("direct_url.json") or "")
    except (metadata.PackageNotFoundError, ValueError):
        return {}
    return noted if isinstance(noted, dict) else {}


def source_for_runners(noted: dict[str, Any], repository: Path) -> str | None:
    """An argument for `pip install`, run at the repository's top. None if only we can reach it."""
    url = urlsplit(noted.get("url", ""))
    subdirectory, vcs = noted.get("subdirectory", ""), noted.get("vcs_info")
    if url.scheme == "file":
        path, top = Path(url2pathname(url.path), subdirectory).resolve(), repository.resolve()
        if not path.is_relative_to(top):
            return None
        return "." if path == top else f"./{path.relative_to(top)}"  # never a bare name
    if not url.netloc or url.query:  # a query can be a token, and the URL is no good without it
        return None
    user, _, host = url.netloc.rpartition("@")
    address = f"{url.scheme}://{'git@' * (user == 'git')}{host}{url.path}"
    # At one commit, because a wheel counts as stale if another torchwheel built it.
    pinned = f"{vcs['vcs']}+{address}@{vcs['commit_id']}" if vcs else address
    return pinned + f"#subdirectory={subdirectory}" * bool(subdirectory)
