"""`list --github`: which cells share a job, and that each job's id selects just those."""

import json
import os
import re

import pytest

from support.stubs import write_files
from torchwheel import cli
from torchwheel.plan import load_plan

PYTHONS = 'torch = "2.13.0"\npython = ["3.11", "3.12", "3.13", "3.14t"]\n'
APART = ["cp311", "cp312", "cp313", "cp314t"]
ABI3 = ["cp311.cp312.cp313", "cp314t"]
FROM_312 = ["cp311", "cp312.cp313", "cp314t"]
ALL = [""]
PROJECT = '[project]\nname = "demo"\nversion = "1"\n'
SKBUILD = f'{PROJECT}[build-system]\nbuild-backend = "scikit_build_core.build"\n'
MESON = f'{PROJECT}[build-system]\nbuild-backend = "mesonpy"\n'
PY3 = f'{SKBUILD}[tool.scikit-build]\nwheel.py-api = "py3"\n'
INDEX = 'destination = "index"\n'


class Checkout:
    def __init__(self, root, capsys):
        self.root, self.capsys = root, capsys

    def write(self, config, files=None):
        write_files(self.root, {"pyproject.toml": PROJECT, "torchwheel.toml": config})
        write_files(self.root, files or {})
        return self

    def record(self, cells, tag="py3-none", seconds=0, folder="", **more):
        target, torch = re.match(r"(.*)-torch([\d.]+)", cells[0]).groups()
        name = f"demo-1+{target}.torch{torch}-{tag}-linux_x86_64.whl"
        fields = {"file": name, "role": "extension", "target": target, "cells": cells}
        path = f".torchwheel/records/{folder}{name}.json"
        write_files(self.root, {path: json.dumps(fields | {"compile_seconds": seconds} | more)})
        return self.root / path

    def say(self, *options, status=0):
        assert cli.run(["list", *map(str, options)]) == status
        return "".join(self.capsys.readouterr())

    def jobs(self, *patterns, most=None):
        """Also holds every matrix to what a workflow relies on."""
        options = ["--max-jobs", most] if most else []
        jobs = json.loads(self.say("--github", *options, *patterns))["include"]
        plan = load_plan(self.root)
        listed = sorted(cell for job in jobs for cell in job["cells"])
        assert listed == sorted(cell.id for cell in plan.select(patterns))
        for job in jobs:
            assert re.fullmatch(r"\w[\w.+-]{,199}", job["id"])
            assert {cell.id for cell in plan.select([job["id"]])} == {*job["cells"]}
        return jobs

    def pythons(self):
        return [re.sub(r"^cpu-torch2.13.0-?", "", job["id"]) for job in self.jobs()]


@pytest.fixture
def checkout(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Checkout(tmp_path, capsys)


def releases(count):
    return f"torch = {[f'2.13.{patch}' for patch in range(count)]}\n{INDEX}"


@pytest.mark.parametrize(
    ("pyproject", "keys", "expected"),
    [
        (SKBUILD, "", APART),
        (PY3, "", ALL),
        (PY3.replace("py3", "py2.py3"), "", ALL),
        (PY3.replace("py3", "cp39"), "", ABI3),
        (PY3.replace("py3", "cp312"), "", FROM_312),
        (PY3.replace("py3", "what?"), "", APART),
        (PY3.replace('"py3"', "3"), "", APART),
        (PY3.replace("scikit_build_core.build", "other"), "", APART),
        (PY3, 'config-settings = { "wheel.py-api" = "" }', APART),
        (SKBUILD, 'config-settings = { wheel.py-api = "cp311" }', ABI3),
        (PY3, 'env = { SKBUILD_WHEEL_PY_API = "cp312" }', FROM_312),
        (f'{SKBUILD}[[tool.scikit-build.overrides]]\nwheel.py-api = "cp312"', "", FROM_312),
        (MESON, "", APART),
        (f"{MESON}[tool.meson-python]\nlimited-api = true", "", ABI3),
        (f'{PROJECT}[tool.distutils.bdist_wheel]\npy-limited-api = "cp39"', "", ABI3),
        (PROJECT, 'config-settings = { "--build-option" = "--py-limited-api=cp310" }', ABI3),
        (PROJECT, 'stable-abi = "2.10"', APART),  # that is torch's, and not Python's
    ],
)
def test_the_configuration_tells_which_pythons_share_a_job(checkout, pyproject, keys, expected):
    checkout.write(f"{PYTHONS}[targets.cpu]\n{keys}", {"pyproject.toml": pyproject})
    assert checkout.pythons() == expected


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("setup.cfg", "[bdist_wheel]\npy_limited_api = cp312 # why", FROM_312),
        ("setup.cfg", "py_limited_api = cp312", APART),
        (
            "setup.py",
            'setup(options={"bdist_wheel": {"py_limited_api": "cp39"}} if a else {})',
            ABI3,
        ),
        ("setup.py", 'setup(options={"bdist_wheel": {"py_limited_api": oldest}})', ABI3),
        ("setup.py", 'def finalize_options(self):\n self.py_limited_api = "cp312"', FROM_312),
        ("setup.py", 'def get_tag(self):\n return "py3", "none", platform', ALL),
        ("setup.py", 'def get_tag(self):\n return python, "abi3", platform', ABI3),
        ("setup.py", "CppExtension(py_limited_api=True)", APART),
        ("setup.py", '# py_limited_api="cp39"', APART),
        ("setup.py", 'print "old"', APART),
        ("setup.py", b"\xff\0", APART),
    ],
)
def test_so_do_the_files_of_setuptools(checkout, name, text, expected):
    assert checkout.write(f"{PYTHONS}[targets.cpu]", {name: text}).pythons() == expected


