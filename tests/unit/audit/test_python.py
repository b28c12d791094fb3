"""What the audit makes of a wheel's Python files, without running them."""

import pytest

from support.binaries import audit, found, library, wheel
from support.stubs import PLATFORM
from torchwheel.audit import pythons, syntax
from torchwheel.wheel import archive

NEW = "def pick(x, index):\n    return x[..., *index]\n"  # since 3.11
GUARDED = "import sys\nif sys.version_info >= (3, 11):\n    from . import new\n"
BY_SPEC = "spec = importlib.util.spec_from_file_location('ops', here / '_C.so')"
FORESEEN = "try:\n    import demo._C\nexcept ImportError:\n    pass\n"


@pytest.mark.parametrize(
    ("files", "severity"),
    [
        ({"demo/__init__.py": NEW}, "error"),
        ({"demo/__init__.py": "\ufeff" + NEW.replace("\n", "\r\n")}, "error"),
        ({"demo/new.py": NEW}, "error"),
        ({"demo/_new.py": NEW, "demo/__init__.py": "from ._new import pick"}, "error"),
        ({"demo/_new.py": NEW}, "warning"),
        ({"demo/new.py": NEW, "demo/__init__.py": GUARDED}, "warning"),
        ({"demo/examples/new.py": NEW}, "warning"),
        ({"demo/template.py": "def {{ name }}(): pass"}, None),
    ],
)
def test_new_syntax_is_an_error_if_users_would_meet_it(tmp_path, files, severity):
    assert found(audit(wheel(tmp_path, None, files))).get("requires-python") == severity


@pytest.mark.parametrize(
    "options", [{"tag": f"cp311-abi3-{PLATFORM}"}, {"requires": ["torch==2.16.0"]}]
)
def test_a_python_that_the_tag_or_torch_rules_out_does_not_count(tmp_path, options):
    assert found(audit(wheel(tmp_path, None, {"demo/new.py": NEW}, **options))) == {}


def test_syntax_that_could_not_be_checked_is_said_to_be(tmp_path, monkeypatch):
    path = wheel(tmp_path, None, {"demo/new.py": NEW})
    monkeypatch.setattr(syntax, "find_ruff_bin", lambda: str(tmp_path / "absent"))
    assert "ruff could not be run" in audit(path).not_checked[0]
    monkeypatch.setattr(archive, "MOST_SOURCE_BYTES", 10)
    assert "its Python files" in audit(wheel(tmp_path, None, {"demo/a.py": NEW * 9})).not_checked[0]


@pytest.mark.parametrize(
    ("code", "call", "severity"),
    [
        (BY_SPEC, "PyLong_FromLong", None),
        ("torch.ops.load_library(here / '_C.so')", "PyModule_Create2", None),
        (FORESEEN, "PyModule_Create2", "warning"),
        (FORESEEN, "PyLong_FromLong", "error"),
        ("from demo._C import (\n    run,\n)", "PyModule_Create2", "error"),
        ("importlib.import_module('demo._C')", "PyLong_FromLong", "error"),
    ],
)
def test_a_misnamed_module_is_an_error_if_it_is_imported(tmp_path, code, call, severity):
    path = wheel(tmp_path, library(call, defines=("PyInit_ops",)), {"demo/__init__.py": code})
    assert found(audit(path)).get("init-name") == severity


@pytest.mark.parametrize(("oldest", "rules"), [(10, {}), (11, {"python-tag": "error"})])
def test_a_wheel_may_have_a_module_for_each_python(tmp_path, oldest, rules):
    files = {f"demo/_x.cpython-3{n}-x86_64-linux-gnu.so": library() for n in range(oldest, 15)}
    assert found(audit(wheel(tmp_path, None, files))) == rules


def test_the_exports_of_every_python_that_torch_runs_on_are_shipped():
    assert pythons._exports()[0] == pythons.with_torch()
