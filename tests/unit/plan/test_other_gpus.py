"""Targets for ROCm and XPU in the configuration, and the names that follow from them."""

import pytest

from support.stubs import write_files
from torchwheel.build.preamble.own_name import renames_of
from torchwheel.plan import load_plan
from torchwheel.plan.config.reader import ConfigError
from torchwheel.variants import TorchBuild, Variant, plain_name, same_project

PYPROJECT = '[project]\nname = "{}"\nversion = "1.0"\n'


@pytest.fixture
def cells(tmp_path):
    def load(text, **files):
        files = {"pyproject": "demo"} | files
        write_files(tmp_path, {f"{it}.toml": PYPROJECT.format(name) for it, name in files.items()})
        write_files(tmp_path, {"torchwheel.toml": f'torch = "2.13.0"\n{text}'})
        return load_plan(tmp_path).cells

    return load


@pytest.mark.parametrize(
    ("text", "targets"),
    [
        ("[targets.rocm7.1]", {"rocm7.1": "rocm7.1"}),
        ('[targets."ROCm7.14"]', {"rocm7.14": "rocm7.14"}),
        ("[targets.rocm7.1]\n[targets.rocm7.10]", {"rocm7.1": "rocm7.1", "rocm7.10": "rocm7.10"}),
        ("targets.rocm10.0.env.A = 1", {"rocm10.0": "rocm10.0"}),
        (
            "[targets.rocm6.2]\nsdist = false\n[targets.rocm6.2.4]",
            {"rocm6.2": "rocm6.2", "rocm6.2.4": "rocm6.2.4"},
        ),
        ('[targets.rocm7.1-mi300]\nvariant = "rocm7.1"', {"rocm7.1-mi300": "rocm7.1"}),
        ('[targets.mi300-rocm7.1]\nvariant = "rocm7.1"', {"mi300-rocm7.1": "rocm7.1"}),
        ("[targets.xpu]", {"xpu": "xpu"}),
    ],
)
def test_a_target_is_named_as_it_is_typed(cells, text, targets):
    assert {it.target.name: it.target.variant.name for it in cells(text)} == targets


def test_the_names_of_its_wheel(cells):
    text = "[targets.rocm7.1]\n[targets.xpu]"
    own = cells(text, pyproject_rocm="ops_rocm7_0", pyproject_xpu="ops-xpu")
    assert [cell.distribution for cell in own] == ["ops-rocm7.1", "ops-xpu"]
    local = [cell.local_version for cell in cells(f'destination = "index"\n{text}')]
    assert local == ["rocm7.1.torch2.13.0", "xpu.torch2.13.0"]
    assert [Variant.of_wheel("ops", it).name for it in local] == ["rocm7.1", "xpu"]
    assert Variant.of_wheel("ops-rocm6-2-4", "") == Variant("rocm6.2.4")
    assert plain_name("ops_rocm7_14") == "ops"
    assert same_project("ops-rocm7.1", "Ops_xpu")


@pytest.mark.parametrize("name", ["codec-xpu", "codec-rocm7.1"])
def test_a_plugin_keeps_its_ending_on_other_targets(cells, name):
    own = cells("[targets.cpu]\n[targets.cu130]\nsuffix = ''", pyproject=name)
    assert [cell.distribution for cell in own] == [f"{name}-cpu", name]
    assert renames_of(own[0], name).keys() == {name.replace(".", "-")}


@pytest.mark.parametrize(
    ("archs", "target"), [("gfx942", "cu130"), ("9.0", "rocm7.1"), ("gfx942", "xpu")]
)
def test_archs_at_the_top_that_no_target_takes_are_refused(cells, archs, target):
    with pytest.raises(ConfigError) as refusal:
        cells(f'archs = "{archs}"\n[targets.cpu]\n[targets.{target}]')
    assert f"that '{archs}' names; {target} is for" in refusal.value.problems[0].message
    assert cells(f'archs = "{archs}"\n[targets.cpu]')


def test_each_target_takes_from_the_top_what_can_apply_to_it(cells):
    top = 'archs = "9.0 GFX1100;gfx942 pvc,bmg"\nplatforms = ["x86_64", "aarch64"]\n'
    targets = 'toolchain = "managed"\n[targets.cu130]\n[targets.rocm7.1]\n[targets.xpu]'
    *cuda, rocm, xpu = cells(top + targets)
    assert [it.variables["TORCH_CUDA_ARCH_LIST"] for it in cuda] == ["9.0", "9.0"]
    assert rocm.variables["PYTORCH_ROCM_ARCH"] == "gfx942;gfx1100"
    assert xpu.variables["TORCH_XPU_ARCH_LIST"] == "bmg,pvc"
    assert [it.target.toolchain for it in (*cuda, rocm, xpu)] == ["managed"] * 2 + ["host"] * 2
    assert {rocm.platform.machine, xpu.platform.machine} == {"x86_64"}


