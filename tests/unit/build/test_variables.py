"""Which variables reach a build, and which of them another machine is held to."""

import pytest

from support.stubs import write_files
from torchwheel.build.variables import Variables

CODE = "USE_FAST_PATH MAX_TOKENS CUDA_DEBUG SDK HF_TOKEN GITHUB_JOB f'{prefix}_FP8' MAKEFLAGS"


@pytest.mark.parametrize(
    ("name", "value", "kind"),
    [
        ("CMAKE_ARGS", "-DFOO_DIR=/usr", "setting"),
        ("USE_FAST_PATH", "1", "setting"),
        ("MAX_TOKENS", "1", "setting"),
        ("CUDA_DEBUG", "1", "setting"),
        ("SDK", "/made/up/sdk", "machine"),
        ("HF_TOKEN", "1", "machine"),
        ("GITHUB_JOB", "1", "machine"),
        ("DEMO_FP8", "1", "machine"),
        ("CCACHE_REMOTE_STORAGE", "1", "access"),
        ("MAKEFLAGS", "-j8", "withheld"),
        ("PYTORCH_CUDA_ALLOC_CONF", "1", "withheld"),
        ("GITHUB_PATH", "/a", "withheld"),
        ("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "1", "withheld"),
    ],
)
def test_each_kind(tmp_path, monkeypatch, name, value, kind):
    monkeypatch.setenv(name, value)

    found = Variables.read_by([(write_files(tmp_path, {"gen.py": CODE}), "gen.py")])

    places = {"setting": found.settings, "machine": found.of_the_machine, "access": found.environ()}
    assert next((it for it, names in places.items() if name in names), "withheld") == kind
