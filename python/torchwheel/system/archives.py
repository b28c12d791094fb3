"""Unpack other people's archives."""

import zipfile
from pathlib import Path

# The standard library has `filter` only from 3.11.4 on.
from backports import tarfile  # type: ignore[attr-defined, unused-ignore]


def is_archive(path: Path) -> bool:
    return tarfile.is_tarfile(path) or zipfile.is_zipfile(path)


def unpack(path: Path, folder: Path) -> None:
    """Nothing lands outside `folder`. Raises ValueError."""
    try:
        if tarfile.is_tarfile(path):
            with tarfile.open(path) as tar:
                tar.extractall(folder, filter="data")
            return
        with zipfile.ZipFile(path) as archive:
            for entry in archive.infolist():
                file = Path(archive.extract(entry, folder))
                if entry.external_attr >> 16 & 0o100:  # zipfile forgets that it was a program
                    file.chmod(0o755)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
        raise ValueError(str(error)) from None