def test_the_newest_record_overrules_a_guess_even_from_another_torch(checkout):
    checkout.write(f"{PYTHONS}[targets.cpu]", {"pyproject.toml": PY3})
    checkout.record(["cu130-torch2.13.0-cp311"], "cp311-cp311")
    assert checkout.pythons() == ALL

    os.utime(checkout.record(["cpu-torch2.10.0-cp311"], "cp311-abi3"), (1, 1))
    assert checkout.pythons() == ABI3

    own = checkout.record(["cpu-torch2.13.0-cp311"], "cp311-cp311")
    assert checkout.pythons() == ["cp311", "cp312.cp313.cp314t"]

    os.utime(own, (2, 2))
    checkout.record(["cpu-torch2.13.0-cp311"], "cp310-abi3")
    assert checkout.pythons() == ABI3


def test_an_id_selects_no_more_than_was_listed(checkout):
    both = 'platforms = ["x86_64", "aarch64"]\nexclude = ["*-cp314t-aarch64"]\n'
    checkout.write(f"{PYTHONS}{both}[targets.cpu]", {"pyproject.toml": PY3})

    assert checkout.pythons() == ["x86_64", "aarch64"]
    (job,) = checkout.jobs("*-cp31[13]-aarch64")
    assert (job["id"], job["python"]) == ("cpu-torch2.13.0-cp311.cp313-aarch64", "3.11")
    assert "has no target or cell" in checkout.say("cpu-torch2.13.0+cpu", status=2)


@pytest.mark.parametrize("folder", ["", "parts/group/"])
def test_jobs_are_merged_by_recorded_times_or_else_by_count(checkout, folder):
    checkout.write(f"{releases(6)}bundle = {str(bool(folder)).lower()}\n[targets.cpu]")
    cells = [job["id"] for job in checkout.jobs()]
    assert [len(job["cells"]) for job in checkout.jobs(most=2)] == [3, 3]
    assert checkout.jobs(most=6) == checkout.jobs(most=999) == checkout.jobs()

    for cell, seconds in zip(cells, (10, 50.5, 10, 10), strict=False):  # the rest take the median
        checkout.record([cell], seconds=seconds, folder=folder)
    checkout.record(cells, "py2.py3-none", seconds=999, bundle=["2.13.0+cpu"])

    assert [job["cells"] for job in checkout.jobs(most=2)] == [[cells[0], *cells[2:]], [cells[1]]]


def test_a_torch_build_is_split_only_for_evenness(checkout):
    def shape(most):
        jobs = checkout.jobs(most=most)
        return sorted((len(it["cells"]), len({c[:-6] for c in it["cells"]})) for it in jobs)

    checkout.write(f'{releases(3)}python = ["3.10", "3.11", "3.12", "3.13"]\n[targets.cu130]')

    assert shape(3) == [(4, 1)] * 3
    assert shape(6) == [(2, 1)] * 6
    assert shape(2) == [(6, 2)] * 2


def test_gpu_builds_are_spread_and_each_job_says_that_it_has_one(checkout):
    targets = '[targets.cpu]\n[targets.cu129]\n[targets.amx]\nvariant = "cpu"\n[targets.cu130]'
    checkout.write(releases(1) + targets)
    assert sorted(job["variant"] for job in checkout.jobs(most=2)) == ["cu129", "cu130"]


