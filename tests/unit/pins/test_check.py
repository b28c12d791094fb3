"""Each defect beside the same project without it."""

import subprocess

import pytest

from torchwheel.plan.config.reader import ConfigError

CPU, CUDA = "kernels/pyproject_cpu.toml", "kernels/pyproject_cuda.toml"
STALE = "torch==2.7.0"


def test_the_stack_is_in_order_and_no_index_is_asked(server, index):
    verdict = server.verdict()

    assert not verdict.problems
    assert verdict.judged == 30
    assert [str(remark.place) for remark in verdict.unjudged] == ["constraints.txt:3"]
    assert not index.requests


@pytest.mark.parametrize(
    ("name", "old", "new", "line", "message"),
    [
        (CPU, "'torch==2.9.0'", "'torch==2.8.0'", 9, "but cpu has torch 2.9.0"),
        (CPU, "'torch==2.9.0'", "'torch==2.8.0+cu126'", 9, "but cpu has torch 2.9.0"),
        (CPU, "'torch==2.9.0'", "'torch>=2.7,<2.9'", 9, "but cpu has torch 2.9.0"),
        (CUDA, "'torch==2.9.0'", "'torch==2.7.0'", 9, "cu130 has torch 2.9.0; cu126 has torch"),
        ("docker/Dockerfile.cu126", "torch==2.8.0", "torch==2.9.0", 1, "but cu126 has"),
        ("kernels/build.sh", "=2.8.0", "=2.9.0", 5, "but cu126 has"),
        ("kernels/build.sh", "=2.9.0", "=2.8.0", 3, "but cu130 has"),
        (".github/workflows/release.yml", "torch: 2.8.0", "torch: 2.9.0", 10, "but cu126 has"),
        (".github/workflows/release.yml", "torch: 2.9.0", "torch: 2.8.0", 9, "but cu130 has"),
        ("README.md", "torch==2.8.0", "torch==2.9.0", 5, "but cu126 has"),
        (
            "constraints.txt",
            "torchao==0.14.1",
            "torch==2.7.0+cu118",
            3,
            "no torch build of the matrix",
        ),
        ("requirements/cpu.txt", "0.24.0", "0.24.1", 2, "0.24.1 requires torch==2.9.1"),
        ("requirements/cpu.txt", "0.24.0", "0.99.0", 2, "toml:4 has torchvision==0.24.0"),
        ("torchwheel.toml", "0.23.0", "0.24.0", 14, "0.24.0 requires torch==2.9.0"),
        ("constraints.txt", "3.5.0", "3.6.0", 1, "torch 2.9.0 requires triton==3.5.0"),
        (CPU, '"torch==2.9.0"', '"torch>=2.9"', 2, "torch>=2.9 is loose"),
        (CPU, '"torch==2.9.0"', '"torch==2.9.*"', 2, "is loose"),
        (CPU, '"torch==2.9.0"', '"torch"', 2, "torch is loose"),
        (CPU, ', "torch==2.9.0"', "", 2, "the build requirements lack torch"),
        (CPU, "wheel.packages", "sdist.include", 6, 'wheel.packages = ["python/kernels"]'),
        ("server/pyproject_cuda.toml", "1.2.0", "1.2.1", 7, "pyproject_cpu.toml has 1.2.0"),
        ("server/pyproject_cpu.toml", "0.3.1", "0.3.0", 9, f"{CPU} has version 0.3.1"),
        ("server/pyproject_cuda.toml", "==0.3.1", ">=0.4", 9, f"{CUDA} has version 0.3.1"),
    ],
)
def test_a_defect_is_reported_where_it_is(server, name, old, new, line, message):
    (problem,) = server.replace(name, old, new).problems()

    assert problem.startswith(f"{name}:{line}: ")
    assert message in problem


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        (CUDA, "'torch==2.9.0'", "'torch==2.8.0'"),  # cu126 uses it too
        ("docker/Dockerfile", "VER_TORCH=2.9.0", "VER_TORCH=2.8.0"),
        ("constraints.txt", "3.5.0", "3.4.0"),
        (CUDA, "wheel.packages", "sdist.include"),  # it is named like its package
        ("server/pyproject_cpu.toml", "==0.3.1", "==0.3.1+cpu"),
    ],
)
def test_what_suits_one_of_a_files_targets_passes(server, name, old, new):
    assert not server.replace(name, old, new).problems()


