"""What a bump moves, what it leaves, and what it refuses."""

import dataclasses
import errno
from pathlib import Path

import pytest

from support.stack import NEW, NEWEST, stack
from torchwheel.errors import ExitStatus, TorchwheelError, UsageError
from torchwheel.pins import journal

CONFIG = "torchwheel.toml"


def encoded(files):
    return {name: text.encode() for name, text in files.items()}


@pytest.mark.parametrize("releases", [NEW, NEWEST])
def test_the_stack_moves_and_comes_back(server, releases):
    bump = server.bump(releases["torch"])

    assert server.files() == encoded(stack(releases))
    assert not server.problems()
    assert not bump.unchecked
    assert [str(remark.place) for remark in bump.left] == ["constraints.txt:3"]
    assert list(map(str, bump.reminders)) == [
        "kernels/CMakeLists.txt:7: CMake fetches cutlass at v4.2.1",
        "torchwheel.toml:10: the override nvidia-cudnn-cu13==9.16.0.29 was chosen for torch 2.9.0",
    ]

    server.bump("2.9.0")
    assert server.files() == encoded(stack())


def test_one_target_moves_alone_and_comes_back(server):
    bump = server.bump("2.10.0", "cpu")

    assert [document.name for document in bump.changes] == [
        "kernels/pyproject_cpu.toml",
        "requirements/cpu.txt",
        "server/pyproject_cpu.toml",
        CONFIG,
    ]
    assert '[targets.cpu]\ntorch = "2.10.0"' in server.read(CONFIG)
    assert "README.md:3: torch == 2.9.0: it may be for cu130, where that release stays" in map(
        str, bump.left
    )
    assert not server.problems()

    server.bump("2.9.0", "cpu")
    assert server.files() == encoded(stack())


def test_a_target_with_its_own_torch_moves_when_named(server):
    server.bump("2.10.0", "cu126")

    assert "torch==2.10.0 torchvision==0.25.0 triton==3.6.0" in server.read(
        "docker/Dockerfile.cu126"
    )
    assert 'torch = "2.10.0"\ncompanions = ["torchvision==0.25.0"]' in server.read(CONFIG)
    assert server.read("docker/Dockerfile") == stack()["docker/Dockerfile"]
    assert not server.problems()


def test_a_key_that_a_person_wrote_is_not_removed(tree):
    config = 'torch = "2.9.0"\n[targets.cpu]\ntorch = "2.9.0"\n'

    tree.write({CONFIG: config}).bump("2.10.0", "cpu")
    tree.bump("2.9.0", "cpu")

    assert tree.read(CONFIG) == config


def test_from_picks_the_entry_of_a_list(tree):
    tree.write({CONFIG: 'torch = ["2.8.0", "2.9.0"]  # not 2.9.0a0, 2.9.0\n[targets.cpu]'})
    tree.write({"a.sh": "TORCH_VERSIONS=(2.8.0 2.9.0)\ntorchvision==0.23.0\ntorchvision==0.24.0"})

    assert not tree.bump("2.10.0", old="2.9.0").left

    assert tree.read(CONFIG).startswith('torch = ["2.8.0", "2.10.0"]  # not 2.9.0a0, 2.9.0\n')
    assert (
        tree.read("a.sh")
        == "TORCH_VERSIONS=(2.8.0 2.10.0)\ntorchvision==0.23.0\ntorchvision==0.25.0"
    )


def test_overrides_and_the_floor_stay_in_a_pyproject_too(tree):
    text = """\
[project]
dependencies = ["torch>=2.9.0"]
[tool.torchwheel]
torch = '{}'
stable-abi = "2.9.0"
overrides = ["triton==3.5.0"]
test-requires = ["torchaudio=={}"]
targets.cpu = {{}}
"""
    tree.write({CONFIG: None, "pyproject.toml": text.format("2.9.0", "2.9.0")}).bump("2.14.1")

    assert tree.read("pyproject.toml") == text.format("2.14.1", "2.11.1")


@pytest.mark.parametrize(
    ("text", "remark"),
    [
        ("torch==2.7.0", "it followed no target"),
        ("torch>=2.9,<2.10", "the range excludes 2.10.0"),
        ("torch==2.9.0+cu118", "it is for cu118, which is not a target"),
        ("torch==2.9.0 \\\n  --hash=sha256:00", "its hashes would go stale"),
        ("torchao==0.14.1", "no release of torchao says that it suits torch 2.10.0"),
        ("torchcodec==0.8.0", "could not check which torchcodec suits (HTTP 404)"),
    ],
)
def test_what_cannot_be_moved_is_listed(tree, text, remark):
    (left,) = tree.write({"requirements.txt": text}).bump("2.10.0").left

    assert remark in left.message
    assert tree.read("requirements.txt") == text


def test_an_exempt_pin_stays(tree):
    text = "torch==2.9.0  # torchwheel: ignore"

    assert not tree.write({"requirements.txt": text}).bump("2.10.0").left
    assert tree.read("requirements.txt") == text


