"""Send a release with `uv publish`, in an order that leaves users a working index at any point."""

import os
import re
from collections.abc import Sequence

from torchwheel.errors import TorchwheelError, UsageError
from torchwheel.install import Uv
from torchwheel.release.files import File
from torchwheel.release.published import Published
from torchwheel.release.remote import Endpoint

_PASSED_ON = ("UV_PUBLISH_USERNAME", "UV_PUBLISH_ATTESTATIONS", "UV_PUBLISH_NO_ATTESTATIONS")
# Where a CI service offers an identity for trusted publishing: GitHub, then GitLab.
_IDENTITIES = ("ACTIONS_ID_TOKEN_REQUEST_URL", "PYPI_ID_TOKEN", "TESTPYPI_ID_TOKEN")
_NO_SECOND_NAME = "Non-user identities cannot create new projects"
_AS_A_USER = "publish this release once with an account's token in UV_PUBLISH_TOKEN"
_ABOUT_CREDENTIALS = r"\b40[13] [A-Z]|[Mm]issing credentials|[Tt]rusted publishing"
_REFUSED = r"\b4(00|09|13|22) [A-Z]"
_HUNG_UP = r"Broken pipe|Connection reset|connection closed"


def bound_for(endpoint: Endpoint, files: Sequence[File]) -> list[File]:
    """PyPI gets only what is meant for it. Any other server gets everything."""
    if endpoint.url is None and os.environ.get("UV_PUBLISH_INDEX"):
        raise UsageError(
            "UV_PUBLISH_INDEX is set, but uv's configuration is not read, so this would go to PyPI",
            fix="give that index's addresses as --publish-url and --check-url",
        )
    if chosen := [file for file in files if file.destination == "pypi" or not endpoint.is_pypi]:
        return chosen
    raise UsageError(
        'this release has destination = "index", so none of it is for PyPI',
        fix="name your server with --publish-url, or write a static one with `torchwheel index`",
    )


def require_right_to_create(
    files: Sequence[File], published: Published, endpoint: Endpoint
) -> None:
    """PyPI takes one pending publisher for a workflow, and that can create one name."""
    new = sorted({file.project for file in files if published.is_new(file.project)})
    has_login = endpoint.login or os.environ.get("UV_PUBLISH_USERNAME")
    if len(new) > 1 and not has_login and any(map(os.environ.get, _IDENTITIES)):
        raise TorchwheelError(
            f"nothing was uploaded: this first release would create {', '.join(new)}",
            cause="trusted publishing can create only one name, and would stop after it",
            fix=f"{_AS_A_USER}, then add the trusted publisher to each name",
        )


def in_order(files: Sequence[File], published: Published) -> list[File]:
    """No parent before its extension, and no sdist before the wheels that spare users a compile.

    A new name goes first among its equals: a token that may not create it then fails the upload
    before anything is out.
    """
    return sorted(
        files,
        key=lambda f: (f.part == "parent", not f.is_wheel, not published.is_new(f.project), f.name),
    )


def upload(file: File, endpoint: Endpoint, uv: Uv, *, is_new: bool) -> None:
    """One file to a call, since uv would choose its own order for several."""
    env = {name: os.environ[name] for name in _PASSED_ON if os.environ.get(name)}
    if endpoint.url:
        env["UV_PUBLISH_URL"] = endpoint.url
    if endpoint.login:
        env["UV_PUBLISH_USERNAME"], env["UV_PUBLISH_PASSWORD"] = endpoint.login
    # uv takes each argument for a pattern, and the folder's name may look like one.
    names = [f"./{path.name}" for path in (file.path, *file.attestations)]
    done = uv.run(["publish", "--directory", file.path.parent, *names], env)
    if done.ok:
        return
    fix = "run the same command again; it skips what has arrived"
    if _NO_SECOND_NAME in done.output:
        fix = f"{_AS_A_USER}; it skips what has arrived"
    elif re.search(_ABOUT_CREDENTIALS, done.output):
        fix = (
            "set UV_PUBLISH_TOKEN, or UV_PUBLISH_USERNAME and UV_PUBLISH_PASSWORD, or set up "
            f"trusted publishing; then {fix}"
        )
        if is_new and endpoint.is_pypi:
            fix += f". To create {file.project} needs an account's token or a pending publisher"
    elif re.search(_REFUSED, done.output):
        fix = (
            "the server refuses this very file, so sending it again will not help; fix what it "
            "names, and if other files of this version are out, release a new one"
        )
    elif re.search(_HUNG_UP, done.output):  # a refusal that comes mid-upload can be lost
        fix = f"the server hung up, as some do on a wrong password or a large file; {fix}"
    # A server may quote what it was sent.
    secret = endpoint.login and endpoint.login[1]
    evidence = done.output.replace(secret, "****") if secret else done.output
    raise TorchwheelError(f"{file.name} was not uploaded", evidence=evidence.strip(), fix=fix)
