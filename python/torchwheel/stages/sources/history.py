"""Let a build in the staged tree ask git for its version, and get the checkout's answer."""

import shutil
from pathlib import Path

from torchwheel import storage
from torchwheel.checkout import Checkout, git


def lend_history(checkout: Checkout, tree: Path, rewritten: list[str]) -> None:
    """Make `tree` a worktree that the repository does not know of: its refs, but an own index."""
    places = git(checkout.top, "rev-parse", "--git-dir", "--git-common-dir") or ""
    own, common = (checkout.top / line for line in places.splitlines())
    lent = storage.emptied(tree / ".git")
    (lent / "commondir").write_text(f"{common}\n", encoding="utf-8", errors="surrogateescape")
    for state in (own / "HEAD", *own.glob("index"), *own.glob("sharedindex.*")):
        shutil.copyfile(state, lent / state.name)
    if (own / "reftable").is_dir():
        shutil.copytree(own / "reftable", lent / "reftable")
    # What staging changed or left out must not make the version a dirty one.
    tracked = set((git(checkout.top, "ls-files", "-z") or "").split("\0")) - {""}
    edited = set((git(checkout.top, "diff", "--name-only", "-z") or "").split("\0"))
    differing = (tracked - set(checkout.files)) | tracked.intersection(rewritten)
    names = "\0".join(sorted(differing - edited))
    git(tree, "update-index", "--skip-worktree", "-z", "--stdin", stdin=names)
