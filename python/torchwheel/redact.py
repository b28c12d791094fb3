"""Keep the credentials in URLs out of logs, messages and process arguments."""

import re
from urllib.parse import unquote, urlsplit

# The first form admits a password with a slash that the user forgot to escape.
_CREDENTIALS = re.compile(r"(?<=://)(?:[^\s/@:]*:\S*|[^\s/]+)@")


def redact(text: str) -> str:
    """Mask the user and password of every URL in `text`. A user name alone can be a token."""
    return _CREDENTIALS.sub("****@", text)


def split_credentials(url: str) -> tuple[str, tuple[str, str] | None]:
    """Return the URL without its credentials, and those as (user, password)."""
    bare = _CREDENTIALS.sub("", url)
    if bare == url:
        return url, None
    parts = urlsplit(url)
    return bare, (unquote(parts.username or ""), unquote(parts.password or ""))
