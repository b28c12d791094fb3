"""What `init` makes of a project that is also built for ROCm or XPU."""

import pytest

from support.stubs import write_files
from torchwheel import cli
from torchwheel.plan import load_plan

PYPROJECT = '[project]\nname = "demo"\nversion = "1"\ndependencies = ["torch==2.13.0{}"]\n'


@pytest.mark.parametrize(
    ("family", "label", "target"),
    [("rocm", "+rocm7.1", "rocm7.1"), ("rocm", "", "rocmX.Y"), ("xpu", "", "xpu")],
)
def test_a_target_is_offered_for_its_pyproject(tmp_path, monkeypatch, family, label, target):
    own = {f"pyproject_{family}.toml": PYPROJECT.format(label)}
    monkeypatch.chdir(write_files(tmp_path, {"pyproject.toml": PYPROJECT.format(""), **own}))
    assert cli.run(["init"]) == 0
    assert (tmp_path / "torchwheel.toml").read_text().endswith(f"\n# [targets.{target}]\n")
    assert [cell.target.name for cell in load_plan(tmp_path).cells] == ["cpu"]
