"""The keys that put several torch releases under one name."""

from dataclasses import replace

from packaging.version import Version

from torchwheel.plan.config.model import Target
from torchwheel.variants import REFERENCE


def following_pypi(target: Target) -> Target:
    """With a real variant in the place of `pypi`, so that its other keys can be judged."""
    target = replace(target, follows_pypi=True)
    newest = max(target.torch, default=Version("0"))  # a missing `torch` is reported by itself
    return replace(target, variant=target.build_of(newest, REFERENCE).variant)


def bundling_mistakes(target: Target) -> dict[str, str]:
    """What is wrong, by key."""
    mistakes = {}
    if target.bundle and target.stable_abi:
        mistakes["bundle"] = (
            "is not needed with `stable-abi`, since one build then works on torch "
            f"{target.stable_abi} and on every later release; remove `bundle`, and keep one "
            "release in `torch`"
        )
    if target.variants and not target.follows_pypi:
        mistakes["variants"] = (
            "is for a target that follows PyPI's torch; name the target `pypi`, or remove the key"
        )
    return mistakes
