"""The checks in a record and in `build --json`."""

import json

import pytest

from support.stubs import stub_torch
from torchwheel.variants import RUNNING_PYTHON

KEYS = 'smoke = "smoke.py"\ntest-command = "python -c pass"\n'


def build(project, status=0):
    (entry,) = project.run("build", "--json", status=status).json["builds"]
    return entry


def outcomes(entry):
    return {(check["id"], check["outcome"]) for check in entry["checks"]}


def test_the_record_and_the_json_agree_and_the_words_come_from_the_checks(project, index):
    stub_torch(index.variant("cpu"), release="2.10.0")
    project.configure(KEYS + 'stable-abi = "2.10"\nskip-imports = "demo.gpu"')
    entry = build(project.write({"smoke.py": "", "src/demo/_C.c": "", "src/demo/gpu.py": ""}))

    by_outcome = {"passed": [], "not-run": []}
    for check in entry["checks"]:
        by_outcome[check["outcome"]].append(check)
        assert check["python"] == RUNNING_PYTHON
        assert check["torch"] == ("2.10.0+cpu" if check["id"] == "floor" else "2.13.0+cpu")
    assert {check["id"] for check in by_outcome["passed"]} == {
        "audit",
        "import",
        "smoke",
        "tests",
        "floor",
    }
    assert entry["checked"] == [check["subject"] for check in by_outcome["passed"]]
    assert entry["not_checked"] == [
        f"{c['subject']} ({c['reason']})" for c in by_outcome["not-run"]
    ]
    record = json.loads((project.root / f".torchwheel/records/{entry['file']}.json").read_text())
    assert record["checks"] == entry["checks"] == build(project)["checks"]


@pytest.mark.parametrize(
    ("fault", "failed"),
    [
        ({"src/demo/_C.c": "// -Wl,-z,execstack\n"}, "audit"),
        ({"src/demo/ops.py": "1 / 0"}, "import"),
        ({"smoke.py": "1 / 0"}, "smoke"),
        ({"test.py": "1 / 0"}, "tests"),
    ],
)
def test_a_failure_names_its_check_and_those_after_it_are_not_run(project, fault, failed):
    project.configure('smoke = "smoke.py"\ntest-command = "python {project}/test.py"')
    order = ["audit", "import", "smoke", "tests"]
    before, after = order[: order.index(failed)], order[order.index(failed) + 1 :]

    entry = build(project.write({"smoke.py": "", "test.py": ""} | fault), status=1)

    expected = {(name, "passed") for name in before} | {(name, "not-run") for name in after}
    expected.add(("old-cpu", "not-run"))
    if failed == "tests":
        expected.add(("import", "not-run"))  # on other Pythons
    assert outcomes(entry) == expected | {(failed, "failed")}


def test_a_failed_compile_fails_no_check(project):
    entry = build(project.write({"src/demo/_C.c": "nonsense"}), status=1)

    assert outcomes(entry) == {(name, "not-run") for name in ("audit", "import", "old-cpu")}


def test_a_failure_on_the_floor_is_the_floors(project, index):
    stub_torch(index.variant("cpu"), release="2.10.0")
    too_new = "import torch\nassert torch.__version__ > '2.11'"
    project.configure('stable-abi = "2.10"').write({"src/demo/_C.c": "", "src/demo/a.py": too_new})

    entry = build(project, status=1)

    made = [check for check in entry["checks"] if check["outcome"] != "not-run"]
    assert outcomes({"checks": made}) == {
        ("audit", "passed"),
        ("import", "passed"),
        ("floor", "failed"),
    }
    assert made[-1]["torch"] == "2.10.0+cpu"


@pytest.mark.parametrize(
    ("gpu", "keys", "outcome", "reason"),
    [
        (None, KEYS, "not-run", "no GPU here"),
        ((8, 6), KEYS, "passed", None),
        ((9, 0), KEYS, "not-run", "`archs` has no code for this GPU, 9.0"),
        ((8, 6), "", "not-run", "there is no `smoke` or `test-command`"),
    ],
)
def test_gpu_passes_only_if_something_ran_on_one_that_the_wheel_has_code_for(
    cuda_project, gpu, keys, outcome, reason
):
    cuda_project.env["STUB_GPU"] = "".join(map(str, gpu or ()))
    cuda_project.configure(keys, "cu130", 'archs = ["8.0"]').waive("no-device-code")

    entry = build(cuda_project.write({"smoke.py": ""}))

    (check,) = [check for check in entry["checks"] if check["id"] == "gpu"]
    assert (check["outcome"], check.get("reason")) == (outcome, reason)
    assert check.get("gpu") == (gpu and f"{gpu[0]}.{gpu[1]}")
