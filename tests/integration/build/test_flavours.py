"""Flavours, `exclude`, patterns of cells, and what is particular to one library of a wheel."""

import json

from support.binaries import source_with_gpu_code
from support.stubs import stub_torch

AMX = '[targets.cpu-amx]\nvariant = "cpu"\nenv = { ISA = "amx" }\n'
NOXFILE = {"noxfile.py": "from torchwheel.nox import register_sessions\nregister_sessions()\n"}
NIGHTLY = "2.14.0.dev20260801"


def test_a_flavour_is_a_distribution_of_its_own_with_the_variants_torch(project):
    project.configure('before-build = ["sh", "-c", "env > src/demo/env.txt"]', target_keys=AMX)
    assert "build-cpu-amx" in project.write(NOXFILE).run("--list", module="nox").stdout

    (build,) = project.run("build", "*-amx", "--json").json["builds"]

    assert (build["distribution"], build["torch"]) == ("demo-cpu-amx", "2.13.0+cpu")
    told = set(project.member("env.txt").splitlines())
    assert {"ISA=amx", "TORCHWHEEL_TARGET=cpu", "TORCHWHEEL_FLAVOUR=cpu-amx"} <= told


def test_a_nightly_stands_beside_a_release_and_a_flavour_on_one_index(project, index, tmp_path):
    stub_torch(index.variant("nightly/cpu"), NIGHTLY)
    project.configure('destination = "index"\nexclude = ["*-amx-*dev*"]', target_keys=AMX)
    project.replace("torchwheel.toml", '"2.13.0"', f'["2.13.0", "{NIGHTLY}"]')
    project.replace("pyproject.toml", '"1.0"', '"1.0+cpu"')

    builds = project.run("build", "--json").json["builds"]
    project.run("index", tmp_path / "site")

    versions = ["1.0+cpu.torch2.13.0", f"1.0+cpu.torch{NIGHTLY}", "1.0+cpu.amx.torch2.13.0"]
    assert [build["version"] for build in builds] == versions
    assert len(list(tmp_path.glob("site/cpu/demo/*.whl"))) == 2
    assert len(list(tmp_path.glob("site/cpu-amx/demo/*.whl"))) == 1
    assert "excludes every cell" in project.run("build", "*-amx-*dev*", status=2).text


def test_the_waiver_that_a_finding_prints_covers_that_library_alone(cuda_project):
    project = cuda_project.configure(target="cu130", target_keys='archs = ["8.0", "9.0"]')
    sources = {
        "_C": source_with_gpu_code("sm_80", "sm_90"),
        "_hopper": source_with_gpu_code("sm_90a"),
    }
    project.write({f"src/demo/{name}.c": source for name, source in sources.items()})

    waivers = json.loads(project.refusal().partition("waive = ")[2].partition("\n")[0])
    assert waivers == ["missing-arch:demo/_hopper.so"]
    project.waive(*waivers).run("build")

    text = project.write({"src/demo/_C.c": source_with_gpu_code("sm_90")}).refusal()
    assert "missing-arch: demo/_C.so" in text


def test_a_library_for_another_processor_is_named_and_can_be_left_unloaded(project):
    traps = "__attribute__((constructor)) static void start(void) { __builtin_trap(); }"
    text = project.write({"src/demo/_gemm_amx.c": traps}).refusal()
    assert "illegal instruction" in text
    assert "`skip-imports`" in text

    project.configure('skip-imports = ["demo._gemm_amx"]')
    (build,) = project.run("build", "--json").json["builds"]

    assert "demo/_gemm_amx.so (skip-imports)" in build["not_checked"]
    assert "1 library loaded" in build["checked"]
