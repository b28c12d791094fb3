"""What is a pin, and what only looks like one."""

import time

import pytest

WORKFLOW = ".github/workflows/ci.yml"

# @ stands for the release.
PINS = [
    ("tools/pyproject.toml", 'dependencies = ["torch==@"]'),
    ("tools/pyproject.toml", "dependencies = ['Torch[opt-einsum] (== @)']"),
    ("tools/pyproject.toml", '[tool.poetry.dependencies]\ntorch = "@"'),
    ("tools/pyproject.toml", '[tool.poetry.dependencies]\ntorch = { version = "@", source = "a" }'),
    ("requirements.txt", "torch==@+cpu"),
    ("requirements.txt", "torch===@"),
    ("requirements.txt", "torch~=@"),
    ("requirements.txt", "torch==@; sys_platform == 'linux'  # see torch==1.0"),
    ("requirements/build.in", "torch==@"),
    ("ci/constraints-test.txt", "torch==@"),
    ("setup.py", 'setup(install_requires=["torch==@"])'),
    ("README.md", "Needs torch == @."),
    ("README.md", "# Install `torch==@`"),
    ("README.md", "    docker build --build-arg TORCH_VERSION=@ ."),
    ("Dockerfile", "RUN pip install \\\n  numpy \\\n  torch==@ \\\n  einops"),
    ("Dockerfile", "RUN pip install torch==@+${CU_TAG} faiss-cpu nvidia-cudnn-cu12"),
    ("Dockerfile", "ARG VER_TORCH=@"),
    ("ci.Dockerfile", "ENV PYTORCH_VERSION @"),
    ("Containerfile", 'ENV A=1 TORCH_VERSION="@"'),
    ("build.sh", "13.0) TORCH_VER=@; CU_TAG=cu130 ;;"),
    ("build.sh", 'TORCH_VERSION="${1:-@}"'),
    ("build.sh", "pip install torch==${TORCH_VERSION:-@}"),
    ("build.sh", 'pip install "${SPEC:-torch==@}"'),
    ("build.sh", "echo ${#a} '#'; cmake -DTORCH_VERSION=@"),
    ("build.sh", "TORCH_VERSIONS=(@)"),
    ("build.sh", "build --torch-version=@"),
    ("Makefile", "TORCH_VERSION ?= @"),
    ("CMakeLists.txt", 'set(TORCH_SUPPORTED_VERSION_CUDA "@")'),
    ("cmake/torch.cmake", "find_package(Torch @ EXACT REQUIRED)"),
    (WORKFLOW, 'TORCH_VERSION: "@"'),
    (WORKFLOW, "torch: ['@']"),
    (WORKFLOW, 'torch-version:\n  - "@"\npython:\n  - 3.12'),
    (WORKFLOW, "torch:\n- @\npython:\n- 3.12"),
    (WORKFLOW, "torch_version:\n  description: such as 2.1.0\n  default: '@'"),
    (WORKFLOW, "- { target: cpu, torch: @ }"),
    (WORKFLOW, "run: pip install torch==@+${{ matrix.target }}"),
    (WORKFLOW, 'TORCH_VERSION:\xa0"@"'),
    (WORKFLOW, "torch:\n\xa0\xa0-\u202f@"),
    (WORKFLOW, "TORCH_VERSION: &torch @"),
    (WORKFLOW, "TORCH_VERSION: ${{ inputs.torch || '@' }}"),
    (WORKFLOW, 'torch: [\n  "@",\n]\npython: [\n  "3.12",\n]'),
    (WORKFLOW, "jobs:\n  rocm:\n    run: a\n  lint:\n    run: pip install torch==@"),
    ("Dockerfile", "FROM a AS rocm\nFROM b\nRUN pip install torch==@"),
    ("build.sh", "TORCH_VERSIONS=(\n  @\n)"),
    ("build.sh", "conda install pytorch==@"),
    ("CMakeLists.txt", 'set(TORCH_VERSION\n  "@" CACHE STRING "")\nset(B\n  2.1.0)'),
    (".gitlab-ci.yml", "script: pip install torch==@"),
]
OTHERS = [
    ("requirements.txt", "torch_memory_saver==@\npytorch-lightning==@\ntorchmetrics==@"),
    ("requirements.txt", "open-clip-torch==@\nopen_clip_torch==@\nfunctorch==@\ntritonclient==@"),
    ("requirements.txt", "# torch==@"),
    ("requirements.txt", "torch==@+rocm6.4"),
    ("requirements-rocm.txt", "torch==@"),
    ("docker/Dockerfile.xpu", "RUN pip install torch==@+cpu"),
    ("build.sh", "pip install torch==@ --index-url https://example.invalid/whl/rocm6.4"),
    ("build.sh", "pip install https://example.invalid/rocm6.4/torch-@%2Brocm6.4-cp312.whl"),
    ("build.sh", "TORCH_MEMORY_SAVER_VERSION=@ PYTORCH_LIGHTNING_VERSION=@ TORCH_MIN_VERSION=@"),
    ("build.sh", "TORCH_CUDA_ARCH_LIST=9.0 TORCH_CUDA_VERSION=12.8.1 TRITON_VERSION=24.08"),
    ("CMakeLists.txt", 'set(TORCH_SUPPORTED_VERSION_ROCM "@")\nfind_package(Torch 2.4 REQUIRED)'),
    ("README.md", "Works with torch @+, PyTorch: @, and not with torch<2.4."),
    ("README.md", "torchwheel audit x.whl --torch @+cu128"),
    (WORKFLOW, "jobs:\n  build-rocm:\n    steps:\n      - run: pip install torch==@"),
    ("Dockerfile", "FROM a AS build-xpu\nRUN pip install torch==@"),
    ("Dockerfile", "RUN pip install torch==@ \\\n  # theirs\n  -i https://a.invalid/rocm6.4"),
    ("tools/pyproject.toml", '[project]\ndescription = "Not for torch<2.4"'),
    ("CHANGELOG.md", "Moved to torch==@"),
    ("docs/install.md", "pip install torch==@"),
    ("tools/pyproject.toml", '[project.optional-dependencies]\nsrt_hip = [\n  "torch==@",\n]'),
]


