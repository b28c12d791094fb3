"""How much of a bundle each torch release takes."""

from collections import Counter
from pathlib import PurePosixPath

from torchwheel.release.files import File
from torchwheel.variants import TorchBuild


def room_by_builds(file: File) -> dict[tuple[TorchBuild, ...], int]:
    """The packed bytes that only those builds use. What all use is under the empty tuple."""
    bundle, room = file.bundle, Counter[tuple[TorchBuild, ...]]()
    assert bundle
    for member in file.members:
        top, *rest = PurePosixPath(member.name).parts
        layer = rest[0] if top == bundle.package and rest else None
        users = tuple(torch for torch, build in bundle.builds.items() if layer in build.layers)
        room[users if len(users) < len(bundle.builds) else ()] += member.packed
    return dict(sorted(room.items(), key=lambda it: (not it[0], len(it[0]), it[0])))


def to_drop(file: File, limit: int) -> list[TorchBuild]:
    """The fewest of its oldest builds without which it fits. Empty if even one is too large."""
    assert file.bundle
    builds, room = sorted(file.bundle.builds), room_by_builds(file)
    for count in range(1, len(builds)):
        freed = (size for users, size in room.items() if users and {*users} <= {*builds[:count]})
        if file.size - sum(freed) <= limit:
            return builds[:count]
    return []
