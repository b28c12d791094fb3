"""What the report tells someone who is new to it."""

import shlex

import pytest

from support.binaries import (
    CLASSIC,
    CLASSIC_SINCE_2_10,
    IN_EVERY_TORCH,
    SINCE_2_10,
    SINCE_2_13,
    audit,
    library,
    wheel,
    words,
)
from torchwheel.cli.report.audit import markdown_report, print_report
from torchwheel.errors import ExitStatus

BORROWED = "_ZSt28__throw_bad_array_new_lengthv"
LINUX = "py3-none-linux_x86_64"


@pytest.fixture
def report(capsys, monkeypatch):
    monkeypatch.delenv("COLUMNS", raising=False)

    def printed(result, *, in_full=False):
        print_report([result], in_full=in_full)
        return capsys.readouterr().out

    return printed


@pytest.mark.parametrize(
    ("calls", "declared", "is_open", "reason"),
    [
        ((IN_EVERY_TORCH,), "torch", True, "uses the stable ABI"),
        ((), "torch", True, "uses none of torch's API"),
        ((BORROWED,), "torch", False, "may drop the libstdc++ symbols"),
        ((BORROWED,), "torch>=2.10", True, "may drop the libstdc++ symbols that it borrows"),
        ((BORROWED,), "torch==2.10.0", False, "as declared"),
    ],
)
def test_the_advice_gives_a_true_reason(tmp_path, calls, declared, is_open, reason):
    advice = audit(wheel(tmp_path, library(*calls), requires=[declared], tag=LINUX)).advice
    assert reason in advice.reason
    assert ("<" not in advice.requirement and "==" not in advice.requirement) == is_open


@pytest.mark.parametrize("in_full", [False, True])
def test_the_offered_waivers_are_enough(tmp_path, report, in_full):
    path = wheel(tmp_path, library(CLASSIC_SINCE_2_10), requires=["torch>=2.9"])
    lines = report(audit(path), in_full=in_full).splitlines()
    offered = [it for line in lines for it in shlex.split(line.partition(" waive: ")[2])]
    assert offered == ["torch-symbol:demo/_C.so", "classic-abi-range"]
    assert audit(path, waive=offered).status is ExitStatus.OK


def test_symbols_that_came_at_different_times_each_say_where_they_are_missing(tmp_path):
    said = words(audit(wheel(tmp_path, library(SINCE_2_10, SINCE_2_13), requires=["torch>=2.9.1"])))
    assert "needs 2 symbols, some or all of them not found in torch 2.9.1 to " in said
    assert f"{SINCE_2_10}  (missing on 2.9.1+cu128; in 2.10.0 to 2.16.0)" in said


def test_every_classic_symbol_is_listed(tmp_path):
    path = wheel(tmp_path, library(CLASSIC, CLASSIC_SINCE_2_10), requires=["torch>=2.10"])
    (found,) = audit(path).findings
    assert "(2 symbols)" in found.message
    assert len(found.details) == 2


def test_a_folder_that_cannot_be_imported_is_stray(tmp_path):
    stray = ["sota-check/run.sh", "sota-implementations/a/b.py"]
    usual = ["demo-stubs/a.pyi", "demo.libs/notes", "demo-1.0.data/scripts/run", "a-b.pth"]
    files = dict.fromkeys([*stray, *usual], "") | {"demo-libs/liba.so": library(IN_EVERY_TORCH)}
    findings = audit(wheel(tmp_path, None, files)).findings
    assert [it.member for it in findings] == ["sota-check", "sota-implementations"]
    assert "find_packages(include=" in findings[0].fix


def test_a_pure_wheel_is_not_said_to_link(tmp_path, report):
    path = wheel(tmp_path, None, {"demo/_C.so": None}, tag="py3-none-any")
    said = report(result := audit(path))
    assert "links on" not in said
    assert "| links |" not in markdown_report([result], in_full=False)
    assert "pure Python on purpose" in said
    assert "waive: no-binary" in said
    assert audit(path, waive=["no-binary"]).status is ExitStatus.OK


def test_it_says_where_to_look_up_a_finding_if_there_is_one(tmp_path, report):
    assert "rules.md" not in report(audit(wheel(tmp_path)))
    assert "docs/reference/rules.md" in report(audit(wheel(tmp_path, requires=[])))
