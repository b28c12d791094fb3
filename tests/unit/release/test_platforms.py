"""A release with wheels for two processors, on made-up files."""

import json
from dataclasses import replace

import pytest

from support.index import Index as Server
from support.releases import DESCRIBED, made_up
from torchwheel.build.dist import Dist, Reuse
from torchwheel.build.fingerprint import Snapshot
from torchwheel.build.records import Record
from torchwheel.findings import Severity
from torchwheel.indexes.settings import IndexSettings
from torchwheel.plan import Check
from torchwheel.release import emulated, platforms, pypi, verdict
from torchwheel.release.files import machines_of
from torchwheel.release.operators import LastRelease, lacking_elsewhere
from torchwheel.release.published import Published
from torchwheel.release.remote import Index
from torchwheel.release.required import checks_are_in
from torchwheel.release.sources import stale_wheels
from torchwheel.system import storage

BOTH = 'python = "3.11"\nplatforms = ["x86_64", "aarch64"]\n'
MARKED = "triton; platform_machine == 'x86_64'"


def wheel(folder, machine, *requires, python="py3-none", more="", **traits):
    fields = "".join(f"Requires-Dist: {text}\n" for text in requires) + more + DESCRIBED
    return made_up(folder, fields=fields, tag=f"{python}-manylinux_2_28_{machine}", **traits)


def record(machine, version="1.0", **fields):
    return Record(
        file=f"demo-{version}-py3-none-manylinux_2_28_{machine}.whl", sha256="", size=0,
        role="extension", distribution="demo", version=version, target="cu130",
        torch="2.13.0+cu130", revision=None, dirty=False, locked=False, inputs="",
        cells=[f"cu130-torch2.13.0-cp311-{machine}"], **fields,
    )  # fmt: skip


@pytest.fixture
def workspace(tmp_path):
    (workspace := storage.Workspace(tmp_path)).create()
    return workspace


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with Server(tmp_path / "index") as server:
        yield server


def ask(server, files):
    settings = replace(IndexSettings.from_environment(), retries=0)
    index = Index(f"{server.url}/simple", settings)
    return Published.fetch(index, files), index


@pytest.mark.parametrize(
    ("tag", "machine"),
    [
        ("manylinux2014_aarch64.manylinux_2_17_aarch64", "linux_aarch64"),
        ("linux_x86_64", "linux_x86_64"),
        ("musllinux_1_2_x86_64", "musllinux_x86_64"),
        ("macosx_11_0_arm64", "macosx_arm64"),
        ("win_amd64", "win_amd64"),
    ],
)
def test_a_newer_system_is_the_same_platform(tag, machine):
    assert machines_of(f"demo-1.0-2-py3-none-{tag}.whl") == {machine}


def test_pypi_takes_a_manylinux_tag_for_arm_and_no_bare_one(tmp_path):
    assert not list(pypi.acceptable(wheel(tmp_path, "aarch64")))
    (finding,) = pypi.acceptable(made_up(tmp_path, tag="py3-none-linux_aarch64"))
    assert finding.rule == "platform-tag"


@pytest.mark.parametrize(
    ("requires", "more", "difference"),
    [
        (["numpy>=1,<3"], "", 'only there: triton; platform_machine == "x86_64"'),
        (["numpy>=1,<3", MARKED], "Requires-Python: >=3.12\n", "only here:  Python >=3.12"),
        (["numpy>=1,<3", MARKED], "Provides-Extra: sve\n", "only here:  the extra sve"),
        ([MARKED.replace("'", '"'), "NumPy (<3, >=1)"], "", None),
    ],
)
def test_the_wheels_of_a_version_require_the_same(tmp_path, requires, more, difference):
    files = [
        wheel(tmp_path, "x86_64", "numpy>=1,<3", MARKED),
        wheel(tmp_path, "x86_64", "other", name="server"),
        wheel(tmp_path, "aarch64", *requires, more=more),
    ]

    found = [(it.file, it.severity, it.details) for it in platforms.same_requirements(files)]

    assert found == ([(files[2].name, Severity.ERROR, (difference,))] if difference else [])


def test_a_wheel_is_compared_with_that_for_its_own_python(tmp_path):
    files = [
        wheel(tmp_path, machine, *requires, python=python)
        for machine in ("x86_64", "aarch64")
        for python, requires in {"cp310-cp310": ["tomli"], "cp311-cp311": []}.items()
    ]
    assert not list(platforms.same_requirements(files))


def test_an_added_platform_is_compared_with_what_is_published(tmp_path, server):
    out = wheel(server.default, "x86_64", "triton")
    wheel(server.default, "x86_64", version="0.9")

    def findings(*requires):
        files = [wheel(tmp_path / "dist", "aarch64", *requires)]
        return list(platforms.same_as_published(files, *ask(server, files)))

    assert not findings("triton")
    (differs,) = findings()
    assert (differs.severity, differs.details) == (Severity.ERROR, ("only there: triton",))
    assert "new version" in differs.fix
    server.broken[f"/simple/{out.name}"] = 404
    assert [it.severity for it in findings("triton")] == [Severity.UNCHECKED]


def test_a_taken_name_points_at_the_platform_that_is_new(tmp_path, server):
    wheel(server.default, "x86_64", members={"demo.py": b"before"})
    files = [wheel(tmp_path / "dist", machine) for machine in ("x86_64", "aarch64")]
    published, _ = ask(server, files)

    (with_arm,), (alone,) = published.judge(files), published.judge(files[:1])

    assert "`torchwheel release '*-aarch64'`" in with_arm.fix
    assert "aarch64" not in alone.fix


