"""The NEON kernels and the starter project, cross-compiled and run on a real torch for aarch64."""

import re

from support.projects import Project

# PyPI's torch for aarch64 is a CPU build up to this release.
ON_ARM = 'torch = "2.10.0"\nplatforms = ["aarch64"]\n'
VALUE_TESTS = """\
stable-abi = "2.10"
test-requires = ["pytest"]
test-command = "pytest -q --tb=no -rf -p no:cacheprovider {project}/tests/kernels/test_values.py"
[targets.cpu]
"""
# Each is in NEON's own code, and shows in another test.
FAULTS = {
    "test_every_op_rounds_a_tie_to_even[neon-3-torch.bfloat16]": ("& 0x10000)", "| 0x10000)"),
    "test_every_op_rounds_a_tie_to_even[neon-3-torch.float16]": (
        "vcvt_f16_f32(v)",
        "vcvt_f16_f32(as<Vec>(as<Bits>(v) | 1))",
    ),
    "test_silu_is_accurate_where_it_is_tiny[neon]": ("vdupq_n_f32(high)", "vdupq_n_f32(high / 2)"),
}


def test_faults_in_the_neon_kernels_fail_their_value_tests_and_no_others(clone):
    for right, wrong in FAULTS.values():
        clone.replace("csrc/cpu/vec.h", right, wrong)

    clone.write({"torchwheel.toml": ON_ARM + VALUE_TESTS}).refusal()

    failed = set(re.findall(r"(?m)^FAILED .*::(\S+)", clone.logs()))
    assert failed >= FAULTS.keys()
    assert [name for name in failed if "[neon" not in name] == []


def test_the_starter_builds_and_passes_its_tests(tmp_path, real_env):
    (project := Project(tmp_path / "my-ops", real_env)).root.mkdir()
    project.run("init")
    project.replace("torchwheel.toml", 'torch = "2.13.0"\n', ON_ARM)

    (build,) = project.run("build", "cpu", "--json").json["builds"]

    assert build["file"] == "my_ops_cpu-0.1.0-py3-none-manylinux_2_28_aarch64.whl"
    passed = {it["id"] for it in build["checks"] if it["outcome"] == "passed"}
    assert passed >= {"audit", "import", "smoke", "tests"}
