"""A bump that is killed at any step is finished or undone by whoever comes next."""

import itertools
import os
import sys

from torchwheel.pins import journal

FILES = {"Dockerfile": "RUN pip install torch==2.9.0", "ci/a.sh": "pip install torch==2.9.0"}


def is_killed_writing(tree, changes, step):
    """In a child, which dies at its `step`th dealing with a file."""
    if not (child := os.fork()):
        steps = itertools.count()
        sys.addaudithook(lambda *_: next(steps) == step and os._exit(9))
        try:
            journal.write(tree.root, changes)
        finally:
            os._exit(0)
    return os.waitpid(child, 0)[1] != 0


def test_a_kill_at_any_step_ends_in_all_or_nothing(tree):
    before, changes = tree.write(FILES).files(), tree.plan("2.10.0").changes
    after = {name: text.replace(b"2.9.0", b"2.10.0") for name, text in before.items()}
    endings = []

    while is_killed_writing(tree, changes, len(endings)):
        was_half = {name: tree.files()[name] for name in before} not in (before, after)
        told = journal.recover(tree.root)
        assert tree.files() in (before, after)
        assert told or not was_half
        endings.append((was_half, tree.files() == after))
        tree.write(before)

    assert set(endings) == {(False, False), (True, True), (False, True)}


def kill_after_the_first_rename(tree):
    changes = tree.write(FILES).plan("2.10.0").changes
    for step in itertools.count():
        journal.recover(tree.root)
        assert is_killed_writing(tree, changes, step)
        if "2.10.0" in tree.read("Dockerfile"):
            return


def test_files_that_are_put_back_after_the_kill_stay_so(tree):
    before = tree.write(FILES).files()
    kill_after_the_first_rename(tree)

    assert "undone" in journal.recover(tree.write(before).root)[0]
    assert tree.files() == before


def test_an_edit_after_the_kill_is_not_lost(tree):
    kill_after_the_first_rename(tree)

    told = journal.recover(tree.write({"ci/a.sh": "mine"}).root)

    assert tree.read("ci/a.sh") == "mine"
    assert "2.10.0" in tree.read("torchwheel.toml")
    assert "ci/a.sh, which has changed since" in told[-1]
