import pytest

from support.advice import project_of


@pytest.fixture
def built_by(tmp_path, stub_env, index):
    """Makes a sound project with the backend of that name."""
    return lambda backend: project_of(backend, tmp_path, stub_env, index)
