"""Put a set of requirements to uv in the one form that ties torch to its source.

That form is a pyproject with an explicit index. Naming an index on the command line would
let it serve every project, and the PyTorch index holds stale copies of many.
"""

from collections.abc import Sequence
from pathlib import Path

import tomlkit
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchwheel.indexes.client import IndexClient
from torchwheel.indexes.settings import IndexSettings, as_url, split_credentials
from torchwheel.indexes.sources import Source, SourceKind
from torchwheel.install.companions import comes_with_torch
from torchwheel.system import storage
from torchwheel.variants import facts


def write_request(
    folder: Path,
    source: Source,
    requirements: Sequence[str],
    settings: IndexSettings,
    overrides: Sequence[str],
) -> tuple[list[str], dict[str, str]]:
    """Write `folder/pyproject.toml`. Returns the options and environment that go with it."""
    client, links, env = IndexClient(settings, recall="unreachable"), [*settings.wheelhouses], {}
    indexes, tied = [], []
    if source.kind is not SourceKind.DEFAULT_INDEX:
        url, login = split_credentials(as_url(source.location))
        form = "simple" if source.kind is SourceKind.INDEX else "flat"
        indexes = [{"name": "torch", "url": url, "format": form, "explicit": True}]
        if login:
            env["UV_INDEX_TORCH_USERNAME"], env["UV_INDEX_TORCH_PASSWORD"] = login
        names = facts.companions() & {canonicalize_name(Requirement(t).name) for t in requirements}
        tied = ["torch", *(n for n in sorted(names) if comes_with_torch(n, source, client))]
    if source.kind is SourceKind.INDEX and source.torch.release.is_prerelease:
        # A nightly's triton is not on PyPI. A release's is, and with other hashes than here.
        page = f"{source.location}/triton/"
        links += [page] if client.reachable(page, "triton") else []
    env["UV_FIND_LINKS"] = ",".join(as_url(link).replace(",", "%2C") for link in links)
    dependencies = [source.requirement, *requirements]
    document = {
        "project": {"name": "torchwheel-request", "version": "0", "dependencies": dependencies},
        "tool": {"uv": {"index": indexes, "sources": {name: {"index": "torch"} for name in tied}}},
    }
    storage.write_atomically(folder / "pyproject.toml", tomlkit.dumps(document))
    # Relative names, because uv splits some of these values at spaces.
    arguments = ["--directory", str(folder)]
    if overrides:
        storage.write_atomically(folder / "overrides.txt", "\n".join(overrides))
        arguments += ["--overrides", "overrides.txt"]
    return arguments, {name: value for name, value in env.items() if value}
