"""Made-up bundles, against the shipped exports of the real releases."""

import json
import zipfile

import pytest

from support.binaries import (
    CLASSIC_SINCE_2_10,
    IN_EVERY_TORCH,
    audit,
    fatbin,
    found,
    library,
    with_gpu_code,
    words,
)
from support.made_up_bundles import MIXED, NEW, OLD, REQUIREMENT, STAND_IN, bundle
from torchwheel import cli
from torchwheel.audit.engine import audit_wheel
from torchwheel.audit.gpus import Extent, coverage
from torchwheel.audit.model import Criteria
from torchwheel.audit.torches import Library, Torch, lookup
from torchwheel.audit.torches.selection import Unknown
from torchwheel.errors import ExitStatus, UncheckedError
from torchwheel.variants import TorchBuild
from torchwheel.wheel.archive import UnreadableError
from torchwheel.wheel.contents import read_contents

STACK = ("-Wl,-z,execstack",)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(lookup.storage, "cache_folder", lambda: tmp_path / "cache")


def command(capsys, *arguments):
    status = cli.run(["audit", "--offline", *map(str, arguments)])
    return status, capsys.readouterr().out


def test_a_cpu_bundle_is_linked_against_every_known_variant(tmp_path):
    result = audit(bundle(tmp_path))
    assert (result.status, found(result)) == (ExitStatus.OK, {})
    assert result.verdicts == dict.fromkeys(["2.10.0+cu128", "2.13.0+cpu", "2.13.0+cu130"], "links")
    assert result.declared == "torch!=2.11.*,!=2.12.*,<=2.13.0,>=2.10.0"
    assert result.advice.requirement == REQUIREMENT
    assert "other variants of torch 2.10.0, 2.13.0" in result.not_checked[0]


def test_a_cached_variant_counts_too(tmp_path):
    names = ("libc10.so", "libtorch_cpu.so")
    empty = tuple(Library(name, name, "torch", (), frozenset({"x"})) for name in names)
    lookup._save("2.13.0+rocm7.1", Torch(TorchBuild.parse("2.13.0+rocm7.1"), empty))
    result = audit(bundle(tmp_path))
    assert result.verdicts["2.13.0+rocm7.1"] == "fails"
    assert found(result) == {"torch-symbol": "error"}
    assert result.advice.requirement == f"{REQUIREMENT},!=2.13.0+rocm7.1"


def test_each_build_is_held_to_its_own_release_alone(tmp_path):
    builds, newer = ("2.9.1+cpu", "2.10.0+cpu"), library(CLASSIC_SINCE_2_10)
    requires, oldest = ["torch>=2.9.1,<=2.10.0"], "_demo_bundle/torch-2.9.1/demo/_C.so"
    assert not found(audit(bundle(tmp_path, builds, {OLD + "_C.so": newer}, requires=requires)))
    result = audit(bundle(tmp_path, builds, {oldest: newer}, requires=requires))
    assert result.verdicts == {"2.9.1+cu128": "fails", "2.10.0+cu128": "links"}
    assert [(it.rule, it.member) for it in result.findings] == [("torch-symbol", oldest)]
    assert result.advice.requirement == "torch==2.10.0"


def test_an_admitted_release_needs_a_build(tmp_path):
    result = audit(bundle(tmp_path, requires=["torch>=2.10.0,<=2.13.0,!=2.12.*"]))
    assert result.verdicts["2.11.0+cu130"] == "fails"
    assert found(result) == {"torch-folder": "error"}
    assert "no build for torch 2.11.0+cu130" in words(result)
    assert result.advice.requirement == REQUIREMENT


def test_a_bundle_has_to_require_torch(tmp_path):
    result = audit(bundle(tmp_path, requires=()))
    assert found(result) == {"torch-folder": "error", "torch-requirement": "error"}
    assert result.declared is None


@pytest.mark.parametrize(
    ("torch", "name", "said"),
    [
        ("2.14.1", "2.14.1+cu130", "has no build for torch 2.14.1+cu130"),
        ("2.99.0", "2.99.0", "has no build for torch 2.99.0"),
        ("2.13.0+cpu", "2.13.0+cpu", "refuses torch 2.13.0+cpu at import"),
        ("2.13.0+cu126", "2.13.0+cu126", "as it was built for 2.13.0+cu130"),
    ],
)
def test_a_torch_that_the_import_refuses_fails(tmp_path, capsys, torch, name, said):
    path = bundle(tmp_path, MIXED)
    status, printed = command(capsys, path, "--torch", torch, "--json")
    (report,) = json.loads(printed)["wheels"]
    (only,) = report["findings"]
    assert (status, report["torch"]) == (1, {name: "fails"})
    assert (only["rule"], only["torch"]) == ("torch-folder", [name])
    assert said in only["message"]
    assert f"FAILS on       torch {name}\n" in command(capsys, path, "--torch", torch)[1]


