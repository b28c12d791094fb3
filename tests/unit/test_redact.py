import string
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchwheel.redact import redact, split_credentials


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(string.printable.strip(), min_size=1))
def test_any_password_is_masked_escaped_or_not(password):
    for written in (password, quote(password, safe="")):
        assert redact(f"from https://me:{written}@host/x") == "from https://****@host/x"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://me:p%40ss@host/x", ("https://host/x", ("me", "p@ss"))),
        ("https://token@host/x", ("https://host/x", ("token", ""))),
        ("https://host:8080/x", ("https://host:8080/x", None)),
        ("git+https://host/repo@main", ("git+https://host/repo@main", None)),
    ],
)
def test_credentials_are_split_off(url, expected):
    assert split_credentials(url) == expected
