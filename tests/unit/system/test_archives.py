"""Unpacking on a Python whose `tarfile` has no `filter`, such as Debian 12's."""

import tarfile

import pytest

from torchwheel.system.archives import unpack


@pytest.fixture
def archive_of(tmp_path, monkeypatch):
    extractall = tarfile.TarFile.extractall

    def without_filter(self, path):
        extractall(self, path)

    monkeypatch.setattr(tarfile.TarFile, "extractall", without_filter)

    def make(member):
        with tarfile.open(path := tmp_path / "a.tar.gz", "w:gz") as tar:
            tar.addfile(tarfile.TarInfo(member))
        return path

    return make


def test_an_sdist_is_unpacked(archive_of, tmp_path):
    unpack(archive_of("demo/setup.py"), tmp_path / "out")

    assert (tmp_path / "out/demo/setup.py").is_file()


def test_nothing_lands_outside_the_folder(archive_of, tmp_path):
    with pytest.raises(ValueError, match="outside"):
        unpack(archive_of("../escaped"), tmp_path / "out")

    assert not (tmp_path / "escaped").exists()