@pytest.mark.parametrize("name", ["2.10.0+cu126", "2.10.0", "torch-of-mine.whl"])
def test_a_torch_without_exports_is_unknown(tmp_path, name):
    result = audit_wheel(bundle(tmp_path, MIXED), Criteria([Unknown(name, "it is out of reach")]))
    assert (result.status, result.verdicts) == (ExitStatus.UNCHECKED, {name: "unknown"})
    assert found(result) == {"torch-unknown": "warning"}


def test_a_release_that_is_not_shipped_is_unknown(tmp_path):
    result = audit(bundle(tmp_path, ["2.99.0+cpu"], requires=["torch==2.99.0"]))
    assert (result.status, result.verdicts) == (ExitStatus.UNCHECKED, {"2.99.0": "unknown"})
    assert result.advice.requirement is None


def test_a_bundle_that_follows_pypi_is_held_to_pypis_variants(tmp_path):
    result = audit(bundle(tmp_path, MIXED))
    assert (result.verdicts, found(result)) == (dict.fromkeys(MIXED, "links"), {})
    assert result.advice.requirement == f"{REQUIREMENT},!=2.13.0+cpu"

    wrong = {"2.10.0+cu130": {"layers": ["torch-2.10.0"], "record": {}}}
    path = bundle(tmp_path, MIXED, {NEW + "_C.so": None}, record={"builds": wrong})
    assert audit(path).verdicts["2.10.0+cu128"] == "fails"


def test_a_gpu_is_served_only_if_every_build_serves_it(tmp_path, capsys):
    code = {OLD: ["sm_70", "sm_80"], NEW: ["sm_80", "sm_103"]}
    files = {layer + "_C.so": with_gpu_code(fatbin(archs)) for layer, archs in code.items()}
    path = bundle(tmp_path, MIXED, files)
    rows = coverage(read_contents(path))
    assert rows == audit(path).gpus
    by_arch = {str(row.arch): (row.extent, row.total, row.only_with) for row in rows}
    assert by_arch["8.0"] == (Extent.NATIVE, 1, ())
    assert by_arch["7.0"] == (Extent.NONE, 1, MIXED[:1])
    assert by_arch["10.3"] == (Extent.NONE, 1, MIXED[1:])
    assert by_arch["9.0"] == (Extent.NONE, 1, ())
    assert "7.0" in [str(it.arch) for it in audit(path, "2.10.0").gpus if it.native]
    printed = " ".join(command(capsys, path)[1].split())
    assert "7.0 Volta (but all with torch 2.10.0+cu128)" in printed


def test_each_build_keeps_its_own_promise_of_archs(tmp_path):
    described = {
        build: {"layers": [f"torch-{build.partition('+')[0]}"], "record": {"archs": [arch]}}
        for build, arch in zip(MIXED, ("7.0", "8.0"), strict=True)
    }
    result = audit(bundle(tmp_path, MIXED, record={"builds": described}))
    assert [(it.rule, it.member) for it in result.findings] == [("missing-arch", OLD + "_C.so")]


@pytest.mark.parametrize(
    ("rpath", "rules"), [("$ORIGIN/../../../demo", {}), ("$ORIGIN", {"sibling-rpath": "error"})]
)
def test_an_rpath_starts_where_the_library_is_stored(tmp_path, rpath, rules):
    """That the chooser has ctypes and that library's name is no excuse."""
    flags = (f"-Wl,--disable-new-dtags,-rpath,{rpath}",)
    files = {
        "demo/libcore.so": library(needs=(), flags=("-Wl,-soname,libcore.so",)),
        OLD + "_C.so": library(needs=("libcore.so",), flags=flags),
    }
    assert found(audit(bundle(tmp_path, files=files))) == rules


def test_python_sees_a_builds_files_in_their_places(tmp_path):
    files = {
        "demo/__init__.py": "from . import _C, own\n",
        "demo/own.py": "",
        OLD + "own.py": "def (:\n",
        NEW + "own.py": "",
    }
    result = audit(bundle(tmp_path, files=files, stand_ins=["demo/_C.so", "demo/own.py"]))
    assert {(it.rule, it.member) for it in result.findings} == {
        ("init-name", OLD + "_C.so"),
        ("init-name", NEW + "_C.so"),
        ("requires-python", OLD + "own.py"),
    }
    assert "`import demo._C` fails" in words(result)