def test_a_job_has_one_runner_and_one_bundle(checkout):
    both = 'platforms = ["x86_64", "aarch64"]\n'
    checkout.write(
        f"{releases(2)}{both}[targets.cpu]\n[targets.cu129]\n[targets.cu130]\nbundle = true"
    )
    cells = {it["id"]: it for it in json.loads(checkout.say("--json"))["cells"]}

    for most, shared in ((4, ["runner", "bundle"]), (5, ["runner", "bundle", "test_runner"])):
        jobs = checkout.jobs(most=most)
        assert len(jobs) == most
        for job, field in ((job, field) for job in jobs for field in shared):
            assert {cells[cell].get(field) for cell in job["cells"]} == {job.get(field)}
    refusal = checkout.say("--github", "--max-jobs", 3, status=2)
    assert "--max-jobs 4" in refusal
    assert "ubuntu-24.04-arm" in refusal


def test_a_job_of_many_cells_has_a_short_id_that_fits_only_its_configuration(checkout):
    config = f'{releases(60)}python = ["3.10", "3.11", "3.12", "3.13", "3.14"]\n[targets.cpu]'
    assert "--max-jobs 256" in checkout.write(config).say("--github", status=2)
    assert len(json.loads(checkout.say("--github", "--max-jobs", 999))["include"]) == 256
    first, _ = (job["id"] for job in checkout.jobs(most=2))

    assert first.startswith("cpu-torch2.13.0+145more_")
    assert "not a job of this configuration" in checkout.say(first[:-3], status=2)
    checkout.write(config.replace('"3.10", ', ""))
    assert "not a job of this configuration" in checkout.say(first, status=2)


def test_times_travel_and_a_warm_cache_does_not_shorten_them(checkout):
    checkout.write(f"{PYTHONS}[targets.cpu]")
    cell = "cpu-torch2.13.0-cp311"
    records = [checkout.record([cell], seconds=900), checkout.record(["old-torch2.9.0-cp311"])]
    os.utime(records[0], (1, 1))
    write_files(checkout.root, {".torchwheel/times/a.json": checkout.say("--times")})
    for record in records:
        record.unlink()
    assert checkout.pythons() == ALL

    checkout.record([cell], "cp311-abi3", seconds=3)

    assert checkout.pythons() == ABI3
    assert [(it["cell"], it["seconds"]) for it in json.loads(checkout.say("--times"))["times"]] == [
        (cell, 900)
    ]


@pytest.mark.parametrize(
    "damage",
    [
        *({"compile_seconds": it} for it in ("1", -1, float("nan"), float("inf"), 10**400, [1])),
        *({"file": it} for it in ("demo.whl", None)),
        *({"cells": it} for it in (None, [[]])),
        {"target": []},
        {"role": "parent"},
    ],
)
def test_what_is_damaged_or_no_extension_is_left_out(checkout, damage):
    checkout.write(f"{PYTHONS}[targets.cpu]")
    record = checkout.record(["cpu-torch2.13.0-cp311"], seconds=5)
    times = json.loads(checkout.say("--times"))
    record.write_text(json.dumps(json.loads(record.read_text()) | damage))
    junk = [b"\xff", "[]", "[" * 100_000, '{"format": 1, "times": [1]}']
    junk.append(json.dumps(times | {"format": 2}))
    write_files(checkout.root, {f".torchwheel/times/{n}.json": it for n, it in enumerate(junk)})

    assert checkout.pythons() == APART
    assert json.loads(checkout.say("--times"))["times"] == []


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ("--max-jobs 2", "add --github"),
        ("--github --bundles --max-jobs 2", "leave out --max-jobs"),
        ("--times --bundles", "leave out --times"),
    ],
)
def test_options_that_do_not_go_together(checkout, options, remedy):
    assert remedy in checkout.write(f"{PYTHONS}[targets.cpu]").say(*options.split(), status=2)


def test_the_jobs_whose_objects_the_release_needs_say_so(checkout):
    targets = "[targets.cpu]\n[targets.cu129]\nsdist = false\n[targets.cu130]\nbundle = true"
    jobs = checkout.write(f'{releases(2)}python = ["3.12", "3.13"]\n{targets}').jobs()
    assert [it["sdist_cells"] for it in jobs if "sdist_cells" in it] == [["cpu-torch2.13.0-cp312"]]