def test_the_parent_requires_what_each_platforms_build_gave_it(tmp_path):
    parent = made_up(tmp_path, "server", fields="Requires-Dist: demo==1.0\n", tag="py3-none-any")
    same, older = record("x86_64", parent_requires=["demo==1.0"]), record("x86_64")
    other = record("aarch64", parent_requires=["demo==1.0", "py-cpuinfo"])

    (finding,) = platforms.shared_parent((it, parent) for it in (same, older, other))

    assert (finding.file, finding.details) == (other.file, ("only here:  py-cpuinfo",))


@pytest.mark.parametrize(
    ("target", "torch", "requires", "warned"),
    [
        ("cu128", "2.10.0", "torch==2.10.0", ["aarch64"]),
        ("cu128", "2.10.0", "torch>=2.10", []),  # pip takes the newest
        ("cu130", "2.11.0", "torch==2.11.0", []),
        ("cpu", "2.10.0", "torch==2.10.0", []),
    ],
)
def test_a_cuda_wheel_that_pypi_gives_a_cpu_torch(
    plan_of, tmp_path, target, torch, requires, warned
):
    cells = plan_of(f'torch = "{torch}"\n{BOTH}[targets.{target}]').cells
    files = {
        it.platform.machine: (wheel(tmp_path, it.platform.machine, requires), it) for it in cells
    }

    assert [name for name, it in files.items() if [*platforms.torch_from_pypi(*it)]] == warned


def test_operators_are_compared_within_a_platform_over_time(workspace):
    last = LastRelease(workspace, None, None)
    every, fewer = {"demo::a": ["cpu"], "demo::amx": ["cpu"]}, {"demo::a": ["cpu"]}
    last.remember([record("x86_64", operators=every), record("aarch64", operators=fewer)])

    assert not last.compare(record("aarch64", "2.0", operators=fewer))[1]
    assert "demo::amx" in last.compare(record("x86_64", "2.0", operators=fewer))[1][0].message


def test_an_operator_that_one_platform_lacks_is_a_warning():
    x86 = record("x86_64", operators={"demo::a": ["cpu", "cuda"]})
    arm = record("aarch64", operators={"demo::a": ["cuda"]})

    (finding,) = lacking_elsewhere([x86, arm])

    assert (finding.file, finding.severity) == (arm.file, Severity.WARNING)
    assert finding.message.endswith("demo::a on cpu")
    assert not list(lacking_elsewhere([x86, replace(arm, operators=x86.operators)]))
    assert not list(lacking_elsewhere([x86, replace(arm, operators=None)]))


def test_a_required_check_names_a_cell_of_the_wheels_platform(plan_of):
    checks = [Check("audit", "passed"), Check("gpu", "not-run", "GPU", "no GPU", python="3.11")]

    (finding,) = checks_are_in([record("aarch64", checks=checks, required=["gpu"])])

    assert finding.fix.startswith("on an aarch64 machine with a GPU")
    named = finding.fix.split("`torchwheel test ")[1].split("`")[0]
    (cell,) = plan_of(f'torch = "2.13.0"\n{BOTH}[targets.cu130]').select([named])
    assert cell.platform.machine == "aarch64"


def test_only_a_real_run_on_the_same_python_makes_up_for_an_emulated_one():
    def passed(check_id, python, **fields):
        return Check(check_id, "passed", python=python, **fields)

    built = [passed("audit", "3.11"), passed("glibc", "3.11", emulated=True)]
    built += [passed("smoke", python, emulated=True) for python in ("3.11", "3.12")]
    partly = record("aarch64", checks=[*built, passed("smoke", "3.11", machine="arm")])
    fully = replace(partly, checks=[*partly.checks, passed("smoke", "3.12", machine="arm")])

    assert emulated.ids(partly) == ["glibc", "smoke"]
    assert emulated.in_words(partly).endswith("`torchwheel test cu130-torch2.13.0-cp312-aarch64`")
    assert emulated.in_words(fully) == "glibc passed only under an emulator"
    assert emulated.in_words(record("x86_64", checks=[passed("smoke", "3.11")])) is None


def test_the_verdict_says_what_was_emulated_and_still_opens(workspace):
    files = [wheel(workspace.dist, machine) for machine in ("x86_64", "aarch64")]
    hashes = [storage.sha256_of(file.path) for file in files]

    verdict.grant(workspace, files, hashes, emulated={files[0].name: [], files[1].name: ["smoke"]})

    stored = json.loads(verdict.location(workspace).read_text())["files"]
    assert [entry.get("emulated") for entry in stored] == [None, ["smoke"]]
    assert verdict.passed_files(workspace) == files


def test_one_parent_is_up_to_date_for_both_platforms(plan_of, workspace):
    """Their default archs differ, and so do their toolchains."""
    parent = {"server/pyproject.toml": '[project]\nname = "server"\nversion = "1"\n'}
    cells = plan_of(f'torch = "2.13.0"\nparent = "server"\n{BOTH}[targets.cu130]', parent).cells
    dists = [Dist(workspace, cell, Snapshot.take(workspace.root, cell)) for cell in cells]
    records = {}
    for dist in dists:
        extension = wheel(workspace.dist, dist.cell.platform.machine).path
        pure = made_up(workspace.dist, "server", tag="py3-none-any").path
        for path, role in {extension: "extension", pure: "parent"}.items():
            records[path] = dist.new_record(path, role, path.name.partition("-")[0], "1.0")
            records[path].save(workspace.record(path.name))

    assert [len(dist.up_to_date(Reuse.ANY_MACHINES)) for dist in dists] == [2, 2]
    assert not stale_wheels(workspace, cells, records, workspace.root / "site")
    (workspace.root / "server/new.py").touch()
    assert len(stale_wheels(workspace, cells, records, workspace.root / "site")) == 3