@pytest.mark.parametrize(("name", "text"), PINS)
def test_a_pin_is_judged_and_moved(tree, name, text):
    line = text[: text.index("@")].count("\n") + 1

    (problem,) = tree.write({name: text.replace("@", "2.8.0")}).problems()
    assert problem.startswith(f"{name}:{line}: ")
    assert not tree.write({name: text.replace("@", "2.9.0")}).problems()

    assert not tree.bump("2.10.0").left
    assert tree.read(name) == text.replace("@", "2.10.0")


@pytest.mark.parametrize(("name", "text"), OTHERS)
def test_a_look_alike_is_left_alone(tree, name, text):
    assert not tree.write({name: text.replace("@", "2.8.0")}).problems()

    tree.write({name: text.replace("@", "2.9.0")}).bump("2.10.0")

    assert tree.read(name) == text.replace("@", "2.9.0")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("pip install 'torch==2.9.*'", "pip install 'torch==2.14.*'"),
        ("TORCH_VERSION=2.9", "TORCH_VERSION=2.14"),
        ("pip install torch==2.9", "pip install torch==2.14.1"),
        ("pip install 'torch>=2.9.0'", "pip install 'torch>=2.9.0'"),
    ],
)
def test_a_pin_keeps_its_precision(tree, before, after):
    tree.write({"a.sh": before}).bump("2.14.1")

    assert tree.read("a.sh") == after


@pytest.mark.parametrize(
    "line",
    [
        "FROM pytorch/pytorch:2.9.0-cuda13.0-cudnn9-devel",
        "FROM pytorch:2.9.0",
        "RUN pip install https://example.invalid/torch-2.9.0-cp312-cp312-linux_x86_64.whl",
        'RUN [ "$TORCH_VERSION" = "2.9.0" ]',
        "ARG OPEN_CLIP_TORCH_VERSION=2.9.0",
    ],
)
def test_a_doubtful_mention_is_listed_and_left(tree, line):
    (remark,) = tree.write({"Dockerfile": line}).bump("2.10.0").left

    assert str(remark).startswith("Dockerfile:1: names 2.9.0")
    assert tree.read("Dockerfile") == line
    assert not tree.problems()


def test_a_pin_of_two_numbers_comes_back(tree):
    tree.write({"a.sh": "pip install torch==2.9"}).bump("2.10.0")
    assert tree.read("a.sh") == "pip install torch==2.10"

    tree.bump("2.9.0")
    assert tree.read("a.sh") == "pip install torch==2.9"


@pytest.mark.parametrize("name", ["README.md", "tools/pyproject.toml"])
def test_a_wheels_url_is_listed_in_any_file(tree, name):
    text = 'a = "torch @ https://a.invalid/cpu/torch-2.9.0%2Bcpu-cp312-cp312-linux_x86_64.whl"'

    (remark,) = tree.write({name: text}).bump("2.10.0").left

    assert str(remark).startswith(f"{name}:1: names 2.9.0")


def test_a_pin_beside_another_commands_rocm_is_listed(tree):
    tree.write({"a.sh": 'if [ "$A" = rocm ]; then true; else pip install torch==2.9.0; fi'})

    assert [str(remark.place) for remark in tree.verdict().unjudged] == ["a.sh:1"]
    assert [str(remark.place) for remark in tree.bump("2.10.0").left] == ["a.sh:1"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.sh", "pip install torch==@ -i a/cpu && pip install torch==2.9.0 -i a/cu130"),
        ("Dockerfile", "FROM a AS cpu\nARG TORCH=@\nFROM a AS cuda\nARG TORCH=2.9.0"),
        (WORKFLOW, "jobs:\n  test-cpu:\n    torch: @\n  test-gpu:\n    torch: 2.9.0"),
    ],
)
def test_a_command_a_stage_or_a_job_tells_whose_pin_it_is(tree, name, text):
    assert not tree.write({name: text.replace("@", "2.9.0")}).bump("2.10.0", "cpu").left
    assert tree.read(name) == text.replace("@", "2.10.0")


def test_a_variable_may_start_with_the_projects_name(server):
    assert server.write({"a.sh": "KERNELS_TORCH_VERSION=2.7.0"}).problems()


@pytest.mark.parametrize("brackets", ["[]", "()"])
def test_a_list_is_read_however_long_it_is(server, brackets):
    opening, closing = brackets

    assert server.write({"a.sh": f"TORCH_VERSION={opening}{' ' * 5000}2.7.0{closing}"}).problems()


@pytest.mark.parametrize(
    "piece",
    [
        "torch==2.9.0 ",
        "torch==2.9.0 \\\n",
        "torch ",
        "torch=[",
        "torch=(",
        "'torch #",
        "torch:\n",
        " ",
        "a-",
    ],
)
def test_time_grows_linearly_within_a_file(tree, piece):
    def seconds(count):
        tree.write({".gitlab-ci.yml": f"torch{piece * count}torch"})
        started = time.process_time()
        tree.plan("2.10.0")
        return time.process_time() - started

    seconds(1)  # the first call pays for imports
    assert seconds(6400) < 40 * max(seconds(400), 0.02)
