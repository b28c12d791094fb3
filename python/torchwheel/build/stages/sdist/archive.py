"""Open an sdist, and pack one so that the same files always give the same bytes."""

import gzip
import tarfile
import tempfile
from pathlib import Path

from torchwheel.errors import BuildError


def unpack(sdist: Path, tree: Path) -> Path:
    """Make `tree`, which must not exist, the sdist's top folder."""
    tree.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=tree.parent) as scratch:
        try:
            with tarfile.open(sdist) as archive:
                archive.extractall(scratch, filter="data")
        except tarfile.TarError as error:
            fix = "leave out links that point outside the project; pip refuses them"
            raise BuildError(f"{sdist.name} cannot be unpacked: {error}", fix=fix) from None
        tops = list(Path(scratch).iterdir())
        if len(tops) != 1 or not (tops[0] / "PKG-INFO").is_file():
            problem = f"{sdist.name} is not one folder with a PKG-INFO, as an sdist must be"
            raise BuildError(problem, fix="upgrade the backend in [build-system]")
        return tops[0].rename(tree)


def pack(tree: Path, sdist: Path, time: int) -> Path:
    """An upload can then be resumed from another machine, whose sdist has the same hash."""

    def normalised(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.mtime, entry.mode = time, 0o755 if entry.mode & 0o100 else 0o644
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return entry

    with (
        gzip.GzipFile(sdist, "wb", mtime=time) as stream,
        tarfile.open(fileobj=stream, mode="w", format=tarfile.PAX_FORMAT) as archive,
    ):
        archive.add(tree, sdist.name.removesuffix(".tar.gz"), filter=normalised)  # in sorted order
    return sdist