def test_without_archs_of_its_family_a_target_gets_the_default(cells):
    targets = "[targets.cu130]\n[targets.rocm6.4]\n[targets.rocm7.2]\n[targets.xpu]"
    _, old, new, xpu = cells(f'archs = "9.0"\n{targets}')
    archs = [set(cell.variables["PYTORCH_ROCM_ARCH"].split(";")) for cell in (old, new)]
    assert {"gfx90a", "gfx942", "gfx1100"} <= archs[0] < archs[1]
    assert "gfx950" in archs[1] - archs[0]
    assert "TORCH_XPU_ARCH_LIST" not in xpu.variables


def test_torchs_own_variable_in_env_still_counts(cells):
    targets = '[targets.cpu]\n[targets.rocm7.1]\n[targets.rocm7.2]\narchs = "gfx950"'
    cpu, by_env, by_key = cells(f'env.PYTORCH_ROCM_ARCH = "gfx90a"\n{targets}')
    assert cpu.variables["PYTORCH_ROCM_ARCH"] == "gfx90a"
    assert [*map(str, by_env.target.archs)] == ["gfx90a"]
    assert by_key.variables["PYTORCH_ROCM_ARCH"] == "gfx950"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[targets.rocm]", "such as rocm7.1"),
        ("[targets.rocm71]", "did you mean 'rocm7.1'?"),
        ("[targets.rocm-7.1]", "did you mean 'rocm7.1'?"),
        ("[targets.sycl]", "did you mean 'xpu'?"),
        ("[targets.rocm7.1-mi300]", 'add variant = "rocm7.1"'),
        ('[targets.rocm7.1]\n[targets."rocm7.1"]', "repeats the target rocm7.1"),
        ("[targets.rocm7.1]\narch = 1", "targets.rocm7.1.arch: unknown key; did you mean 'archs'"),
        ('[targets.rocm7.1]\narchs = "9.0"', "an arch for CUDA, and this target is for ROCm"),
        ('[targets.cu130]\narchs = "gfx942"', "an arch for ROCm, and this target is for CUDA"),
        ('[targets.xpu]\narchs = "pcv"', 'as TORCH_XPU_ARCH_LIST does: "pvc"'),
        ('[targets.rocm7.1]\narchs = [942, "MI250X"]', 'write ["gfx942", "gfx90a"]'),
        ('archs = "mi300x"\n[targets.rocm7.1]', 'write ["gfx942"]'),
        ('[targets.rocm7.1]\narchs = "gfx90a:xnack"', '"gfx90a:xnack-"'),
        ('[targets.rocm7.1]\narchs = "gfx90a gfx90a:xnack-"', "cannot compile for both"),
        ('[targets.rocm7.1]\ntoolchain = "managed"', "cannot install the compilers for ROCm"),
        ('[targets.xpu]\nplatforms = ["x86_64", "aarch64"]', "XPU builds only for x86_64"),
        ('platforms = "aarch64"\n[targets.rocm7.1]', "ROCm builds only for x86_64"),
        (
            '[targets.rocm7.1]\narchs = "gfx942"\nenv.PYTORCH_ROCM_ARCH = "gfx90a"',
            "names other GPUs than `archs`",
        ),
    ],
)
def test_a_mistake_gets_its_remedy(cells, text, words):
    with pytest.raises(ConfigError) as error:
        cells(text)
    (problem,) = error.value.problems
    assert words in problem.message


@pytest.mark.parametrize(
    ("version", "noted", "variant"),
    [
        ("+rocm6.2.4", "hip = '6.2.41134-65d174c3e'", "rocm6.2.4"),
        ("+rocm10.0", "hip = '7.16.1'\nrocm = '10.0.0'", "rocm10.0"),
        ("+rocm10.0", "hip = '7.16.1'", "rocm10.0"),
        ("+git1234abc", "hip: Optional[str] = '7.1.25424'", "rocm7.1"),
        ("+rocm7.1", "hip = '6.4.43482'", "rocm6.4"),
        ("+rocm7.1", "hip = '7.1.1'\nrocm = '7.2.0'", "rocm7.2"),
        ("+rocm7.1", "cuda = None\nhip: Optional[str] = None", "cpu"),
        ("+rocm7.1", "cuda = _check_cuda_version()", "rocm7.1"),
        ("+xpu", "cuda = '13.0'\nxpu = None", "cu130"),
    ],
)
def test_a_label_is_believed_only_as_far_as_torch_bears_it_out(version, noted, variant):
    text = f"__version__ = '2.13.0{version}'\n{noted}\n"
    assert TorchBuild.of_version_file(text) == TorchBuild.parse(f"2.13.0+{variant}")
