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


def test_a_port_is_no_password():
    url = "https://host.invalid:8443/pkg@1.0/"

    assert redact(url) == url


@pytest.mark.parametrize(
    "path",
    ["/t/ab-12cd34ef/simple", "/Zq8mK2xLp0Vb7NwR/team/simple", "/simple?token=hush-hush-hush"],
)
def test_a_token_in_an_indexs_path_is_masked_wherever_it_turns_up(path):
    IndexSettings(None, mirror=f"https://host.invalid{path}")

    assert redact(f"GET {path}").count("****") == 1


def test_a_path_of_words_is_left_readable():
    url = "https://host.invalid/artifactory/pytorch-nightly-cu130/torchwheelreleases/simple"
    IndexSettings(None, mirror=url)

    assert redact(url) == url
