import string
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchwheel.errors import UsageError
from torchwheel.indexes.settings import IndexSettings, split_credentials
from torchwheel.wording import redact


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(string.printable.strip(), min_size=1))
def test_any_password_is_masked_escaped_or_not(password):
    for written in (password, quote(password, safe="")):
        assert redact(f"from https://me:{written}@host/x") == "from https://****@host/x"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://me:p%40ss@host/x", ("https://host/x", ("me", "p@ss"))),
        ("https://me:pw@host/feed@Local/x", ("https://host/feed@Local/x", ("me", "pw"))),
        ("https://host:8080/feed@Local", ("https://host:8080/feed@Local", None)),
        ("https://token@host/x", ("https://host/x", ("token", ""))),
        ("https://host:8080/x", ("https://host:8080/x", None)),
        ("git+https://host/repo@main", ("git+https://host/repo@main", None)),
    ],
)
def test_credentials_are_split_off(url, expected):
    assert split_credentials(url) == expected


def test_a_password_that_is_not_escaped_is_refused_without_being_shown():
    with pytest.raises(UsageError) as caught:
        IndexSettings(mirror="https://me:s3/cret@host/simple")

    assert caught.value.problem.endswith("https://****@host/simple")
