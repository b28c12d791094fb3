"""`torchwheel audit` as people run it: its output, bad input, and other builds of torch."""

import re
import zipfile

import pytest
from markdown_it import MarkdownIt

from support.binaries import SINCE_2_10, TAG, library, wheel
from support.stubs import PLATFORM, make_wheel, stub_torch, torch_symbol, version_py


@pytest.fixture
def too_wide(tmp_path):
    return wheel(tmp_path, library(SINCE_2_10), requires=["torch>=2.9.1,<2.11"])


def for_stub(folder, release, *needs):
    binary = library(torch_symbol(release), needs=("libc10.so", *needs))
    return wheel(folder, binary, requires=[f"torch=={release}"])


def verdicts(result):
    return result.json["wheels"][0]["torch"]


def test_the_report_opens_with_the_verdict_and_ends_with_a_true_requirement(
    project, index, too_wide
):
    sound = wheel(too_wide.parent, name="sound")
    lines = project.run("audit", too_wide, sound, status=1).stdout.split("\n\n")[0].splitlines()
    assert lines[:3] == [
        f"{too_wide.name}: failed",
        "  FAILS on       torch 2.9.1+cu128",
        "  links on       torch 2.10.0+cu128",
    ]
    assert lines[-1].split()[:4] == ["would", "be", "true", "torch>=2.10.0"]
    assert index.requests == []


def test_a_plain_report_has_at_most_50_lines_and_a_flag_gives_the_rest(project, tmp_path):
    flags = ("-Wl,-z,execstack,-rpath,/build", "-l:crtfastmath.o")
    calls = [f"_ZN3c104gone{n:02}Ev".replace("4gone", "6gone") for n in range(30)]
    binary = library(*calls, "PyType_GetName", needs=("libcudart.so.11", "libnuma.so"), flags=flags)
    files = {f"demo/_{n}.so": binary for n in range(40)} | {"tests/a.py": "", "../b": ""}
    path = wheel(tmp_path, None, files, requires=["torch"])
    plain = project.run("audit", path, status=1).stdout
    assert len(plain.splitlines()) <= 50
    assert "torch-symbol (40 files)" in plain
    assert "--all" in plain
    findings = project.run("audit", "--json", path, status=1).json["wheels"][0]["findings"]
    everything = project.run("audit", "--all", path, status=1).stdout
    assert all(f" {it['rule']}" in plain for it in findings)
    assert all(line in everything for it in findings for line in it["message"].splitlines())


def test_a_terminal_gets_the_same_words_in_colour(project, too_wide):
    coloured = project.run("audit", too_wide, status=1, FORCE_COLOR="1", TERM="xterm").stdout
    assert "\x1b[1;31m" in coloured
    assert re.sub(r"\x1b\[[\d;]*m", "", coloured) == project.run("audit", too_wide, status=1).stdout


def test_json_has_the_promised_fields(project, too_wide):
    arguments = ["--json", "--torch", "2.9.1", "--torch", "2.13.0+cpu", "--waive=stable-abi-floor"]
    (entry,) = project.run("audit", too_wide, *arguments, status=1).json["wheels"]
    assert (entry["file"], entry["ok"]) == (too_wide.name, False)
    assert entry["torch"] == {"2.9.1+cu128": "fails", "2.13.0+cpu": "links"}
    error, waived = entry["findings"]
    assert error.items() >= {"rule": "torch-symbol", "member": "demo/_C.so"}.items()
    assert (error["severity"], waived["severity"]) == ("error", "waived")
    assert SINCE_2_10 in error["message"]
    assert error["fix"]


def test_a_wheels_names_stay_text(project, tmp_path):
    name = "demo/[red]<b>`x`|\x1b[2J\n# [a](b).so"
    path = wheel(tmp_path, None, {name: library(needs=("libnuma.so.1",))})
    shown = r"demo/[red]<b>`x`|\x1b[2J\n# [a](b).so"
    assert shown in project.run("audit", path, status=1).stdout
    markdown = project.run("audit", path, "--markdown", status=1).stdout
    html = MarkdownIt().enable("table").render(markdown)
    assert f"<code>{shown.replace('<b>', '&lt;b&gt;')} needs libnuma" in html
    assert "<td>links</td>" in html