def test_the_stable_abi_needs_no_exact_build_requirement(server):
    server.replace(CPU, '"torch==2.9.0"', '"torch>=2.9"')
    server.replace("torchwheel.toml", "[targets.cpu]", '[targets.cpu]\nstable-abi = "2.9"')

    assert not server.problems()


def test_a_pin_may_repeat_an_override(server):
    server.replace("constraints.txt", "3.5.0", "3.6.0")

    assert not server.replace(
        "torchwheel.toml", "nvidia-cudnn-cu13==9.16.0.29", "triton==3.6.0"
    ).problems()


def test_what_cannot_be_judged_is_said(server):
    server.replace(CPU, 'version = "0.3.1"', 'dynamic = ["version"]')
    verdict = server.write({"Dockerfile.cu118": STALE}).verdict()

    assert not verdict.problems
    assert "Dockerfile.cu118:1: torch==2.7.0 is for cu118, which is not a target" in map(
        str, verdict.unjudged
    )
    assert any("has no static version" in remark.message for remark in verdict.unjudged)


@pytest.mark.parametrize(
    ("name", "text", "lines"),
    [
        ("a.sh", f"{STALE}  # torchwheel: ignore\n{STALE}", [2]),
        ("Dockerfile", f"# torchwheel: ignore\nRUN a \\\n {STALE}\nRUN {STALE}", [4]),
        ("README.md", f"{STALE} <!-- torchwheel: ignore -->\n{STALE}", [2]),
        ("a.sh", f"{STALE}\n# torchwheel: ignore-file\n{STALE}", []),
        ("README.md", f"Write `# torchwheel: ignore-file`.\n{STALE}", [2]),
    ],
)
def test_a_comment_exempts(tree, name, text, lines):
    assert [p.line for p in tree.write({name: text}).verdict().problems] == lines


def test_a_comment_exempts_a_loose_build_requirement(server):
    assert not server.replace(CPU, '"torch==2.9.0"]', '"torch"]  # torchwheel: ignore').problems()


def test_only_the_projects_own_text_files_are_read(tree, tmp_path):
    tree.write(
        {
            ".gitignore": "ignored/",
            "ignored/a.sh": STALE,
            "binary.sh": b"\0" + STALE.encode(),
            "submodule/a.sh": STALE,
            "example/torchwheel.toml": 'torch = "2.7.0"',
            "example/ci/a.sh": STALE,
            "../outside.sh": STALE,
            "bin/install": f"#!/usr/bin/env bash\npip install {STALE}",
        }
    )
    (tree.root / "link.sh").symlink_to(tmp_path / "outside.sh")
    (tree.root / "bin/install").chmod(0o755)
    for folder in (tree.root, tree.root / "submodule"):
        subprocess.run(["git", "init", "--quiet", folder], check=True)

    assert [str(problem.place) for problem in tree.verdict().problems] == ["bin/install:2"]


def test_the_sources_folder_name_says_nothing_of_variants(tree):
    tree.write({"cuda-ops/requirements.txt": "torch==2.7.0"})
    tree.write({"torchwheel.toml": 'torch = "2.9.0"\nsource = "cuda-ops"\n[targets.cpu]'})

    assert tree.problems() == ["cuda-ops/requirements.txt:1: torch==2.7.0, but cpu has torch 2.9.0"]


@pytest.mark.parametrize("name", [CPU, "tools/pyproject.toml"])
def test_broken_toml_is_named_with_its_line(server, name):
    with pytest.raises(ConfigError) as error:
        server.write({name: '[project]\ndependencies = ["torch==2.9.0"\nname = 1'}).verdict()

    assert f"{name}: not valid TOML" in error.value.evidence
    assert "line 3" in error.value.evidence
