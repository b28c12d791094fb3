import tomllib
from dataclasses import dataclass

import pytest

from support.stubs import write_files
from torchwheel import cli


@dataclass
class Guessed:
    text: str
    output: str

    @property
    def keys(self):
        return tomllib.loads(self.text)

    @property
    def targets(self):
        return self.keys["targets"]

    def of_each_target(self, key):
        return [target.get(key) for target in self.targets.values()]


@pytest.fixture
def guess(tmp_path, monkeypatch, capsys):
    """What `init` writes and prints for a project of these files."""

    def run(files):
        monkeypatch.chdir(write_files(tmp_path, files))
        assert cli.run(["init"]) == 0
        return Guessed((tmp_path / "torchwheel.toml").read_text(), capsys.readouterr().out)

    return run
