import itertools

import pytest

from torchwheel.wheel import with_lief


@pytest.fixture
def lief_in_process(tmp_path, monkeypatch):
    """Saves each audit the start of a process, where that process is not what is tested."""
    from torchwheel.wheel.with_lief.worker import read

    logs = (tmp_path / f"{number}.log" for number in itertools.count())

    def read_all(files, platform):
        return (read(file, platform, next(logs)) for file in files)

    monkeypatch.setattr(with_lief, "read_all", read_all)