def test_bad_files_are_explained_and_the_others_still_audited(project, tmp_path):
    sound = wheel(tmp_path)
    (cut := tmp_path / f"cut-1.0-{TAG}.whl").write_bytes(sound.read_bytes()[:900])
    with zipfile.ZipFile(empty := tmp_path / f"empty-1.0-{TAG}.whl", "w"):
        pass
    damaged = wheel(tmp_path, library()[:200], name="damaged")
    escaping = wheel(tmp_path / "a/b", None, {"../x": library()}, name="escaping")
    paths = [tmp_path / "absent.whl", cut, empty, damaged, escaping, sound]
    entries = project.run("audit", "--json", *paths, status=2, TMPDIR=escaping.parent).json[
        "wheels"
    ]
    assert [entry["ok"] for entry in entries] == [False] * 5 + [True]
    said = ["there is no file", "cut short", "not a wheel", "demo/_C.so is damaged", "../x would"]
    for entry, text in zip(entries, said, strict=False):
        assert text in entry["findings"][0]["message"]
    assert entries[3]["findings"][0]["member"] == "demo/_C.so"
    assert list(tmp_path.rglob("x")) == []


@pytest.mark.parametrize("platform", ["manylinux_2_28_ppc64le", "musllinux_1_2_x86_64", "win32"])
def test_another_platform_cannot_be_checked(project, tmp_path, platform):
    result = project.run("audit", wheel(tmp_path, tag=f"py3-none-{platform}"), status=3)
    assert f"it is for {platform}" in result.stdout


@pytest.mark.parametrize(
    ("option", "advice"), [("--torch=2.9", "such as 2.9.1+cu128"), ("--waive=recrod", "'record'")]
)
def test_a_bad_option_gets_advice(project, too_wide, option, advice):
    assert advice in project.run("audit", too_wide, option, status=2).stderr


def test_another_build_is_downloaded_once_with_its_cuda_packages(project, index, tmp_path):
    requires = ["nvidia-cuda-runtime-cu12==12.6.1; platform_system == 'Linux'", "absent-package"]
    stub_torch(index.variant("cu126"), "2.9.1", "cu126", requires=requires)
    files = {"nvidia/cuda_runtime/lib/libcudart.so.12": library(needs=())}
    make_wheel(
        index.default, "nvidia-cuda-runtime-cu12", "12.6.1", files, tag=f"py3-none-{PLATFORM}"
    )
    arguments = ["audit", "--json", "--torch=2.9.1+cu126"]
    path = for_stub(tmp_path, "2.9.1", "libcudart.so.12")
    assert verdicts(project.run(*arguments, path)) == {"2.9.1+cu126": "links"}
    (cached,) = [file for file in (tmp_path / "cache").rglob("*") if file.is_file()]

    index.requests.clear()
    path = for_stub(tmp_path, "2.9.1", "libcublas.so.12")
    assert verdicts(project.run(*arguments, path, status=1)) == {"2.9.1+cu126": "fails"}
    assert index.requests == []

    cached.write_bytes(cached.read_bytes()[:-30])
    result = project.run(*arguments, "--offline", path, status=3)
    assert verdicts(result) == {"2.9.1+cu126": "unknown"}


def test_a_build_that_cannot_be_had_is_unknown(project, index, tmp_path):
    stub_torch(index.variant("cpu"), "2.9.1")
    stub_torch(index.default, "2.5.1", "cu124", label=None)
    index.cut = "torch-2.9.1"
    names = ["2.9.1+cpu", "2.10.0+cu126", "2.5.1+cu118", "2.4.0"]
    arguments = [f"--torch={name}" for name in [*names, "2.5.1"]]
    result = project.run("audit", "--json", for_stub(tmp_path, "2.5.1"), *arguments, status=3)
    assert verdicts(result) == dict.fromkeys(names, "unknown") | {"2.5.1+cu124": "links"}


def test_a_torch_given_by_path_never_passes_for_the_release_of_its_name(project, tmp_path):
    own = stub_torch(tmp_path / "own", "2.13.0", "cpu")
    path = for_stub(tmp_path, "2.13.0")
    project.run("audit", path, "--torch", own)
    project.run("audit", path, "--torch", "2.13.0+cpu", status=1)


def test_of_a_venv_only_what_torch_requires_counts(project, tmp_path):
    site = tmp_path / "venv/lib/python3.11/site-packages"
    extras = [f"nvidia-{name}; extra == '{name}'" for name in ("cudart", "cublas")]
    packages = {
        "torch": ({"torch/version.py": version_py("2.9.1", "cu130")}, ["cuda-toolkit[cudart]"]),
        "cuda-toolkit": ({}, extras),
        "nvidia-cudart": ({"nvidia/cu13/lib/libcudart.so.13": library(needs=())}, []),
        "nvidia-cublas": ({"nvidia/cu13/lib/libcublas.so.13": library(needs=())}, []),
    }
    for name, (files, requires) in packages.items():
        with zipfile.ZipFile(make_wheel(tmp_path, name, "1", files, requires=requires)) as archive:
            archive.extractall(site)
    path = wheel(tmp_path, library(needs=("libcudart.so.13", "libcublas.so.13")))
    result = project.run("audit", path, "--torch", tmp_path / "venv", status=1)
    assert "needs libcublas.so.13, which torch 2.9.1+cu130 does not provide" in result.stdout
