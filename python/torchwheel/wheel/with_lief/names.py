"""The names that lief hands over."""

from torchwheel.wheel.image import DamagedError


def checked_name(name: str | bytes) -> str:
    """An offset that leads astray gives an empty name, or bytes that are no text."""
    if isinstance(name, bytes) or not name or not name.isprintable():
        raise DamagedError(f"it has {name[:40]!r} where the name of a symbol or library should be")
    return name