def test_a_waiver_names_a_library_as_in_a_plain_wheel(tmp_path):
    faulty = library(IN_EVERY_TORCH, flags=STACK)
    path = bundle(tmp_path, files={OLD + "_C.so": faulty, NEW + "_C.so": faulty})

    def severities(pattern):
        return [it.severity for it in audit(path, waive=[f"executable-stack:{pattern}"]).findings]

    assert [it.waiver for it in audit(path).findings] == ["executable-stack:demo/_C.so"] * 2
    assert severities("demo/_C*") == ["waived", "waived"]
    assert severities("*/torch-2.10.0/*") == ["error", "waived"]
    assert severities("other/*") == ["error", "error"]


def test_naming_a_torch_hides_no_fault_of_another_build(tmp_path):
    path = bundle(tmp_path, files={OLD + "_C.so": library(IN_EVERY_TORCH, flags=STACK)})
    result = audit(path, "2.13.0")
    assert result.verdicts == {"2.13.0+cu130": "links"}
    assert found(result) == {"executable-stack": "error"}
    assert not found(audit(path, "2.13.0", only_build=TorchBuild.parse("2.13.0+cpu")))


def test_what_is_wrong_with_all_the_builds_is_said_once(tmp_path):
    path = bundle(tmp_path, files={"demo/libcommon.so": library(needs=(), flags=STACK)})
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("demo/late.txt", "")
        archive.writestr("_demo_bundle/../../x", "")
    assert sorted(
        (it.rule, it.member) for it in audit(path).findings if it.severity == "error"
    ) == [
        ("executable-stack", "demo/libcommon.so"),
        ("record", "_demo_bundle/../../x"),
        ("record", "demo/late.txt"),
        ("unsafe-path", "_demo_bundle/../../x"),
    ]


@pytest.mark.parametrize("member", ["_demo_bundle/torch-2.9.1/demo/_C.so", "_demo_bundle/x.so"])
def test_a_file_of_no_build_is_held_to_the_rules(tmp_path, member):
    result = audit(bundle(tmp_path, files={member: library(IN_EVERY_TORCH, flags=STACK)}))
    assert found(result) == {"executable-stack": "error", "bundle-layout": "warning"}
    assert {it.member for it in result.findings} == {member}
    assert set(result.verdicts.values()) == {"links"}


@pytest.mark.parametrize(
    ("files", "manifest", "said"),
    [
        ({OLD + "_C.so": None}, {}, "torch-2.10.0 is missing, and the build for torch 2.10.0+cpu"),
        ({"demo/_C.so": None}, {}, "demo/_C.so is missing"),
        ({"demo/_C.so": None}, {"stand_ins": []}, "demo/_C.so is missing"),
        ({"_demo_bundle/__init__.py": None}, {}, "nothing chooses a build"),
        ({"demo/x.so": STAND_IN}, {"stand_ins": ["demo/_C.so", "demo/x.so"]}, "no build has"),
    ],
)
def test_the_files_have_to_be_those_that_it_describes(tmp_path, files, manifest, said):
    result = audit(bundle(tmp_path, files=files, **manifest))
    assert found(result)["bundle-layout"] == "error"
    assert said in words(result)


def test_a_build_without_its_layer_fails(tmp_path):
    result = audit(bundle(tmp_path, files={OLD + "_C.so": None}))
    assert (result.verdicts["2.10.0+cu128"], result.verdicts["2.13.0+cpu"]) == ("fails", "links")
    assert result.advice.requirement == "torch==2.13.0"


_BUILD = {"layers": [], "record": {}}


@pytest.mark.parametrize(
    ("record", "said"),
    [
        ({"builds": []}, "cannot be read"),
        ({"builds": {}}, "lists no build"),
        ({"builds": {"two+cpu": _BUILD}}, "two"),
        ({"builds": {"2.13.0": _BUILD}}, "the variant ''"),
        ({"builds": {"2.13.0+cpu": _BUILD, "2.13.0+cu130": _BUILD}}, "a release twice"),
        ({"builds": {"2.13.0+cpu": {"layers": []}}}, "cannot be read"),
        ({"format": "1"}, "cannot be read"),
    ],
)
def test_a_damaged_description_is_unreadable(tmp_path, record, said):
    with pytest.raises(UnreadableError, match=f"torchwheel.json is damaged: .*{said}"):
        audit(bundle(tmp_path, record=record))


def test_a_newer_format_asks_for_a_newer_torchwheel(tmp_path):
    with pytest.raises(UncheckedError, match="from a newer torchwheel") as raised:
        audit(bundle(tmp_path, format=2))
    assert raised.value.fix == "upgrade torchwheel"
