"""What a wheel leaves to its dependencies. They are not downloaded, so names have to tell."""

import re
from collections.abc import Iterable, Sequence

from torchwheel.audit.claims import Claims
from torchwheel.audit.linking import policy
from torchwheel.audit.linking.loaders import search_folders
from torchwheel.audit.linking.scopes import Scope
from torchwheel.audit.torches.selection import uses_torch
from torchwheel.audit.torches.table import shipped
from torchwheel.variants import Provider
from torchwheel.variants.library_names import as_on_linux
from torchwheel.wheel.contents import Contents


def provider(contents: Contents, claims: Claims, scope: Scope, library: str) -> str | None:
    """A dependency that has the library, is named like it, or is where an RPATH leads."""
    noted = contents.build_info.get("dependency_libraries")
    if isinstance(noted, dict) and library in noted:
        return str(noted[library])
    binary, names = scope.binary, sorted(claims.dependencies - {"torch"})
    folders = search_folders(binary, binary.native.search_path)
    tops = {folder.partition("/")[0] for folder in folders} - {
        binary.path.parts[0],
        binary.stored.parts[0],
        "torch",
        "nvidia",
    }
    shipping = shipped(claims.platform).packages_with(library)
    for name in names:
        is_led_to = any(f"-{'-'.join(_words(top))}-" in f"-{name}-" for top in tops)
        if name in shipping or is_led_to or _is_named_like(library, name):
            return name
    # A system's libraries have a version in their name. One without may come with another's.
    others = _foreign(scope.outside, claims) if as_on_linux(library).endswith(".so") else []
    return next((name for name in names for it in others if _is_named_like(it, name)), None)


def chooser_of_torch(contents: Contents, claims: Claims, scopes: Sequence[Scope]) -> str | None:
    """For a wheel that links torch and does not require it: a dependency that it links as well."""
    if claims.requires_torch or not uses_torch(scopes):
        return None
    named = (
        provider(contents, claims, it, name) for it in scopes for name in _foreign(it.needs, claims)
    )
    return next(filter(None, named), None)


def _foreign(libraries: Iterable[str], claims: Claims) -> list[str]:
    unknown = sorted(
        {it for it in libraries if not policy.is_of_system(it, claims.platform.system)}
    )
    return [name for name in unknown if not any(it.provides(name) for it in Provider)]


def _is_named_like(library: str, distribution: str) -> bool:
    """As libtvm_ffi and apache-tvm-ffi, libdisort_release and pydisort, or abbreviated."""
    library = as_on_linux(library)
    own, theirs = _words(library.removeprefix("lib").partition(".so")[0]), _words(distribution)
    return (
        f"-{'-'.join(own)}-" in f"-{distribution}-"
        or (library.endswith(".so") and theirs[0].removeprefix("py") == own[0])
        or (1 < len(own) <= len(theirs) and all(map(str.startswith, theirs, own)))
    )


def _words(name: str) -> list[str]:
    return re.split(r"[-_]", name.lower())
