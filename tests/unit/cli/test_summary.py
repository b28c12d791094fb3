"""The summary of a build, from made-up results."""

import re
from dataclasses import replace

import pytest

from torchwheel.build.changes import Change
from torchwheel.build.records import Record
from torchwheel.build.result import Result
from torchwheel.cli.report import build as report
from torchwheel.cli.report.lines import folded
from torchwheel.cli.report.scopes import patterns_for
from torchwheel.errors import BuildError
from torchwheel.plan import Check, CheckId, checks_of

MATRIX = """
torch = {torch}
python = {python}
destination = "index"
smoke = "pyproject.toml"
test-command = "pytest"
[targets.cpu]
[targets.cu130]
archs = ["9.0"]
"""
FIVE_PYTHONS = {"torch": ["2.12.0", "2.13.0"], "python": ["3.10", "3.11", "3.12", "3.13", "3.14"]}
FIVE_TORCHES = {
    "torch": ["2.10.0", "2.11.0", "2.12.0", "2.12.1", "2.13.0"],
    "python": ["3.11", "3.12"],
}
GAPS = {
    CheckId.GPU: ("the kernels on a GPU", "no GPU here"),
    CheckId.OLD_CPU: ("the oldest processor", "it is left to `torchwheel test` and `release`"),
}


def built(cell, notes=()):
    version = f"1.0+{cell.target.name}torch{cell.torch.release}"
    file = f"demo-{version}-{cell.python_tag}-{cell.python_tag}-manylinux_2_28_x86_64.whl"
    checks = [
        (it.not_run(*GAPS[it]) if it in GAPS else it.passed(f"the {it}")).on(cell)
        for it in checks_of(cell, with_shared=True)
    ]
    changes = [
        Change("Version", "1.0", version),
        Change("Requires-Dist", "torch", f"torch=={cell.torch.release}"),
        Change("Tag", "a-b-linux_x86_64", "a-b-manylinux_2_28_x86_64"),
    ]
    devices = ["cpu", "cuda"] if cell.accelerator.has_gpu else ["cpu"]
    record = Record(
        file, "0", 90_000, "extension", "demo", version, cell.target.name, str(cell.torch),
        "a" * 40, dirty=False, locked=False, inputs="", changes=changes,
        operators={"demo::swiglu": devices},
    ).adding(cells=[cell.id], checks=checks, notes=notes)  # fmt: skip
    return Result((cell,), cell, [record], checks, pip_arguments=f"torch=={cell.torch}", seconds=12)


def failed(cell, root, said="no_such_name"):
    tree = root / ".torchwheel/work" / cell.id / "tree"
    evidence = f"{tree}/pyproject.toml:2:9: error: '{said}' undeclared"
    error = BuildError("the build failed", evidence=evidence, cause="a typo", fix="correct it")
    result = Result((cell,), cell, error=error, log=root / f"{cell.id}.log")
    result.mark_the_rest_not_run()
    return result


@pytest.fixture
def cells(plan_of):
    return plan_of(MATRIX.format(**FIVE_PYTHONS)).cells


