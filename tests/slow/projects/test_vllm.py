"""vLLM's sdist for cpu, through its own setup.py and CMake."""

import pytest

from support.projects import Project, execute
from support.published import documented_configuration, pip_install, unpack, venv_with_torch

pytestmark = pytest.mark.real_torch

RELEASE = "vLLM 0.28.0"

# oneDNN's sources are in no registry. These stand in for it and for the two files that need it.
WITHOUT_ONEDNN = {
    "third_party/onednn/CMakeLists.txt": "add_library(dnnl STATIC empty.cpp)\n",
    "third_party/onednn/empty.cpp": "",
    "csrc/cpu/dnnl_helper.cpp": "",
    "csrc/cpu/dnnl_kernels.cpp": """\
#include <ATen/core/Tensor.h>

using Out = at::Tensor&;
using In = const at::Tensor&;
using Maybe = const std::optional<at::Tensor>&;

[[noreturn]] static void absent() { throw std::runtime_error("built without oneDNN"); }

bool is_onednn_acl_supported() { return false; }
void release_dnnl_matmul_handler(int64_t) { absent(); }
int64_t create_onednn_mm_handler(In, int64_t) { absent(); }
int64_t create_onednn_scaled_mm_handler(In, In, at::ScalarType, bool, bool, int64_t) { absent(); }
void onednn_mm(Out, In, Maybe, In) { absent(); }
void onednn_scaled_mm(Out, In, In, Maybe, Maybe, Maybe, In) { absent(); }
void static_scaled_int8_quant(Out, In, In, Maybe) { absent(); }
void dynamic_scaled_int8_quant(Out, In, Out, Maybe) { absent(); }
""",
}

AGREES_WITH_TORCH = """\
import importlib.metadata
import torch
from torch.nn import functional

(library,) = [file for file in importlib.metadata.files("vllm") if file.name.startswith("_C_AVX2")]
torch.ops.load_library(library.locate())
torch.manual_seed(0)
for dtype in (torch.float32, torch.bfloat16):
    x, weight = torch.randn(7, 512, dtype=dtype), torch.randn(512, dtype=dtype)
    normed, gated = torch.empty_like(x), torch.empty(7, 256, dtype=dtype)
    torch.ops._C.rms_norm(normed, x, weight, 1e-6)
    torch.ops._C.silu_and_mul(gated, x)
    torch.testing.assert_close(normed, functional.rms_norm(x, [512], weight, 1e-6))
    torch.testing.assert_close(gated, functional.silu(x[:, :256]) * x[:, 256:])
print(*{line.split()[-1] for line in open("/proc/self/maps") if "libnuma" in line})
"""


def test_its_avx2_kernels_agree_with_torch_in_a_new_venv(tmp_path, real_env):
    project = Project(unpack(RELEASE, tmp_path), real_env).write(WITHOUT_ONEDNN)
    project.write({"torchwheel.toml": documented_configuration(RELEASE)})

    (build,) = project.run("build", "--json", timeout=3 * 3600).json["builds"]

    assert build["file"].startswith("vllm-0.28.0+cpu.torch2.13.0-cp3")
    assert "manylinux_2_28" in build["file"]
    passed = {check["id"] for check in build["checks"] if check["outcome"] == "passed"}
    assert passed == {"audit", "import", "glibc"}

    python = venv_with_torch(tmp_path / "venv", build)
    pip_install(python, "--no-index", "--no-deps", project.root / "dist" / build["file"])
    assert execute(python, "-c", AGREES_WITH_TORCH).startswith(f"{tmp_path}/venv/")
