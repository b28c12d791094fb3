import pytest
from packaging.version import Version

from torchwheel.errors import UsageError

MINIMAL = 'torch = "2.13.0"\n[targets.cpu]\n'


def target_of(plan):
    return plan.cells[0].target


@pytest.mark.parametrize(
    "saved",
    [
        MINIMAL.encode("utf-8-sig"),
        MINIMAL.encode("utf-16"),
        MINIMAL.replace("\n", "\r\n").encode("utf-8-sig"),
        MINIMAL.replace("cpu", "CPU"),
        MINIMAL.strip(),
        "format = 1\n" + MINIMAL,
    ],
)
def test_it_reads_the_same_however_it_was_saved(plan_of, saved):
    assert plan_of(saved) == plan_of(MINIMAL)


def test_it_can_live_in_the_pyproject(plan_of, problems_of):
    text = '[tool.torchwheel]\ntorch = "2.13.0"\n[tool.torchwheel.targets.CU130]\n'
    assert target_of(plan_of(None, {"pyproject.toml": text})).name == "cu130"

    (problem,) = problems_of(None, {"pyproject.toml": text + "arch = 1"})
    assert problem.startswith("pyproject.toml: tool.torchwheel.targets.CU130.arch: unknown key")


def test_a_folder_without_one_says_what_to_do(plan_of):
    with pytest.raises(UsageError, match=r"has no torchwheel\.toml"):
        plan_of(None)


def test_numbers_keep_their_zeros(plan_of):
    config = (
        'torch = "2.13.0"\npython = [3.12, 3.10]\nstable-abi = 2.10\n[targets.cu130]\narchs = [9.0]'
    )

    target = target_of(plan_of(config))

    assert target.python == ("3.10", "3.12")
    assert target.stable_abi == Version("2.10")
    assert list(map(str, target.archs)) == ["9.0"]


def test_a_target_replaces_what_it_repeats(plan_of):
    shared = (
        'torch = "2.13.0"\nstable-abi = "2.10"\narchs = "9.0"\nenv = { A = 1 }\n[targets.cpu]\n'
    )
    own = '[targets.cu128]\ntorch = "2.10.0"\nstable-abi = false\nenv = { B = true }\n'

    cpu, cuda = plan_of(shared + own).config.targets

    assert (cpu.torch, cpu.env, cpu.archs) == ((Version("2.13.0"),), {"A": "1"}, ())
    assert (cuda.torch, cuda.env, cuda.stable_abi) == ((Version("2.10.0"),), {"B": "1"}, None)


def test_config_settings_need_no_quotes(plan_of):
    config = MINIMAL + 'config-settings = { cmake.define.A = false, "cmake.args" = ["-DB=1"] }'

    expected = {"cmake.define.A": "false", "cmake.args": ["-DB=1"]}
    assert target_of(plan_of(config)).config_settings == expected


@pytest.mark.parametrize(
    ("archs", "expected"),
    [
        ('"8.0 9.0a;12.0+PTX"', "8.0 9.0a 12.0+PTX"),
        ('["Ampere+PTX", "hopper"]', "8.0 8.6+PTX 9.0"),
        ('["12.0", "7.5", "12.0+ptx", "10.0f"]', "7.5 10.0f 12.0+PTX"),
    ],
)
def test_archs_become_numbers(plan_of, archs, expected):
    target = target_of(plan_of(f'torch = "2.13.0"\n[targets.cu130]\narchs = {archs}'))

    assert " ".join(map(str, target.archs)) == expected


@pytest.mark.parametrize(("name", "oldest"), [("cu126", "5.0"), ("cu130", "7.5"), ("cu147", "7.5")])
def test_default_archs_follow_the_cuda_version(plan_of, name, oldest):
    assert str(target_of(plan_of(MINIMAL.replace("cpu", name))).archs[0]) == oldest


