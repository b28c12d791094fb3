"""What the front page says."""

import re
import struct
from dataclasses import replace

import pytest
from bs4 import BeautifulSoup

from support.delivered import deliver, offers_in
from support.stubs import PLATFORM, make_wheel, shared_library
from torchwheel import cli
from torchwheel.indexes.settings import DEFAULT_TORCH_INDEX
from torchwheel.release.static_index import pages
from torchwheel.release.static_index.catalog import Entry

PTX, CUBIN = 1, 2
ARM = "manylinux_2_28_aarch64"


@pytest.fixture
def page(tmp_path, monkeypatch):
    def html():
        monkeypatch.chdir(tmp_path)
        assert cli.run(["index", "site"]) == 0
        return (tmp_path / "site/index.html").read_text(encoding="utf-8")

    return html


def with_kernels(*entries):
    """A library whose fatbin has one container, with an entry for each (kind, SM)."""
    inner = b"".join(struct.pack("<H2xIQ12xI32x", kind, 64, 0, sm) for kind, sm in entries)
    fatbin = struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(inner)) + inner
    array = f"const char code[] = {{{','.join(map(str, fatbin))}}};"
    return {"demo/_C.so": shared_library(f'__attribute__((section(".nv_fatbin"))) {array}')}


def test_each_torch_gets_its_newest_final_version(page, tmp_path):
    for version, torch in [("1.9", "2.9.1"), ("1.9", "2.13.0"), ("1.10", "2.13.0")]:
        deliver(tmp_path, version, torch=torch)
    deliver(tmp_path, "2.0rc1", torch="2.13.0")
    deliver(tmp_path, "2.0rc1", torch="2.14.1")

    assert [row[:2] for row in offers_in(page())] == [
        ["demo 2.0rc1", "2.14.1"],
        ["demo 1.10", "2.13.0"],
        ["demo 1.9", "2.9.1"],
    ]


def test_a_row_has_the_range_of_torch_and_every_python(page, tmp_path):
    for tag in ("cp39-cp39", "cp314-cp314t", "cp311-abi3"):
        deliver(tmp_path, requires=["torch>=2.10"], tag=f"{tag}-{PLATFORM}")
    (row,) = offers_in(page())
    assert row[1:4] == ["2.10 and later", "3.9, 3.11 and later, 3.14t", "none"]


def test_a_parent_is_offered_with_its_extensions_gpus_and_its_companions(page, tmp_path):
    deliver(tmp_path, target="cu130", files=with_kernels((CUBIN, 80), (CUBIN, 100), (PTX, 100)))
    needs = ["demo==1.0+cu130.torch2.13.0", "torchvision", 'torchaudio; extra == "audio"']
    deliver(tmp_path, "3.0", name="server", target="cu130", requires=needs, tag="py3-none-any")

    extension, parent = offers_in(page())

    gpus = "Ampere 8.0, 8.6 Ada 8.9 Blackwell 10.0 Rubin 10.7 Blackwell 12.0 (from PTX)"
    assert extension[1:4] == parent[1:4] == ["2.13.0", "any", gpus]
    torch_index = DEFAULT_TORCH_INDEX.format(variant="cu130")
    assert parent[4].split(" --find-links ") == [
        "pip install server==3.0+cu130.torch2.13.0 torch==2.13.0+cu130",
        "INDEX_URL/cu130/server/",
        "INDEX_URL/cu130/demo/",
        f"{torch_index}/torch/",
        f"{torch_index}/torchvision/",
    ]


def test_a_parent_that_pins_torch_narrows_the_range(page, tmp_path):
    deliver(tmp_path, requires=["torch>=2.10"])
    needs = ["demo==1.0+cpu.torch2.13.0", "torch==2.13.0"]
    deliver(tmp_path, name="server", requires=needs, tag="py3-none-any")
    assert [row[1] for row in offers_in(page())] == ["2.10 and later", "2.13.0"]


def test_gpus_that_cannot_be_read_are_not_guessed(page, tmp_path):
    deliver(tmp_path, target="cu130", tag="py3-none-manylinux_2_28_ppc64le")
    deliver(tmp_path, target="xpu")
    assert [row[3:5] for row in offers_in(page())] == [
        ["Linux ppc64le", "not known"],
        ["Linux x86_64", "not known"],
    ]