def test_a_target_whose_index_lacks_the_release_stops_it(server):
    server.replace(CONFIG, 'torch = "2.8.0"\n', "")
    before = server.files()

    with pytest.raises(TorchwheelError, match="not available for cu126") as error:
        server.bump("2.14.1")

    assert error.value.status is ExitStatus.FAILED
    assert "its newest are: 2.8.0+cu126, 2.9.0+cu126, 2.10.0+cu126" in error.value.evidence
    assert 'torch = "2.9.0" under [targets.cu126], or drop it' in error.value.fix
    assert server.files() == before


@pytest.mark.parametrize("status", [403, 503])
def test_an_index_out_of_reach_is_not_believed_to_lack_it(server, index, status):
    index.broken["/whl/"] = status

    bump = server.bump("2.14.1")

    assert list(bump.unchecked) == ["cpu"]  # the default index's build is cu130
    assert f"HTTP {status}" in bump.unchecked["cpu"]
    assert server.files() == encoded(stack(NEWEST))


def test_with_no_index_in_reach_companions_follow_the_shipped_metadata(server, index):
    index.broken["/"] = 503

    bump = server.bump("2.10.0")

    assert list(bump.unchecked) == ["cpu", "cu130"]
    assert any("(HTTP 503); it becomes 0.25.0, by the" in it.message for it in bump.reminders)
    assert server.files() == encoded(stack(NEW))


def test_companions_follow_on_a_second_bump_once_the_indexes_answer(server, index, monkeypatch):
    index.broken["/"] = 503
    monkeypatch.setattr("torchwheel.pins.bump.availability.bounds", lambda _name: {})
    server.bump("2.10.0")
    assert "torchvision==0.24.0" in server.read(CONFIG)

    index.broken.clear()
    server.bump("2.10.0")

    assert server.files() == encoded(stack(NEW))


def test_a_git_tag_on_its_own_line_is_listed(tree):
    (remark,) = tree.write({"a.cmake": "Declare(a GIT_TAG\n  v1)"}).bump("2.10.0").reminders

    assert str(remark) == "a.cmake:1: CMake fetches a dependency at a git tag"


@pytest.mark.parametrize("has_variant_index", [True, False])
def test_a_release_that_exists_nowhere_is_an_error(tree, has_variant_index):
    if not has_variant_index:
        tree.settings = dataclasses.replace(tree.settings, torch_index=None)

    with pytest.raises(UsageError, match=r"no index has torch 2\.41\.1"):
        tree.bump("2.41.1")


@pytest.mark.parametrize(
    ("config", "targets", "old", "remedy"),
    [
        ('torch = ["2.8.0", "2.9.0"]\n[targets.cpu]', [], None, "--from 2.9.0"),
        ('torch = ["2.9.0", "2.10.0"]\n[targets.cpu]', [], "2.9.0", "take it out of the list"),
        ('torch = "2.9.0"\n[targets.cpu]', [], "2.8.0", "a release that it has"),
        ('torch = "2.9.0"\n[targets.cpu]', ["cpuu"], None, "did you mean 'cpu'"),
        ('[targets.cpu]\ntorch = "2.9.0"', [], None, "--target cpu"),
        ('torch = "2.14.1"\nstable-abi = "2.11"\n[targets.cpu]', [], None, "lower `stable-abi`"),
        ('torch = "2.9.0"\ntargets.cpu = {}', ["cpu"], None, "give that target a `torch` key"),
    ],
)
def test_a_request_that_cannot_be_met_has_a_remedy(tree, config, targets, old, remedy):
    with pytest.raises(UsageError) as error:
        tree.write({CONFIG: config}).bump("2.10.0", *targets, old=old)

    assert remedy in error.value.fix


@pytest.mark.parametrize("name", ["docker/Dockerfile", "docker"])
def test_a_read_only_place_stops_it_before_any_write(server, name):
    (server.root / name).chmod(0o555)

    with pytest.raises(UsageError) as error:
        server.bump("2.10.0")

    assert "docker/Dockerfile is read-only" in error.value.evidence
    assert server.files() == encoded(stack())


def test_an_edit_made_meanwhile_is_not_lost(server):
    bump = server.plan("2.10.0")
    before = server.write({"README.md": "Rewritten."}).files()

    with pytest.raises(UsageError):
        journal.write(server.root, bump.changes)

    assert server.files() == before


@pytest.mark.parametrize("step", ["touch", "replace"])
@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "full"), KeyboardInterrupt()])
def test_a_failure_half_way_changes_nothing(server, monkeypatch, step, failure):
    bump, calls, real = server.plan("2.10.0"), [], getattr(Path, step)

    def fail_the_fifth(*arguments):
        calls.append(arguments)
        if len(calls) == 5:
            raise failure
        return real(*arguments)

    monkeypatch.setattr(Path, step, fail_the_fifth)
    with pytest.raises(type(failure)):
        journal.write(server.root, bump.changes)

    assert server.files() == encoded(stack())


def test_a_linked_pyproject_stays_a_link(tree):
    tree.write({"real.toml": '[project]\ndependencies = ["torch==2.9.0"]'})
    (tree.root / "pyproject.toml").symlink_to("real.toml")

    tree.bump("2.10.0")

    assert (tree.root / "pyproject.toml").is_symlink()
    assert "2.10.0" in tree.read("real.toml")
