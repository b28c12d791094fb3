"""The grammar of variants, and which GPU runs which code."""

import itertools

import pytest

from support import binaries
from torchwheel.helpers._loader import select_arch
from torchwheel.variants import TorchBuild, Variant, arch_names


@pytest.mark.parametrize(
    ("name", "local", "variant"),
    [
        ("ops", "cu128torch2.9cxx11abitrue", "cu128"),
        ("ops", "cuda12.8", "cu128"),
        ("ops", "torch2.9.cpu", "cpu"),
        ("ops", "rocm6.4", "rocm6.4"),
        ("ops-cuda12x", "", "cu12"),
        ("ops-cu1310", "", "cu1310"),
        ("ops-xpu", "", "xpu"),
        ("cpu-ops", "g12ab", None),
    ],
)
def test_the_label_of_a_wheel(name, local, variant):
    assert Variant.of_wheel(name, local) == (variant and Variant(variant))


@pytest.mark.parametrize(
    ("text", "build"),
    [
        ("__version__ = '2.13.0+cpu'\ncuda = None", "2.13.0+cpu"),
        ("__version__ = '2.13.0'\ncuda: Optional[str] = '13.0'", "2.13.0+cu130"),
        ("__version__ = '2.20.0'\ncuda = '13.10'", "2.20.0+cu1310"),
        ("__version__ = '2.13.0+rocm7.2'\nhip = '7.2.1'", "2.13.0+rocm7.2"),
        ("__version__ = '2.13.0'\nxpu = '20250300'", "2.13.0+xpu"),
    ],
)
def test_the_build_in_a_version_file(text, build):
    assert TorchBuild.of_version_file(text) == TorchBuild.parse(build)


def test_a_wheel_is_served_by_its_own_family_and_major():
    names = ["cpu", "cu126", "cu128", "cu130", "rocm7.2"]

    def served(wheel):
        own = Variant(wheel).accelerator
        return [name for name in names if own.is_served_by(Variant(name).accelerator)]

    assert served("cpu") == ["cpu", "cu126", "cu128", "cu130"]
    assert served("cu12") == served("cu128") == ["cu126", "cu128"]
    assert served("rocm7.2") == served("rocm") == ["rocm7.2"]
    assert served("rocm6.4") == served("xpu") == []


@pytest.mark.parametrize(("variant", "cuda"), [("cu128", (12, 8)), ("cu132", (13, 2))])
def test_the_audit_and_the_loader_agree_on_every_pair_of_gpus(tmp_path, variant, cuda):
    verdicts = {}
    for code in arch_names():
        library = binaries.with_gpu_code(binaries.fatbin([f"sm_{code.sm}"]))
        rows = binaries.audit(binaries.wheel(tmp_path, library, version=f"1+{variant}")).gpus
        verdicts |= {(code, row.arch): bool(row.native) for row in rows}

    for (code, gpu), runs in verdicts.items():
        assert runs == bool(select_arch((gpu.major, gpu.minor), [str(code)], cuda=cuda))
    from_orin = [
        str(gpu) for code, gpu in itertools.compress(verdicts, verdicts.values()) if code.sm == "87"
    ]
    assert from_orin == (["8.7", "8.9"] if cuda >= (13, 2) else ["8.7"])