def test_platforms_share_a_row_until_they_differ(page, tmp_path):
    for tag in (PLATFORM, ARM):
        deliver(tmp_path, tag=f"py3-none-{tag}")
    assert [(row[0], row[3]) for row in offers_in(page())] == [
        ("demo 1.0", "Linux x86_64 Linux aarch64")
    ]

    deliver(tmp_path, "1.1")

    assert [(row[0], row[3]) for row in offers_in(page())] == [
        ("demo 1.1", "Linux x86_64"),
        ("demo 1.0", "Linux aarch64"),
    ]


def test_a_parent_is_offered_where_its_extension_is(page, tmp_path):
    deliver(tmp_path, tag=f"cp312-cp312-{ARM}")
    deliver(tmp_path, tag=f"cp311-cp311-{PLATFORM}")
    deliver(tmp_path, name="server", requires=["demo==1.0+cpu.torch2.13.0"], tag="py3-none-any")

    offers = [row[2:4] for row in offers_in(page()) if row[0].startswith("server")]

    assert offers == [["3.11", "Linux x86_64"], ["3.12", "Linux aarch64"]]


def test_wheels_from_elsewhere_get_the_torch_of_their_system(page, tmp_path):
    deliver(tmp_path)
    for tag in ("macosx_11_0_arm64", "win_amd64"):
        folder, version = tmp_path / "site/cpu/demo", "1.0+cpu.torch2.13.0"
        make_wheel(folder, "demo", version, requires=["torch==2.13.0"], tag=f"cp312-cp312-{tag}")

    html = page()

    assert [(row[3], row[5].split()[3]) for row in offers_in(html)] == [
        ("Linux x86_64", "torch==2.13.0+cpu"),
        ("macOS arm64", "torch==2.13.0"),
        ("Windows amd64", "torch==2.13.0+cpu"),
    ]
    assert "\\" not in BeautifulSoup(html, "html.parser").select("pre")[-1].text


def test_a_rocm_torch_is_installed_first_from_its_whole_index(page, tmp_path):
    deliver(tmp_path, target="rocm7.1", requires=["torch==2.13.0", "torchvision"])

    first, second = offers_in(page())[0][4].split("pip install ")[1:]

    torch_index = DEFAULT_TORCH_INDEX.format(variant="rocm7.1")
    assert first == f"torch==2.13.0+rocm7.1 torchvision --index-url {torch_index} "
    assert second.endswith("torch==2.13.0+rocm7.1 --find-links INDEX_URL/rocm7.1/demo/")


def test_amds_gpus_go_by_their_own_names(tmp_path):
    entry = Entry.of(deliver(tmp_path, target="rocm7.1"), "rocm7.1")
    gpus = {"gfx942": "native", "gfx1100": "ptx", "gfx1399": "partial"}

    *_, (_, html) = pages.render([replace(entry, gpus=gpus)], [])

    assert re.fullmatch(
        r"MI300\S* gfx942 .+ gfx1100 \(from SPIR-V\) gfx1399 \(some kernels\)",
        offers_in(html)[0][3],
    )


def test_descriptions_stay_text(page, tmp_path):
    text = """</td><script>document.title = "$title" & 'é'</script> <b>INDEX_URL"""
    deliver(tmp_path, headers={"Summary": text, "Requires-Python": '">3<i>'})

    html = page()

    assert offers_in(html)[0][:3] == [f"demo 1.0 {text}", "2.13.0", '">3<i>']
    assert len(BeautifulSoup(html, "html.parser").select("script, b, i")) == 1
    links = BeautifulSoup((tmp_path / "site/cpu/demo/index.html").read_text(), "html.parser")
    assert links.a["data-requires-python"] == '">3<i>'


def test_a_py3_wheel_is_for_the_pythons_that_it_requires(page, tmp_path):
    deliver(tmp_path, headers={"Requires-Python": ">=3.10"})
    assert offers_in(page())[0][2] == "3.10 and later"
