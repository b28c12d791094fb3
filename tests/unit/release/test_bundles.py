"""The rules of a release, and the static index, for a wheel that holds several torch releases."""

import json
import random
from dataclasses import replace

import pytest

from support.delivered import offers_in
from support.releases import DESCRIBED, made_up
from torchwheel.build.records import Record
from torchwheel.findings import Severity
from torchwheel.plan import Check
from torchwheel.release import emulated, platforms, rules
from torchwheel.release.operators import LastRelease, lacking_elsewhere
from torchwheel.release.required import checks_are_in
from torchwheel.release.static_index import catalog, pages
from torchwheel.system.storage import Workspace

OLD, MIDDLE, NEW = BUILDS = ("2.10.0+cpu", "2.13.0+cu130", "2.14.1+cu130")
CONFIG = 'torch = ["2.10.0", "2.13.0", "2.14.1"]\nbundle = true\n{}\n[targets.pypi]'
X86, ARM = (f"py3-none-manylinux_2_28_{machine}" for machine in ("x86_64", "aarch64"))


def bundle(folder, sizes, requires=("torch>=2.10.0,<=2.14.1",), tag=X86):
    """`sizes` has the KiB of each layer, whose name lists the releases that use it."""
    builds = {
        torch: {"layers": [it for it in sizes if torch.partition("+")[0] in it], "record": {}}
        for torch in BUILDS
    }
    layout = {"format": 1, "package": "_b", "builds": builds, "stand_ins": []}
    record = {"target": "pypi", "torch": "2.14.1", "bundle": layout}
    members = {f"_b/{it}/data": random.Random(0).randbytes(n * 1024) for it, n in sizes.items()}
    members["demo-1.0.dist-info/torchwheel.json"] = json.dumps(record)
    members["demo-1.0.dist-info/WHEEL"] = f"Wheel-Version: 1.0\nTag: {tag}\n"
    fields = "".join(f"Requires-Dist: {it}\n" for it in requires) + DESCRIBED
    return made_up(folder, fields=fields, members=members, tag=tag)


def record(version="1.0", tag=X86, **fields):
    return Record(
        file=f"demo-{version}-{tag}.whl", sha256="", size=0, role="extension", distribution="demo",
        version=version, target="pypi", torch=NEW, revision=None, dirty=False, locked=False,
        inputs="", bundle=BUILDS, **fields,
    )  # fmt: skip


def passed(check_id, *torches, **fields):
    return [Check(check_id, "passed", python="3.12", torch=it, **fields) for it in torches]


@pytest.mark.parametrize(
    ("limit", "advice"),
    [
        (85, "it fits without 2.10.0)"),
        (45, "it fits without 2.10.0, 2.13.0)"),
        (35, "the newest release alone is too large: each of its archs"),
    ],
)
def test_a_bundle_that_is_too_large_says_what_each_release_takes(tmp_path, plan_of, limit, advice):
    file = bundle(tmp_path, {"2.10.0": 20, "2.13.0": 10, "2.14.1": 40, "2.10.0,2.13.0": 30})
    cell = plan_of(CONFIG.format(f'size-limit = "{limit} KiB"')).cells[-1]

    (finding,) = rules.small_enough(file, cell)

    assert advice in finding.fix
    assert [(line.split()[0], line.split("iB  ")[1]) for line in finding.details] == [
        ("20%", f"torch {OLD}"),
        ("10%", f"torch {MIDDLE}"),
        ("40%", f"torch {NEW}"),
        ("30%", f"torch {OLD} and {MIDDLE}"),
        ("0%", "every release"),
    ]


def test_a_check_is_awaited_on_each_release_that_it_applies_to():
    checks = [*passed("audit", OLD, NEW), *passed("gpu", NEW)]

    audit, gpu = checks_are_in([record(checks=checks, required=["gpu"])])

    assert audit.message == f"it has not been audited on torch {MIDDLE}"
    assert gpu.message.endswith(f"has not run on torch {MIDDLE}")
    assert "`torchwheel test pypi-torch2.13.0`" in gpu.fix
    checks += [*passed("audit", MIDDLE), *passed("gpu", MIDDLE)]
    assert not list(checks_are_in([record(checks=checks, required=["gpu"])]))
    (failed,) = checks_are_in([record(checks=[*checks, Check("tests", "failed", torch=OLD)])])
    assert failed.message.startswith(f"`tests` failed on torch {OLD}")


def test_a_real_processor_makes_up_only_for_the_release_that_it_ran():
    checks = [*passed("import", *BUILDS, emulated=True), *passed("import", OLD, NEW)]

    text = emulated.in_words(record(checks=checks, cells=["pypi-torch2.10.0-cp312-aarch64"]))

    assert text.endswith("run `torchwheel test pypi-torch2.13.0-cp312-aarch64`")


def test_operators_are_compared_release_by_release(tmp_path):
    cpu, both = {"demo::a": ["cpu"]}, {"demo::a": ["cpu", "cuda"]}
    before = record().with_operators({OLD: cpu, MIDDLE: both, NEW: both})
    last = LastRelease(Workspace(tmp_path), None, None)
    last.remember([before])

    def messages(now):
        return [it.message for it in last.compare(record("2.0").with_operators(now))[1]]

    assert messages(before.operators_by_torch) == []
    lacking = {OLD: cpu, MIDDLE: cpu, NEW: both}
    assert messages(lacking) == [f"on torch {MIDDLE}: it lacks 1 operator of 1.0: demo::a on cuda"]
    assert messages({it: {} for it in BUILDS}) == ["it lacks 1 operator of 1.0: demo::a"]
    (finding,) = lacking_elsewhere([before, record(tag=ARM).with_operators(lacking)])
    assert finding.message.startswith(f"on torch {MIDDLE}: it lacks 1 operator of {before.file}")


@pytest.mark.parametrize("tag", [ARM, X86.replace("py3-none", "cp312-cp312")])
@pytest.mark.parametrize(
    ("requires", "found"),
    [
        (["torch>=2.10.0,<=2.14.1"], []),
        (["torch>=2.13.0"], [Severity.WARNING]),
        (["torch>=2.13.0", "triton"], [Severity.ERROR]),
    ],
)
def test_bundles_that_differ_only_in_their_releases_may_go_out(tmp_path, tag, requires, found):
    files = [bundle(tmp_path, {}), bundle(tmp_path, {}, requires, tag)]

    assert [it.severity for it in platforms.same_requirements(files)] == found


def test_the_index_offers_each_release_in_its_own_variant(tmp_path):
    entry = catalog.Entry.of(bundle(tmp_path, {}).path, "pypi")
    entry = replace(entry, bundle=entry.bundle | {NEW: {"9.0": "native"}})
    (tmp_path / catalog.FILE_NAME).write_text(catalog.catalog_text([entry]))
    (stored,) = catalog.read_catalog(tmp_path).values()

    def rows(entry):
        return offers_in([*pages.render([entry], [])][-1][1])

    assert [(row[1], row[3], row[4].split()[3]) for row in rows(stored)] == [
        ("2.14.1 cu130", "Hopper 9.0", "torch==2.14.1"),
        ("2.13.0 cu130", "none", "torch==2.13.0"),
        ("2.10.0 cpu", "none", "torch==2.10.0"),
    ]
    flavour = rows(replace(stored, target="fast"))
    assert [row[4].split()[3] for row in flavour] == [f"torch=={it}" for it in reversed(BUILDS)]
