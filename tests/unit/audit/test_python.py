"""What the audit makes of a wheel's Python files, without running them."""

import pytest

from support.binaries import audit, found, library, wheel
from support.stubs import PLATFORM
from torchwheel.audit.python import interpreters, package, syntax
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
        ({"demo/_impl/__init__.py": NEW, "demo/__init__.py": "from ._impl.core import f"}, "error"),
        ({"demo/new.py": b"# coding: latin-1\n# \xe9\n" + NEW.encode()}, "error"),
        ({"demo/__init__.py": "print 'x'"}, "error"),
        ({"demo/_new.py": NEW}, "warning"),
        (
            {"demo/new.py": "import demo.a", "demo/a.py": NEW, "demo/__init__.py": GUARDED},
            "warning",
        ),
        ({"demo/new.py": NEW, "demo/__init__.py": GUARDED}, "warning"),
        ({"demo/examples/new.py": NEW}, None),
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


def test_a_template_hides_nothing_in_the_files_after_it(tmp_path):
    files = {"demo/a.py": "'''{{ open", "demo/b.py": NEW, "demo/c.py": b"\xe9", "demo/d.py": NEW}
    result = audit(wheel(tmp_path, None, files))
    assert [finding.member for finding in result.findings] == ["demo/b.py", "demo/d.py"]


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
        ("ctypes.CDLL('_C.so'); importlib.import_module('demo._C')", "PyLong_FromLong", "error"),
        ("_C = import_extension('_C')", "PyLong_FromLong", "error"),
    ],
)
def test_a_misnamed_module_is_an_error_if_it_is_imported(tmp_path, code, call, severity):
    path = wheel(tmp_path, library(call, defines=("PyInit_ops",)), {"demo/__init__.py": code})
    assert found(audit(path)).get("init-name") == severity


@pytest.mark.parametrize(
    ("entry", "rules"),
    [("PyInit_demo", {}), ("PyInit___init__", {"init-name": "error", "no-package": "error"})],
)
def test_a_compiled_init_goes_by_the_name_of_its_package(tmp_path, entry, rules):
    files = {"demo/__init__.so": library(defines=(entry,))}
    files |= {"demo/__init__.py": None, "demo/_C.so": None}
    assert found(audit(wheel(tmp_path, None, files))) == rules


def test_a_requires_python_that_excludes_the_tag_is_named_as_the_fault(tmp_path):
    def audited(allowed):
        metadata = f"Requires-Python: {allowed}"
        requires = [f"torch==2.10.0\n{metadata}"]
        return audit(wheel(tmp_path, requires=requires, tag=f"cp311-cp311-{PLATFORM}"))

    result = audited(">=3.12")
    assert found(result) == {"metadata-mismatch": "error"}
    assert "Requires-Python >=3.12, which excludes every Python" in result.findings[0].message
    assert result.verdicts == {"2.10.0+cu128": "links"}
    assert found(audited(">=3.11")) == {}


def test_a_tag_for_another_interpreter_does_not_hide_the_requirement_on_torch(tmp_path):
    result = audit(wheel(tmp_path, tag=f"pp311-pypy311_pp73-{PLATFORM}"))
    assert found(result) == {"torch-unknown": "warning"}


def test_an_attribute_of_a_librarys_name_is_no_import_of_it(tmp_path):
    files = {"demo/__init__.py": "_C = torch.ops.demo", "demo/nn.py": "from . import _C"}
    assert found(audit(wheel(tmp_path, None, files))) == {}


def test_each_file_is_parsed_once(tmp_path, monkeypatch):
    parsed, uses_in = [], package.uses_in
    monkeypatch.setattr(package, "uses_in", lambda *it: parsed.append(it[0]) or uses_in(*it))
    files = {f"demo/m{n}/__init__.py": "from .model import f" for n in range(300)}
    files |= {f"demo/m{n}/model.py": NEW for n in range(300)}
    assert [it.severity for it in audit(wheel(tmp_path, None, files)).findings] == ["error"] * 300
    assert len(parsed) == len(set(parsed))


@pytest.mark.parametrize(("oldest", "rules"), [(10, {}), (11, {"python-tag": "error"})])
def test_a_wheel_may_have_a_module_for_each_python(tmp_path, oldest, rules):
    files = {f"demo/_x.cpython-3{n}-x86_64-linux-gnu.so": library() for n in range(oldest, 15)}
    assert found(audit(wheel(tmp_path, None, files))) == rules


def test_the_exports_of_every_python_that_torch_runs_on_are_shipped():
    assert interpreters._exports()[0] == interpreters.with_torch()


@pytest.mark.parametrize(
    ("importer", "severity", "requirement"),
    [
        ("from .nn import fused", "error", ",<2.16.0"),
        ("def late():\n    from .nn import fused", "warning", "torch>=2.15"),
        ("", "warning", "torch>=2.15"),
    ],
)
def test_a_dropped_name_is_an_error_if_the_packages_import_meets_it(
    tmp_path, importer, severity, requirement
):
    files = {
        "demo/__init__.py": importer,
        "demo/nn/__init__.py": "from demo.nn._jit import fused",
        "demo/nn/_jit.py": "import torch\nfused = torch.jit.script",
    }
    result = audit(wheel(tmp_path, None, files, requires=["torch>=2.15"]))
    assert found(result) == {"torch-name": severity}
    assert result.advice.requirement.endswith(requirement)
