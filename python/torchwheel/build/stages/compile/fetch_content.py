"""Hand a build its sources, whatever the backend, and keep it from the network when offline."""

import re
from collections.abc import Mapping
from pathlib import Path

from torchwheel.errors import BuildError
from torchwheel.plan.config.sources import cmake_variable
from torchwheel.system import Completed
from torchwheel.toolchain.cmake import literal, with_toolchain_file

# It has no port, so each program gives up before it opens a socket, and CMake does not try again.
_NO_PROXY_SERVER = "http://torchwheel-offline:no-network"
_REFUSED = re.compile(
    r"torchwheel-offline|no-network|Unsupported proxy|transport '\w+' not allowed"
)
_BEING_FETCHED = re.compile(r"Build step for (\S+) failed|/fc-(?:stamp|tmp)/([^/\s]+)/")


def with_sources(env: dict[str, str], sources: Mapping[str, Path], work: Path) -> dict[str, str]:
    if not sources:
        return env
    variables = {cmake_variable(name): str(folder) for name, folder in sources.items()}
    lines = [f'set({name} {literal(it)} CACHE PATH "" FORCE)' for name, it in variables.items()]
    return with_toolchain_file(env | variables, work / "sources.cmake", lines)


def without_network(env: dict[str, str]) -> dict[str, str]:
    """It stops what follows the usual variables: CMake, git, curl, pip, cargo and Python."""
    kept = {name: value for name, value in env.items() if not name.lower().endswith("_proxy")}
    names = [f"{scheme}_proxy" for scheme in ("http", "https", "ftp", "all")]
    proxies = dict.fromkeys([*names, *map(str.upper, names)], _NO_PROXY_SERVER)
    return kept | proxies | {"GIT_ALLOW_PROTOCOL": "file", "CARGO_NET_OFFLINE": "true"}


def failed_download(done: Completed, *, offline: bool) -> BuildError | None:
    """The error for a build that failed because it could not download something."""
    names = [either or other for either, other in _BEING_FETCHED.findall(done.output)]
    is_refused = offline and _REFUSED.search(done.output)
    if not is_refused and not (names and re.search("download failed|Failed to clone", done.output)):
        return None
    name = names[-1] if names else "NAME"
    return BuildError(
        f"the build tries to download {name if names else 'something'}",
        cause="this run is offline" if offline else "the download failed",
        fix=f"declare it as [sources.{name}], with `git` and `rev`, `url` and `sha256`, or `path`; "
        "it is then fetched once, and cached",
    )
