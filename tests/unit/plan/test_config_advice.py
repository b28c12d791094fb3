"""What a message about the configuration suggests is accepted, and is what the user meant."""

import re

import pytest

TORCH = 'torch = "2.13.0"\n'
FILES = {"tests/smoke.py": "", "kernels/setup.py": "", "kernels.txt": "", "pyproject_cpu.toml": ""}


def with_key(key, value):
    return f'{TORCH}destination = "index"\n[targets.cu130]\n{key} = {value}\n'


@pytest.mark.parametrize(
    ("key", "typed", "meant"),
    [
        ("archs", "[80, 90]", '["8.0", "9.0"]'),
        ("archs", "120", '"12.0"'),
        ("archs", "[8, 12]", '["8.0", "12.0"]'),
        ("archs", '["8.0", "sm_90a", "compute_120"]', '["8.0", "9.0a", "12.0+PTX"]'),
        ("archs", '"80-real;100f-real;90-virtual"', '["8.0", "10.0f", "9.0+PTX"]'),
        ("archs", '"8.6 9.0 +PTX"', '["8.6", "9.0+PTX"]'),
        ("archs", '["90+PTX", "8.6.0"]', '["8.6", "9.0+PTX"]'),
        ("archs", '["Hoper+PTX", "amper+tegra"]', '["8.7", "9.0+PTX"]'),
        ("torch", "2.10", '"2.10.0"'),
        ("torch", '[2.10, "v2.13.1"]', '["2.10.0", "2.13.1"]'),
        ("torch", '"2.12.1, 2.13.0"', '["2.12.1", "2.13.0"]'),
        ("torch", '"torch == 2.12.*"', '"2.12.0"'),
        ("torch", '"2.14.0.dev20260801+cu130"', '"2.14.0.dev20260801"'),
        ("torch", '"2.14.0rc2+cu130"', '"2.14.0rc2"'),
        ("python", "[310, 311]", '["3.10", "3.11"]'),
        ("python", '["cp313t", "3.11.4", "python3.9"]', '["3.9", "3.11", "3.13t"]'),
        ("python", '"3.10 3.11"', '["3.10", "3.11"]'),
        ("stable-abi", '">=2.11"', '"2.11"'),
        ("stable-abi", '"2.12.1"', '"2.12"'),
        ("stable-abi", '"2.6"', '"2.9"'),
        ("suffix", '"cuda"', '"-cuda"'),
        ("suffix", '"+cu130"', '"-cu130"'),
        ("suffix", "false", '""'),
        ("suffix", "130", '"-130"'),
        ("size-limit", '"300MB"', '"300 MiB"'),
        ("size-limit", '"1.5 GiB"', '"1536 MiB"'),
        ("timeout", '"10 minutes"', '"600s"'),
        ("timeout", '"1.5h"', '"1h30m"'),
        ("libraries", '["zlib", "conda-forge::libnuma"]', '["zlib", "libnuma"]'),
        ("include", '["gen.h", "src/**.py"]', '["gen.h", "src/**/*.py"]'),
        ("test-command", '"A=1 pytest && true"', '["sh", "-c", "A=1 pytest && true"]'),
        ("toolchain", '"hots"', '"host"'),
        ("destination", '"indx"', '"index"'),
        ("require-checks", '"test"', '"tests"'),
        ("waive", '"missing_arch"', '"missing-arch"'),
        ("smoke", '"tests/Smoke.py"', '"tests/smoke.py"'),
        ("source", '"kernels.tx"', '"kernels"'),
        ("torch-index", '"/srv/my wheels"', '"file:///srv/my%20wheels"'),
    ],
)
def test_the_value_that_is_offered(plan_of, problems_of, key, typed, meant):
    (problem,) = problems_of(with_key(key, typed), FILES)

    offered = re.search(r"(?:write|did you mean|use) (\[.*\]|\"[^\"]*\"|'[^']*')", problem)[1]

    assert plan_of(with_key(key, offered)) == plan_of(with_key(key, meant))


@pytest.mark.parametrize(
    ("key", "typed"),
    [
        ("archs", '"native"'),
        ("archs", '"Maxwell+Tegra"'),
        ("archs", '["8.0", "H100"]'),
        ("archs", '"2"'),
        ("torch", '"<2.13"'),
        ("torch", '"!=2.12.0"'),
        ("torch", "2"),
        ("python", '">=3.10"'),
        ("python", "38"),
        ("timeout", "30"),
        ("size-limit", "100"),
        ("require-checks", '"sdist"'),
        ("pyproject", '"pyproject_cuda.toml"'),
        ("index", '"x"'),
    ],
)
def test_nothing_is_offered_that_would_mean_something_else(problems_of, key, typed):
    (problem,) = problems_of(with_key(key, typed), FILES)

    assert not re.search(r"write [\"\[]|did you mean|a string in quotes", problem)


@pytest.mark.parametrize("typed", ['"All"', '["all-major"]', '"Common"'])
def test_all_archs_are_the_default(plan_of, problems_of, typed):
    (problem,) = problems_of(with_key("archs", typed))

    assert "remove the key" in problem
    assert len(plan_of(f"{TORCH}[targets.cu130]").cells[0].target.archs) > 3


