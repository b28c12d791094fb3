"""The audit's verdicts on published wheels for aarch64, Windows, macOS, ROCm and XPU.

`other_platforms.toml` has the true ones, and how each was found.
"""

import functools
import json
import re
import subprocess
import sys

import pytest

from support.published import known_wheels, published_wheel
from torchwheel.audit.linking.symbols import demangle

WHEELS = known_wheels("other_platforms")
PAIRS = [(name, torch) for name, truth in WHEELS.items() for torch in truth.get("missed", ())]
FOR_OTHER_GPUS = [name for name, truth in WHEELS.items() if "gfx" in truth]
# What each loader calls the symbol or library that it missed. Mach-O adds an underscore.
MISSED = re.compile(
    r"(?:undefined symbol: |No implementation for \w+\.dll\.|Symbol not found: _)([^\s,]+)"
    r"|^(\S+): cannot open"
)
# The rules that blame a wheel for what a torch lacks.
BLAME = re.compile(r"torch-(symbol|library|folder)|cuda-.*|no-device-code|undefined-symbol")


@functools.cache
def audit(name, *torches):
    command = [sys.executable, "-m", "torchwheel", "audit", "--offline", "--json"]
    command += [*(f"--torch={torch}" for torch in torches), published_wheel(name)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    return json.loads(done.stdout)["wheels"][0]


def errors(report):
    return [finding for finding in report["findings"] if finding["severity"] == "error"]


@pytest.mark.parametrize(("name", "torch"), PAIRS)
def test_the_verdict_is_the_true_one_and_names_what_is_missing(name, torch):
    report, missed = audit(name, *WHEELS[name]["missed"]), WHEELS[name]["missed"][torch]

    assert report["torch"][torch] == ("fails" if missed else "links")
    blame = (it for it in errors(report) if BLAME.fullmatch(it["rule"]) and torch in it["torch"])
    said = "\n".join(finding["message"] for finding in blame)
    assert bool(said) == bool(missed)
    if found := MISSED.search(missed):
        assert demangle(found[1] or found[2]) in said


@pytest.mark.parametrize("name", dict(PAIRS))
def test_a_release_alone_stands_for_the_build_of_the_wheels_platform(name):
    missed = WHEELS[name]["missed"]

    report = audit(name, *(torch.partition("+")[0] for torch in missed))

    assert report["torch"] == {it: "fails" if missed[it] else "links" for it in missed}


@pytest.mark.parametrize("name", [name for name, truth in WHEELS.items() if "lacks" in truth])
def test_a_library_that_nothing_brings_is_an_error(name):
    found = [it["message"] for it in errors(audit(name)) if it["rule"] == "missing-library"]

    assert WHEELS[name]["lacks"] in found[0]


@pytest.mark.parametrize("name", FOR_OTHER_GPUS)
def test_the_gfx_archs_are_those_that_llvm_lists(name):
    truth, rows = WHEELS[name], audit(name)["gpus"]

    listed = {it["arch"]: (it["native"], it["total"]) for it in rows if it["native"]}

    gfx = {arch: counts for arch, counts in listed.items() if arch.startswith("gfx")}
    assert gfx == dict.fromkeys(truth["gfx"], (truth["bundles"], truth["bundles"]))


@pytest.mark.parametrize("name", FOR_OTHER_GPUS)
def test_a_wheel_for_another_gpu_is_neither_passed_nor_blamed_on_a_cuda_or_cpu_torch(name):
    truth = WHEELS[name]
    named = audit(name, *truth["beside"])

    true = {torch: "unknown" if said else "links" for torch, said in truth["beside"].items()}
    assert named["torch"] == true
    for report in (named, audit(name)):
        assert not [it for it in errors(report) if BLAME.fullmatch(it["rule"])]
        why = [it["message"] for it in report["findings"] if it["rule"] == "torch-unknown"]
        assert not why if truth["for"] == "any" else f"is for {truth['for']}" in why[0]