@pytest.mark.parametrize(
    ("torch", "oldest"), [("2.7.1", "7.5"), ("2.10.0", "7.0"), ("2.11.0", "7.5")]
)
def test_cu128_covers_volta_where_torch_does(plan_of, torch, oldest):
    assert str(target_of(plan_of(f'torch = "{torch}"\n[targets.cu128]')).archs[0]) == oldest


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("torch = 2.10", 'write "2.10.0", in quotes'),
        ("torch = 2.10.0", "put the version in quotes"),
        ("torch = \u201c2.10.0\u201d", "use straight quotes"),
        ('torch = ">=2.10"', "not an exact release"),
        ('torch = "2.13.0+cpu"', "the target names the variant"),
        ("torch = []", "the list is empty"),
        ("torch = true", "expected a string"),
        ('python = "cp312"', 'write "3.12"'),
        ('stable-abi = "2.6"', "begins with torch 2.9"),
        ("stable-abi = true", "expected the oldest torch"),
        ('stable-abi = "2.14"', "older than `stable-abi`"),
        ('stable_abi = "2.10"', "did you mean 'stable-abi'?"),
        ('toolchain = "hots"', "did you mean 'host'?"),
        ('archs = ["sm_90a"]', 'write ["9.0a"]'),
        ('archs = ["Hoper"]', 'write ["Hopper"]'),
        ('suffix = "-"', "cannot end a distribution name"),
        ('pyproject = "pyprojet.toml"', "did you mean 'pyproject.toml'?"),
        ('source = "kernels"', "there is no folder"),
        ('test-command = "pytest && echo"', "runs without a shell"),
        ('test-command = "pytest \'"', "No closing quotation"),
        ('test-requires = ["a b"]', "not a requirement"),
        ('overrides = ["Torch==2.9.0"]', "cannot name torch"),
        ('env = { TORCH_CUDA_ARCH_LIST = "9.0" }', "use the `archs` key"),
        ("env = 1", "expected a table"),
        ("format = 1", "move it above the first table"),
    ],
)
def test_a_bad_value_gets_its_remedy(problems_of, line, advice):
    (problem,) = problems_of(f'torch = "2.13.0"\n[targets.cu130]\n{line}\n')

    assert problem.startswith("torchwheel.toml: ")
    assert advice in problem


@pytest.mark.parametrize(
    ("config", "advice"),
    [
        ("[targets.cpu]\n[targets.cu130]", "torch: is missing"),
        ('torch = "2.13.0"', "name at least one"),
        ('torch = "2.13.0"\n[targets.cuda130]', "did you mean 'cu130'?"),
        ('torch = "2.13.0"\n[targets.cu13.0]', "did you mean 'cu130'?"),
        ('torch = "2.13.0"\n[targets.npu]', "write cpu, or cu and the digits"),
        ('torch = "2.13.0"\n[targets.cpu]\n[targets.CPU]', "repeats the target cpu"),
        ('suffix = ""\n' + MINIMAL, "belongs in a [targets.X] table"),
        (MINIMAL + 'archs = ["9.0"]', "a cpu target has no GPU archs"),
        (MINIMAL.replace("\n", "\r"), "save it with LF or CRLF"),
        (MINIMAL.replace(" ", "\xa0"), "no-break spaces"),
        ("format = 2\n" + MINIMAL, "reads format 1, not 2"),
        (b"# caf\xe9\n" + MINIMAL.encode(), "line 1 is not UTF-8"),
    ],
)
def test_a_bad_layout_gets_its_remedy(problems_of, config, advice):
    assert advice in problems_of(config)[0]


def test_all_mistakes_come_at_once(problems_of):
    config = (
        'torch = "2.13.0"\nsmok = "x"\n[targets.cpu]\npython = "2"\n[targets.cu130]\narchs = ["x"]'
    )
    files = {"pyproject_cuda.toml": '[project]\nname = "a"\ndependencies = ["torch==2.9.0"]'}

    places = [problem.split(": ")[:2] for problem in problems_of(config, files)]

    assert places == [
        ["torchwheel.toml", "smok"],
        ["torchwheel.toml", "targets.cpu.python"],
        ["torchwheel.toml", "targets.cu130.archs"],
        ["pyproject_cuda.toml", "project.dependencies"],
    ]


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ('manylinux = "2_17"', 'write "2_28", "2_34", "2_39"'),
        ('libraries = ["bioconda::samtools"]', "is not a conda-forge package"),
        ('include = ["/usr/include"]', "from this file's folder"),
        ('require-checks = ["test"]', "did you mean 'tests'?"),
        ('waive = ["missing-arch:"]', "names no file in the wheel"),
        ('extra-indexes = ["me:hunter2@example.org"]', "'example.org' is not a URL"),
        ('env = { A = "{libraries}" }', "has no `libraries`"),
        ('before-build = "make -C {sources.x}"', "has no [sources.x]"),
        ('exclude = ["*"]', "leaves no cell to build"),
        ('sources.x = { url = "https://example.org/x" }', "has no `sha256`"),
        ('sources.x = { git = "x", rev = "--upload-pack=x" }', "cannot begin with a hyphen"),
        ('sources.x = { git = "x", path = "y" }', "give `git` with `rev`"),
    ],
)
def test_what_a_build_needs_is_checked_before_any_download(problems_of, keys, advice):
    (problem,) = problems_of(f"{keys}\n{MINIMAL}")

    assert advice in problem


@pytest.mark.parametrize("typed", ['"2_34"', "2_34", "2.34", '"manylinux_2_34"'])
def test_manylinux_as_people_type_it(plan_of, typed):
    (cell,) = plan_of(f"manylinux = {typed}\n{MINIMAL}").cells

    assert cell.platform.glibc == "2.34"
