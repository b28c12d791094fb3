"""`torchwheel doctor`."""

import pytest

from support.managed import CONFIG
from support.stubs import make_wheel, stub_toolkit, stub_torch


def needs(project, *arguments, status=0, **env):
    (cell,) = project.run("doctor", "--json", *arguments, status=status, **env).json["cells"]
    assert cell["ok"] == (status == 0)
    return {need["name"]: need for need in cell["needs"]}


def test_names_each_source_and_installs_nothing(project, index, tmp_path):
    project.write({"torchwheel.toml": CONFIG.format(keys="")})
    found = needs(project)
    assert list(found) == ["project", "python", "torch", "compiler", "old-system"]
    assert found["torch"]["source"] == f"2.13.0+cpu from the index {index.url}/whl/cpu"
    assert found["compiler"]["source"].endswith("from conda-forge (to download)")
    assert not list(tmp_path.glob("cache/toolchains/*/.complete"))
    assert not (project.root / ".torchwheel").exists()


def test_judges_each_target_on_its_own(project):
    project.configure(target_keys="[targets.cu199]\n")
    text = project.run("doctor", status=1).stdout
    cpu, cuda = text.split("\n\n")
    assert ": can be built" in cpu
    assert ": cannot be built" in cuda
    assert "torch 2.13.0+cu199 is on no index that" in cuda
    assert "the package index has no toolkit for CUDA 19.9" in cuda
    assert "fix:" in cuda
    assert "cu199" not in project.run("doctor", "cpu").stdout


def test_an_unheard_of_cuda_is_fine_once_its_index_and_toolkit_exist(project, index):
    stub_torch(index.variant("cu199"), variant="cu199")
    project.configure(target="cu199")
    assert needs(project, status=1)["nvcc"]["status"] == "missing"
    assert "has no toolkit for CUDA 19.9" in project.refusal()
    make_wheel(index.default, "cuda-toolkit", "19.9.0")
    found = needs(project, UV_CACHE_DIR=project.root / "fresh")
    assert found["nvcc"]["source"] == "19.9 from the default index"


@pytest.mark.lengthy
def test_each_release_of_a_bundle_has_its_own_toolkit(project, index):
    """And where PyPI's torch is not what was assumed, `doctor` and `build` name `variants`."""
    for release, variant, runtime in [
        ("2.10.0", "cu128", "nvidia-cuda-runtime-cu12==12.8.90"),
        ("2.99.0", "cu199", "nvidia-cuda-runtime==19.9.1"),
    ]:
        stub_torch(index.default, release, variant, label=None, requires=[runtime])
        make_wheel(index.default, *runtime.split("=="))
    make_wheel(index.default, "cuda-toolkit", "19.9.0")
    config = 'torch = ["2.10.0", "2.99.0"]\nbundle = true\ntoolchain = "host"\n[targets.pypi]\n'
    project.write({"torchwheel.toml": config}).env["TORCHWHEEL_TORCH_INDEX"] = "pypi"
    entry = 'variants = { "2.99.0" = "cu199" }'
    assert entry in needs(project, "*2.99.0", status=1)["torch"]["error"]["fix"]
    project.env["CUDA_HOME"] = str(stub_toolkit(project.root.parent / "cuda"))
    assert entry in project.refusal("*2.99.0")

    project.write({"torchwheel.toml": config.replace('toolchain = "host"', "") + entry})
    cells = project.run("doctor", "--json").json["cells"]

    sources = [{need["name"]: need["source"].split()[0] for need in it["needs"]} for it in cells]
    found = [(it["torch"], it["nvcc"]) for it in sources]
    assert found == [("2.10.0+cu128", "12.8"), ("2.99.0+cu199", "19.9")]


def test_reports_all_that_the_host_lacks(project):
    found = needs(project.configure('python = "3.99"'), status=1, CXX="no-such-compiler")
    assert "no Python 3.99" in found["python"]["error"]["problem"]
    assert "no-such-compiler" in found["compiler"]["error"]["problem"]


def test_offline_with_a_cold_cache(project):
    found = needs(project.write({"torchwheel.toml": CONFIG.format(keys="")}), "--offline", status=1)
    assert found["compiler"]["status"] == "missing"
    assert found["old-system"]["status"] == "limited"
    assert "--offline" in found["compiler"]["error"]["fix"]


def test_an_earlier_answer_does_not_hide_that_the_index_is_down(project, index, tmp_path):
    stub_torch(index.default, label=None)
    project.env["TORCHWHEEL_TORCH_INDEX"] = "pypi"
    assert needs(project)["torch"]["status"] == "ok"

    index.broken["/"], project.env["UV_CACHE_DIR"] = 503, str(tmp_path / "empty")

    assert needs(project, status=1)["torch"]["status"] == "missing"
