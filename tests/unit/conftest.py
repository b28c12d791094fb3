import pytest

from support.stubs import write_files
from torchwheel.plan import load_plan
from torchwheel.plan.config.reader import ConfigError

PYPROJECT = '[project]\nname = "demo"\nversion = "1"\n'


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TORCHWHEEL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def plan_of(tmp_path):
    """Plan a configuration, given as text or bytes, beside a pyproject and any other files."""

    def plan(config, files=None):
        given = {"pyproject.toml": PYPROJECT, "torchwheel.toml": config} | (files or {})
        return load_plan(write_files(tmp_path, given))

    return plan


@pytest.fixture
def problems_of(plan_of):
    def problems(config, files=None):
        with pytest.raises(ConfigError) as caught:
            plan_of(config, files)
        return [str(problem) for problem in caught.value.problems]

    return problems
