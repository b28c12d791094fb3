"""The commit that a wheel was built from."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from torchwheel.system.git import Checkout, git

_OLDEST_ZIP_TIME = 315532800  # 1980


@dataclass(frozen=True)
class Revision:
    """Outside git there is no commit. `dirty` says that the files differ from the commit's."""

    commit: str | None = None
    dirty: bool = False
    time: int = _OLDEST_ZIP_TIME
    tags: tuple[str, ...] = ()  # a project's version can come from these

    @classmethod
    def of(cls, checkout: Checkout, dist: Path) -> Self:
        top = checkout.top
        head = checkout.is_git and git(top, "log", "-1", "--no-show-signature", "--format=%H %ct")
        if not head:
            return cls()
        commit, time = head.split()
        outside_dist = f":(exclude,literal){os.path.relpath(dist, top)}"
        changes = git(top, "status", "--porcelain", "--", outside_dist)
        tags = git(top, "tag", "--points-at", "HEAD") or ""
        return cls(commit, bool(changes), int(time), tuple(tags.split()))

    @property
    def source_date_epoch(self) -> str:
        """The time to stamp on archives, so that one commit always gives the same bytes."""
        return os.environ.get("SOURCE_DATE_EPOCH") or str(max(self.time, _OLDEST_ZIP_TIME))