@pytest.mark.parametrize(
    ("key", "typed"),
    [
        ("archs", '"native"'),
        ("torch", '"latest"'),
        ("python", '"all"'),
        ("stable-abi", "true"),
        ("manylinux", '"2_17"'),
        ("libraries", '"bioconda::samtools"'),
        ("include", '"/usr/include"'),
        ("test-requires", '"pytest numpy"'),
        ("timeout", "30"),
        ("size-limit", "100"),
        ("toolchain", '"system"'),
        ("require-checks", '"everything"'),
    ],
)
def test_every_example_and_choice_is_accepted(plan_of, problems_of, key, typed):
    (problem,) = problems_of(with_key(key, typed))
    advice, _, choices = problem.partition("choose from ")

    examples = [*re.findall(r'"([^"]+)"', advice), *filter(None, choices.split(", "))]

    assert examples
    assert all(plan_of(with_key(key, f'"{example}"')) for example in examples)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("cu1300", "cu130"),
        ("cu1281", "cu128"),
        ("cuda130", "cu130"),
        ("cu12.8", "cu128"),
        ("cu12.8.1", "cu128"),
        ('"CUDA-13.0.2"', "cu130"),
        ('"cu13.10"', "cu1310"),
        ("126", "cu126"),
    ],
)
def test_the_variant_that_is_offered(plan_of, problems_of, typed, meant):
    value = typed if typed.isdigit() else '"{}"'.format(typed.strip('"'))
    for config in (f"[targets.{typed}]", f"[targets.own]\nvariant = {value}"):
        assert problems_of(TORCH + config)[0].endswith(f"did you mean {meant!r}?")

    assert plan_of(f"{TORCH}[targets.{meant}]").cells[0].torch.variant.name == meant


def test_a_major_alone_is_offered_its_own_minors(plan_of, problems_of):
    (problem,) = problems_of(f"{TORCH}[targets.cu12]")

    cells = (
        plan_of(f"{TORCH}[targets.{it}]").cells for it in problem.split("from ")[1].split(", ")
    )

    assert {cell.accelerator.version.major for (cell,) in cells} == {12}


@pytest.mark.parametrize(
    ("table", "typed", "meant"),
    [
        ("targets.cu130", 'stable_abi = "2.10"', "stable-abi"),
        ("targets.cu130", 'cuda-archs = "9.0"', "archs"),
        ("targets.cu130", 'python_versions = "3.12"', "python"),
        ("targets.cpu.sources.x", 'tag = "v1"\ngit = "x"', "rev"),
        ("targets.cpu.sources.x", 'GIT_REPOSITORY = "x"\nrev = "v1"', "git"),
    ],
)
def test_the_key_that_is_offered(plan_of, problems_of, table, typed, meant):
    (problem,) = problems_of(f"{TORCH}[{table}]\n{typed}")

    assert problem.endswith(f"did you mean {meant!r}?")
    assert plan_of(f"{TORCH}[{table}]\n{meant} {typed.partition(' ')[2]}")


@pytest.mark.parametrize(
    ("variable", "meant"),
    [
        ('TORCH_CUDA_ARCH_LIST = "8.0 9.0+PTX"', "8.0 9.0+PTX"),
        ('CUDAARCHS = "80-real;90"', "8.0 9.0+PTX"),
    ],
)
def test_archs_in_a_variable_become_the_key(plan_of, problems_of, variable, meant):
    (problem,) = problems_of(with_key("env", f"{{ {variable} }}"))

    offered = re.search(r"use the `(\w+)` key: write (.*)", problem)

    assert plan_of(with_key(*offered.groups())) == plan_of(with_key("archs", f'"{meant}"'))


@pytest.mark.parametrize(
    ("typed", "advice", "mended"),
    [
        ('targets = ["cpu", "cu130"]', r"table: (\S+) and (\S+)", "{0}\n{1}"),
        ('targets = "cu130"', r"table: (\S+)", "{0}"),
        ("targets.cpu = true", r"table: (\S+)", "{0}"),
        ('format = "1"\n[targets.cpu]', r"write (\d)", "format = {0}\n[targets.cpu]"),
        ("[targets.cpu]\nformat = 1", "above the first table", "format = 1\n[targets.cpu]"),
        ('sufix = ""\n[targets.cpu]', r"'(\w+)'\? That belongs in", '[targets.cpu]\n{0} = ""'),
        ("[targets.cpu-amx]", r"add (.*) to its table", "[targets.cpu-amx]\n{0}"),
        ("[tool.torchwheel.targets.cpu]", "drop `tool.torchwheel`", "[targets.cpu]"),
        ('[targets.cpu]\narchs = "9.0"', "remove the key", "[targets.cpu]"),
        ('sdist = "false"\n[targets.cpu]', "without quotes", "sdist = false\n[targets.cpu]"),
        ("exclude = 312\n[targets.cpu]", "in quotes", 'exclude = "312"\n[targets.cpu]'),
        (
            '[targets.cpu]\ntorch = ["2.12.1", "2.13.0"]',
            r"set (destination = \S+),",
            '{0}\n[targets.cpu]\ntorch = ["2.12.1", "2.13.0"]',
        ),
        (
            'sources.x = { url = "https://example.org/x", rev = "v1" }\n[targets.cpu]',
            r"call the first `(\w+)`",
            'sources.x = {{ {0} = "https://example.org/x", rev = "v1" }}\n[targets.cpu]',
        ),
    ],
)
def test_the_layout_that_is_asked_for(plan_of, problems_of, typed, advice, mended):
    found = re.search(advice, problems_of(TORCH + typed)[0])

    assert plan_of(TORCH + mended.format(*found.groups())).cells


def test_a_table_in_a_pyproject_is_offered_with_its_prefix(plan_of, problems_of):
    text = f"[tool.torchwheel]\n{TORCH}"

    (problem,) = problems_of(None, {"pyproject.toml": text})

    assert plan_of(None, {"pyproject.toml": text + problem.rpartition(" ")[2]}).cells
