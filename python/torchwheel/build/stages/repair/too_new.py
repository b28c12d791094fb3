"""Which libraries are too new for a tag. auditwheel says only that there is one."""

from collections.abc import Iterator, Sequence

from torchwheel.audit.linking.policy import policy_of
from torchwheel.build.stages.repair.linkage import Linkage
from torchwheel.variants import Platform
from torchwheel.wheel.elf import read_elf
from torchwheel.wording import abridged


def too_new_for(tag: str, platform: Platform, binaries: Sequence[Linkage]) -> Iterator[str]:
    """A sentence for each."""
    if not (policy := policy_of(tag, platform)):
        return
    for binary in binaries:
        with binary.path.open("rb") as file:
            versions = read_elf(file, with_gpu_code=False).versions
        if refused := sorted(it.version for it in versions if not policy.allows(it)):
            users = _users_of(binary, binaries)
            brought = f"; it comes with {', for '.join(users)}" if users else ""
            yield f"{binary.path.name} needs {abridged(refused, 3)}, which {tag} lacks{brought}"


def _users_of(library: Linkage, binaries: Sequence[Linkage]) -> list[str]:
    """One that needs it, then one that needs that, and so on."""
    chain = [library]
    while user := next((b for b in binaries if chain[-1].soname in b.needed), None):
        if user in chain:
            break
        chain.append(user)
    return [user.path.name for user in chain[1:]]
