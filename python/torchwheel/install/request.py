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
    indexes, env = [], {"UV_FIND_LINKS": ",".join(map(as_url, settings.wheelhouses))}
    for name, (place, form) in _indexes(source).items():
        url, login = split_credentials(as_url(place))
        indexes.append({"name": name, "url": url, "format": form, "explicit": name == "torch"})
        if login:
            env[f"UV_INDEX_{name.upper()}_USERNAME"] = login[0]
            env[f"UV_INDEX_{name.upper()}_PASSWORD"] = login[1]
    names = {canonicalize_name(Requirement(text).name) for text in requirements}
    client = IndexClient(settings, recall="unreachable")
    companions = [
        n for n in sorted(names & facts.companions()) if comes_with_torch(n, source, client)
    ]
    tied = ["torch", *companions] if indexes else []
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


def _indexes(source: Source) -> dict[str, tuple[str, str]]:
    """Each index by name: where it is, and its format."""
    if source.kind is SourceKind.DEFAULT_INDEX:
        return {}
    indexes = {"torch": (source.location, "simple" if source.kind is SourceKind.INDEX else "flat")}
    if source.has_triton:
        # Only direct requirements can be tied to an index, but one project's page is a flat index.
        indexes["triton"] = (f"{source.location}/triton/", "flat")
    return indexes
