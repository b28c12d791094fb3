"""What the stand-in GPUs say, and to whom."""

import importlib
import sys
import types
from pathlib import Path

import pytest

from support.projects import execute
from torchwheel.plan import load_plan
from torchwheel.toolchain.cuda.gpus import StandInGpus
from torchwheel.toolchain.cuda.inside import torchwheel_gpus

FIRST = "GPU 0: NVIDIA sm_75 (torchwheel)\n"
TORCHS_OWN = """\
def anything(cuda): return cuda.is_available()
def _get_cuda_arch_flags(cuda): return cuda.device_count()
"""


@pytest.fixture
def asked(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHWHEEL_GPUS", "7.5 12.0")
    monkeypatch.setenv("TORCHWHEEL_GPUS_ASKED", str(tmp_path / "asked"))
    return tmp_path / "asked"


def patched_torch():
    names = (name for name in vars(torchwheel_gpus.Answers) if name != "is_tf32_supported")
    cuda, accelerator = dict.fromkeys(names, lambda: "true"), {"is_available": lambda: "true"}
    torch = types.SimpleNamespace(
        cuda=types.SimpleNamespace(**cuda), accelerator=types.SimpleNamespace(**accelerator)
    )
    torchwheel_gpus.patch(torch)
    return torch


def test_each_arch_is_a_device(asked):
    cuda = (torch := patched_torch()).cuda
    assert torch.accelerator.is_available() is True
    assert [*map(cuda.get_device_capability, range(cuda.device_count()))] == [(7, 5), (12, 0)]
    assert (cuda.current_device(), cuda.is_bf16_supported(including_emulation=False)) == (0, False)
    cuda.set_device(1)
    assert (cuda.get_device_properties("cuda").major, cuda.is_bf16_supported(False)) == (12, True)
    assert "sm_75" in cuda.get_device_name(device=0)
    assert not hasattr(cuda, "is_tf32_supported")
    with pytest.raises(AssertionError, match="Invalid device id"):
        cuda.get_device_capability(2)


def test_the_list_of_archs_is_the_targets(asked, monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "7.5;12.0a+PTX")
    assert patched_torch().cuda.get_arch_list() == ["sm_75", "sm_120a", "compute_120a"]


def test_a_figure_that_no_arch_decides_is_noted_as_made_up(asked):
    properties = patched_torch().cuda.get_device_properties(0)
    assert properties.multi_processor_count
    assert "multi_processor_count (made up)" in asked.read_text()
    assert not hasattr(properties, "gcnArchName")


def test_torch_keeps_the_truth_except_where_it_chooses_archs(asked):
    own, cuda = {"__name__": "torch.utils.cpp_extension"}, patched_torch().cuda
    exec(TORCHS_OWN, own)
    assert own["anything"](cuda) == "true"
    assert not asked.exists()
    assert own["_get_cuda_arch_flags"](cuda) == 2


@pytest.mark.parametrize(
    ("arguments", "status", "printed"),
    [
        ("--query-gpu=index,compute_cap --format=csv", 0, "index, compute_cap\n0, 7.5\n1, 12.0\n"),
        ("-i 1 --query-gpu compute_cap,uuid --format=csv,noheader", 0, "12.0, [N/A]\n"),
        ("--query-gpu=memory.total --format=csv,noheader,nounits --id=0", 0, "16384\n"),
        ("-L -i 0", 0, FIRST),
        ("-q -i 0", 0, f"NVIDIA-SMI (torchwheel)  CUDA Version: 13.0\n{FIRST}"),
        ("-i 2", 6, "No devices were found\n"),
    ],
)
def test_nvidia_smi(asked, monkeypatch, capsys, arguments, status, printed):
    monkeypatch.setitem(sys.modules, "torchwheel_gpus", torchwheel_gpus)
    smi = importlib.import_module("torchwheel.toolchain.cuda.inside.nvidia_smi")
    assert smi.main("13.0", *arguments.split()) == status
    assert capsys.readouterr().out == printed


@pytest.fixture
def gpus(tmp_path):
    config = 'torch = "2.13.0"\n[targets.cu130]\narchs = ["8.0", "9.0a+PTX"]\n'
    (tmp_path / "torchwheel.toml").write_text(config)
    (tmp_path / "a b/toolchain").mkdir(parents=True)
    return StandInGpus(load_plan(tmp_path).cells[0].target, tmp_path / "a b")


def given_to_nvcc(gpus, *words):
    shows = gpus.for_every_arch() + 'printf "%s\\n" "$@"'
    return execute("sh", "-c", shows, "nvcc", *words).splitlines()


@pytest.mark.parametrize("flag", ["-arch=native", "-arch native", "--gpu-architecture=native"])
def test_native_stands_for_the_archs(gpus, flag):
    assert given_to_nvcc(gpus, "-c", *flag.split(), "a b.cu") == [
        "-c",
        "-gencode=arch=compute_80,code=sm_80",
        "-gencode=arch=compute_90a,code=sm_90a",
        "-gencode=arch=compute_90a,code=compute_90a",
        "a b.cu",
    ]
    assert gpus.note().endswith(": nvcc -arch=native")


def test_another_native_is_left_alone(gpus):
    words = ["-arch=sm_80", "-Xcompiler", "-march=native", "native.cu"]
    assert given_to_nvcc(gpus, *words) == words
    assert gpus.note() is None


@pytest.mark.parametrize(
    ("question", "flags", "is_widened"),
    [
        ("get_device_capability", "-arch=sm_80", True),
        ("get_device_properties", "-gencode arch=compute_80,code=sm_80", True),
        ("compute_cap", "--generate-code=arch=compute_80,code=[sm_80]", True),
        ("get_device_capability", "-arch sm_80 -gencode=arch=compute_90,code=sm_90", False),
        ("get_device_capability", "-arch=sm_90a", False),
        ("get_device_capability", "--version", False),
        ("torch.cuda.is_available", "-arch=sm_80", False),
    ],
)  # fmt: skip
def test_a_compile_for_the_first_gpu_is_for_all(gpus, question, flags, is_widened):
    gpus.for_every_arch()
    Path(gpus.work, "toolchain/gpus/asked").write_text(f"{question}\n")

    given = given_to_nvcc(gpus, *flags.split(), "a b_sm_70.cu")

    assert given[: len(flags.split()) + 1] == [*flags.split(), "a b_sm_70.cu"]
    assert ("-gencode=arch=compute_90a,code=sm_90a" in given) == is_widened


def test_native_is_noted_for_kept_objects_too(gpus):
    Path(gpus.work, "build").mkdir()
    Path(gpus.work, "build/build.ninja").write_text("FLAGS = -arch=native\n")
    assert "native" in gpus.note()