@pytest.fixture
def shown(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.chdir(tmp_path)

    def show(results, **options):
        report.print_summary(results, **options)
        return capsys.readouterr().out

    return show


@pytest.mark.parametrize("matrix", [FIVE_PYTHONS, FIVE_TORCHES])
def test_twenty_green_cells_fit_on_a_screen(plan_of, shown, matrix):
    cells = plan_of(MATRIX.format(**matrix)).cells

    *lines, install = (text := shown([*map(built, cells)])).splitlines()

    assert len(cells) == 20
    assert len(lines) + 2 < 24, text  # the terminal folds the command, and then comes the prompt
    assert max(map(len, lines)) <= 80, text
    assert re.fullmatch(r"  install +pip install dist/\S+\.whl torch==2\.13\.0\+cpu", install)
    assert sum(map(int, re.findall(r"(?m)^\S+\* \((\d+)\) ", text))) == 20
    assert text.count("no GPU here") == text.count("the oldest processor") == 1
    assert "demo::swiglu (cpu, cuda), in cu130-torch*" in text
    assert "demo-1.0+*-*-*-manylinux_2_28_x86_64.whl" in text


def test_a_note_is_said_once_with_the_cells_that_have_it(cells, shown):
    notes = {"3.10": ["shared", "rare"]}
    own = "it requires torch=={}, and not torch 2.1+{}".format

    text = shown(
        [
            built(it, [*notes.get(it.python, ["shared"]), own(it.torch.release, it.target.name)])
            for it in cells
        ]
    )

    assert re.findall(r"note +(.*)", text) == [
        "shared",
        "rare, in *-cp310",
        "it requires torch==*, and not torch 2.1+*",
    ]


def test_all_shows_every_cell_and_wheel(cells, shown):
    results = [*map(built, cells)]

    text = shown(results, in_full=True)

    assert all(f"\n{it.cells[0].id} " in text and it.records[0].file in text for it in results)
    assert text.count("pip install") == 20


def test_each_mark_of_the_grid(cells, shown):
    result = built(cell := cells[-1])
    gap = CheckId.IMPORT.left_out("import demo.extra", "it needs jax").on(cell)
    checks = [replace(it, emulated=it.id == "smoke") for it in result.checks if it.id != "tests"]
    result.checks = [*checks, gap, Check("tests", "failed", reason="1 failed").on(cell)]
    result.records, result.error = [], BuildError("the tests failed")

    titles, row, other = shown([result, built(cells[0])]).splitlines()[1:4]

    assert dict(zip(titles.split(), row.split(), strict=True)) == {
        "cell": cell.id, "audit": "ok", "import": "part", "smoke": "emu", "glibc": "ok",
        "old-cpu": "skip", "tests": "FAIL", "gpu": "skip",
    }  # fmt: skip
    assert other.endswith(" -")


def test_a_failure_that_is_no_checks_shows_in_the_grid(cells, shown):
    result = replace(built(cells[0]), records=[], error=BuildError("the disk is full"))

    assert f"{cells[0].id}  FAILED between" in shown([result, built(cells[1])])


def test_a_failure_of_many_cells_is_said_once_and_last(cells, shown, tmp_path):
    odd, *alike = (it for it in cells if it.target.name == "cpu")
    results = [failed(odd, tmp_path, "other"), *(failed(it, tmp_path) for it in alike)]

    text = shown(results + [built(it) for it in cells if it.target.name != "cpu"])

    assert text.count("no_such_name") == text.count("'other'") == 1
    assert "(9 cells)" in text
    assert "\n      pyproject.toml:2:9: error" in text
    assert text.index("pip install") < text.index("error:")
    assert text.endswith(f"cause: a typo\n    fix:   correct it\n    log:   {alike[0].id}.log\n")
    places = [it.place for it in report.findings_of(results)]
    assert places == ["pyproject.toml:2"] * 2


@pytest.mark.parametrize(
    ("evidence", "place"),
    [
        ("{root}/.torchwheel/work/a/tree/k.cu(7): error: identifier is undefined", "k.cu:7"),
        (
            "k.cu:1:2: warning: unused\n/usr/include/stdio.h:3:4: error: no\nk.cu:5:6: error",
            "k.cu:5",
        ),
        ("CMake Error at k.cu:10 (instal):", "k.cu:10"),
        ('File "{root}/k.cu", line 2, in <module>', "k.cu:2"),
        ("E   assert 1 == 2\n../{root.name}/k.cu:2: AssertionError", "k.cu:2"),
        ("{root}/.torchwheel/work/a/tree/generated.cpp:1:1: error: no", None),
    ],
)
@pytest.mark.usefixtures("shown")
def test_a_tools_error_is_placed_in_the_checkout(cells, tmp_path, evidence, place):
    (tmp_path / "k.cu").touch()
    result = failed(cells[0], tmp_path)
    result.error.evidence = evidence.format(root=tmp_path)

    assert [it.place for it in report.findings_of([result])] == ([place] if place else [])


@pytest.mark.parametrize("count", [1, 20])
def test_a_release_shows_what_only_it_could_not_check(cells, shown, capsys, count):
    results = [built(cell) for cell in cells[:count]]
    records = [result.records[0] for result in results]
    files = [replace(it, not_checked=[*it.not_checked, "gone (no index)"]) for it in records]

    report.print_release(results, files, in_full=False)

    text = capsys.readouterr().out
    assert text.count("not checked  gone (no index)") == 1
    assert text.count("the oldest processor") == 1


def test_a_release_of_twenty_wheels_fits_too(cells, shown, capsys):
    results = [*map(built, cells)]

    report.print_release(results, [it.records[0] for it in results], in_full=False)

    lines = capsys.readouterr().out.splitlines()
    assert len(lines) < 22
    assert max(map(len, lines)) <= 80
    assert any(it.startswith("20 files in dist/: 1.8 MB, from commit aaaaaaaaaa") for it in lines)


@pytest.mark.parametrize("step", [1, 2, 3, 5, 7])
def test_patterns_select_those_cells_and_no_other(cells, step):
    patterns = patterns_for(cells[::step], cells)

    assert [it for it in cells if any(map(it.matches, patterns))] == [*cells[::step]]


def test_what_is_to_be_copied_is_never_folded():
    whole = ["`git submodule update --init`", 'waive = ["a", "b"]', "a-long_name-1.0-py3-none.whl"]
    text = f"the wheel's fix is {whole[0]}, or else {whole[1]} for {whole[2]} and it's done"

    lines = folded(text, 12)

    assert " ".join(lines) == text
    assert all(any(it in line for line in lines) for it in whole)
    assert len(lines) > 5
