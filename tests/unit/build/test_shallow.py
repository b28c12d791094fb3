"""Which uses of git can make up a version."""

import pytest

from torchwheel.build.shallow import _ASKS_GIT


@pytest.mark.parametrize(
    ("line", "does"),
    [
        ('run(["git", "describe", "--tags", "--always"])', True),
        ('os.popen("git describe")', True),
        ('os.popen("git rev-list --count HEAD")', True),
        ('run(["git", "describe", "--always"])', False),
        ('os.popen("git rev-parse HEAD")', False),
    ],
)
def test_asking_for_a_commit_makes_up_no_version(line, does):
    assert bool(_ASKS_GIT.search(line)) == does
