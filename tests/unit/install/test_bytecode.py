"""Bytecode that venvs share."""

from support.stubs import write_files
from torchwheel.install.bytecode import share_standard_library


def test_the_standard_library_starts_with_the_bytecode_that_it_came_with(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHWHEEL_CACHE_DIR", str(tmp_path / "cache"))
    compiled = [
        "__pycache__/os.pyc",
        "json/__pycache__/tool.pyc",
        "site-packages/__pycache__/a.pyc",
    ]
    library = write_files(tmp_path / "python/lib/python3.11", dict.fromkeys(compiled, "code"))

    share_standard_library(tmp_path / "prefix", tmp_path / "python/bin/python", "3.11")

    seen = tmp_path / "prefix" / library.relative_to("/")
    found = {str(path.relative_to(seen)): path.read_text() for path in seen.rglob("*.pyc")}
    assert found == {"os.pyc": "code", "json/tool.pyc": "code"}
