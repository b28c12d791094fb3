"""Let a build in the staged tree ask git for its version, and get the checkout's answer.

Each repository gets a stand-in that borrows its objects and settings and has a copy of its refs
and index. It shares nothing that can be written, because builds also run the likes of
`git submodule update`, which would otherwise point the user's submodule at the staged tree.
"""

import glob
import os
import re
import shutil
from collections.abc import Collection
from pathlib import Path

from torchwheel.system import storage
from torchwheel.system.git import Checkout, git

_CONFIG = """\
[include]
\tpath = "{original}"
[core]
\trepositoryformatversion = 1
\tbare = false
\tfsmonitor = false
\tsparseCheckout = false
[extensions]
\tobjectformat = {object_format}
"""


def lend_history(checkout: Checkout, tree: Path, rewritten: Collection[str]) -> None:
    """`rewritten` names the files that staging has replaced."""
    staged = {*checkout.files, *checkout.submodules}
    for place in (*checkout.submodules, ""):
        original, copy = checkout.top / place, tree / place
        # Staging gives a pyproject.toml even to a project that has only a cpu and cuda pair.
        added = [Path(name) for name in rewritten if name not in staged]
        own = [str(path.relative_to(place)) for path in added if path.is_relative_to(place)]
        _make_stand_in(original, storage.emptied(copy / ".git"), own)
        # What staging changed or left out must not make the version a dirty one.
        untouched = _listed(original) - _listed(original, "--modified")
        differing = [
            name
            for name in sorted(untouched)
            for in_tree in [str(Path(place, name))]
            if in_tree not in staged or in_tree in rewritten or (original / name).is_symlink()
        ]
        git(copy, "update-index", "--skip-worktree", "-z", "--stdin", stdin="\0".join(differing))
        git(copy, "update-index", "-q", "--refresh")  # `git diff-index` trusts the timestamps


def _listed(repository: Path, *options: str) -> set[str]:
    return set((git(repository, "ls-files", "-z", *options) or "").split("\0")) - {""}


def _make_stand_in(repository: Path, lent: Path, to_ignore: list[str]) -> None:
    def ask(*arguments: str) -> str:
        return (git(repository, *arguments) or "").removesuffix("\n")

    own = repository / ask("rev-parse", "--git-dir")
    common = repository / ask("rev-parse", "--git-common-dir")
    branch = ask("symbolic-ref", "--quiet", "HEAD")
    excluded = storage.read_stamp(common / "info" / "exclude") or ""
    texts = {
        "HEAD": f"ref: {branch}\n" if branch else ask("rev-parse", "HEAD") + "\n",
        "config": _CONFIG.format(
            original=re.sub(r'["\\]', r"\\\g<0>", str(common / "config")),
            object_format=ask("config", "--local", "extensions.objectformat") or "sha1",
        ),
        "packed-refs": git(repository, "for-each-ref", "--format=%(objectname) %(refname)") or "",
        "objects/info/alternates": f"{common / 'objects'}\n",
        "info/exclude": "\n".join([excluded, *(f"/{glob.escape(name)}" for name in to_ignore), ""]),
    }
    (lent / "refs").mkdir()
    for name, text in texts.items():
        (lent / name).parent.mkdir(parents=True, exist_ok=True)
        (lent / name).write_bytes(os.fsencode(text))
    for state in (*own.glob("index"), *own.glob("sharedindex.*"), *common.glob("shallow")):
        shutil.copyfile(state, lent / state.name)
