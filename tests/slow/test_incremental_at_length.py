"""Every kind of change, in more orders than CI has time for."""

import pytest

from support.changes import Changing, assert_incremental_builds_are_clean


@pytest.mark.parametrize("seed", range(5))
def test_any_change_gives_the_wheel_of_a_new_clone(tmp_path, stub_env, index, seed):
    changing = Changing(tmp_path, stub_env, index)

    assert_incremental_builds_are_clean(changing, changing.changes(seed))
