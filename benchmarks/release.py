"""`release` after `build`: what the trial of the sdist compiles, beside the same with no cache."""

import argparse
import contextlib
import http.server
import re
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from generated import write_project
from measure import TORCHWHEEL, print_table, run, spread

from torchwheel.system import storage
from torchwheel.toolchain.caches import Ccache

COMMIT = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.org", "commit", "-qm."]


class NoProject(http.server.BaseHTTPRequestHandler):
    """An index on which nothing is published."""

    def do_GET(self) -> None:
        self.send_error(404)

    def log_message(self, *_: object) -> None:
        pass


@contextlib.contextmanager
def empty_index() -> Iterator[str]:
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), NoProject) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/simple"
        server.shutdown()


def trial(folder: Path, index: str, cache: str) -> tuple[float, int]:
    """Its seconds, and the files that the cache had."""
    for sdist in folder.glob("dist/*.tar.gz"):
        sdist.unlink()
    chosen = {"TORCHWHEEL_COMPILER_CACHE": cache}
    run([*TORCHWHEEL, "release", "--check-url", index], folder, chosen)
    (log,) = folder.glob(".torchwheel/logs/*sdist*")
    (work,) = folder.glob(".torchwheel/work/*sdist*/")
    (seconds,) = re.findall(r"^=== build from .*: ([\d.]+) s$", log.read_text(), re.MULTILINE)
    return float(seconds), Ccache(work, "").usage().hits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=3)
    arguments, trials = parser.parse_args(), defaultdict(list)
    with tempfile.TemporaryDirectory(dir=storage.cache_folder().parent) as name:
        write_project(folder := Path(name), arguments.files)
        for command in (["git", "init"], ["git", "add", "."], COMMIT, [*TORCHWHEEL, "build"]):
            run(command, folder)
        with empty_index() as index:
            for cache in ("ccache", "none") * arguments.rounds:
                trials[cache].append(trial(folder, index, cache))
    rows = []
    for cache, each in trials.items():
        seconds, hits = zip(*each, strict=True)
        rows.append([cache, f"{arguments.files - min(hits)} of {arguments.files}", spread(seconds)])
    print_table(["compiler cache", "files compiled again", "the build from the sdist"], rows)


if __name__ == "__main__":
    main()
