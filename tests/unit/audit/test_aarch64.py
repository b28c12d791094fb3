"""Wheels for aarch64. The libraries are x86_64's with another number in the header.

That does for linking. What is read from their code is in tests/slow/test_audit_of_real_files.py.
"""

import subprocess
import zipfile

import pytest

from support.binaries import IN_EVERY_TORCH, RPATH, SINCE_2_13, TORCH, found, library, wheel, words
from support.stubs import make_wheel, version_py
from torchwheel.audit.engine import audit_wheel
from torchwheel.audit.model import Criteria
from torchwheel.audit.torches import read_installed
from torchwheel.audit.torches.lookup import known
from torchwheel.variants.platforms import AARCH64, X86_64

TAG = "py3-none-manylinux_2_28_aarch64"


def arm(*calls, flags=(), page=65536, **options):
    data = library(*calls, flags=(f"-Wl,-z,max-page-size={page}", *flags), **options)
    return data[:18] + AARCH64.elf_machine.to_bytes(2, "little") + data[20:]


def audit(folder, binary, *names, files=None):
    torches = [known(name, AARCH64) for name in names]
    return audit_wheel(wheel(folder, binary, files, tag=TAG), Criteria(torches))


def test_a_release_means_pypis_build_for_aarch64(tmp_path):
    result = audit(tmp_path, arm(SINCE_2_13), "2.10.0", "2.13.0")
    assert result.verdicts == {"2.10.0+cpu": "fails", "2.13.0+cu130": "links"}


def test_a_cuda_wheel_is_unknown_where_pypis_build_is_for_the_cpu(tmp_path):
    binary = arm("_ZN3c104cuda20getCurrentCUDAStreamEa", needs=(*TORCH, "libc10_cuda.so"))
    unasked = audit_wheel(wheel(tmp_path, binary, tag=TAG, requires=["torch==2.10.0"]), Criteria())
    assert unasked.verdicts == {"2.10.0+cpu": "unknown"}
    result = audit(tmp_path, binary, "2.10.0", "2.13.0")
    assert result.verdicts == {"2.10.0+cpu": "fails", "2.13.0+cu130": "links"}


@pytest.mark.parametrize(
    ("floor", "expected"), [("2.10", {}), ("2.9", {"stable-abi-floor": "error"})]
)
def test_a_gpus_function_is_as_old_as_on_x86_64(tmp_path, floor, expected):
    binary = arm("torch_get_current_cuda_blas_handle", needs=(*TORCH, "libtorch_cuda.so"))
    path = wheel(tmp_path, binary, tag=TAG, requires=[f"torch>={floor}"])

    assert found(audit_wheel(path, Criteria([known("2.13.0", AARCH64)]))) == expected


@pytest.mark.parametrize(("has_twin", "severity"), [(False, "error"), (True, "warning")])
def test_a_program_for_x86_64(tmp_path, has_twin, severity):
    program = tmp_path / "tool"
    subprocess.run(["cc", "-xc", "-", "-o", program], input=b"int main() {}", check=True)
    data = program.read_bytes()
    processors = {"x86_64": X86_64} | ({"aarch64": AARCH64} if has_twin else {})
    files = {
        f"demo/{name}/tool": data[:18] + it.elf_machine.to_bytes(2, "little") + data[20:]
        for name, it in processors.items()
    }

    result = audit(tmp_path, arm(IN_EVERY_TORCH), "2.10.0", files=files)

    said = [it.severity for it in result.findings if "compiled for x86_64" in it.message]
    assert said == [severity]


def test_libgomp_has_its_own_name_only_from_2_10_on(tmp_path):
    result = audit(
        tmp_path, arm("GOMP_parallel", needs=(*TORCH, "libgomp.so.1")), "2.9.1", "2.10.0"
    )
    assert words(result).endswith("needs libgomp.so.1, which torch 2.9.1+cpu does not provide")


def test_a_vendored_libgomp_keeps_to_itself(tmp_path):
    name = "libgomp-0123abcd.so.1"
    files = {f"demo/{name}": arm(needs=(), defines=("GOMP_parallel",))}
    result = audit(
        tmp_path, arm("GOMP_parallel", needs=(*TORCH, name), flags=(RPATH,)), files=files
    )
    assert found(result) == {"vendored-runtime": "warning"}


@pytest.mark.parametrize(("torch", "gets_calls"), [("2.9.1", False), ("2.10.0", True)])
def test_torchs_libgomp_stands_in_for_one_of_the_same_name(tmp_path, torch, gets_calls):
    name = "libgomp-a49a47f9.so.1.0.0"  # as in torch 2.9.1
    files = {f"demo/{name}": arm(needs=(), defines=("GOMP_parallel",), flags=(f"-Wl,-h,{name}",))}
    binary = arm("GOMP_parallel", needs=(*TORCH, name), flags=(RPATH,))
    assert ("would run beside" in words(audit(tmp_path, binary, torch, files=files))) == gets_calls


@pytest.mark.parametrize(
    ("page", "rules"), [(4096, {"misaligned-segment": "warning"}), (65536, {})]
)
def test_some_kernels_have_large_pages(tmp_path, page, rules):
    assert found(audit(tmp_path, arm(IN_EVERY_TORCH, page=page))) == rules


def test_an_installed_torch_tells_its_platform_and_has_that_ones_requirements(tmp_path):
    requires = [f"nvidia-{it}; platform_machine == '{it}'" for it in ("aarch64", "x86_64")]
    own = {"torch/version.py": version_py("2.9.1", "cu130"), "torch.libs/libblas.so": arm(needs=())}
    packages = {"torch": (own, requires)} | {
        f"nvidia-{it}": ({f"nvidia/lib{it}.so": arm(needs=())}, []) for it in ("aarch64", "x86_64")
    }
    for name, (files, its) in packages.items():
        with zipfile.ZipFile(make_wheel(tmp_path, name, "1", files, requires=its, tag=TAG)) as file:
            file.extractall(tmp_path / "site")
    torch = read_installed(tmp_path / "site")
    assert torch.platform == AARCH64
    assert [it.name for it in torch.libraries] == ["libblas.so", "libaarch64.so"]


@pytest.mark.parametrize(
    ("machine", "rules"), [("aarch64", {}), ("x86_64", {"init-name": "error"})]
)
def test_a_module_needs_the_suffix_of_its_platform(tmp_path, machine, rules):
    files = {
        "demo/_C.so": None,
        f"demo/_C.cpython-311-{machine}-linux-gnu.so": arm(IN_EVERY_TORCH, defines=("PyInit__C",)),
        "demo/__init__.py": "from . import _C",
    }
    path = wheel(tmp_path, None, files, tag=TAG.replace("py3-none", "cp311-cp311"))
    assert found(audit_wheel(path, Criteria())) == rules
