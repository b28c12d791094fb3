"""Keep the credentials in URLs out of logs, messages and process arguments."""

import re
from urllib.parse import unquote

from torchwheel.errors import UsageError

# The first form admits a password with a slash that the user forgot to escape.
_CREDENTIALS = re.compile(r"(?<=://)(?:[^\s/@:]*:\S*|[^\s/]+)@")


def redact(text: str) -> str:
    """Mask the user and password of every URL in `text`. A user name alone can be a token."""
    return _CREDENTIALS.sub("****@", text)


def split_credentials(url: str) -> tuple[str, tuple[str, str] | None]:
    """Return the URL without its credentials, and those as (user, password)."""
    if found := re.search(r"(?<=://)([^/?#]*)@", url):
        user, _, password = found[1].partition(":")
        return url.replace(found[0], "", 1), (unquote(user), unquote(password))
    if re.search(r"://[^/?#:\[]*:(?!\d+/).*@", url):  # what follows the colon is no port
        raise UsageError(
            f"the password in the URL cannot be read: {redact(url)}",
            fix="write a / in it as %2F, a ? as %3F and a # as %23",
        )
    return url, None
