"""A failure, as its problem, evidence, cause and remedy. Light to import: nox uses it too."""

import textwrap

from torchwheel.errors import TorchwheelError
from torchwheel.system.secrets import redact


def describe(error: TorchwheelError, **more: str) -> str:
    lines = [f"error: {error.problem}"]
    if error.evidence:
        lines.append(textwrap.indent(error.evidence, "    "))
    labelled = {"cause": error.cause, "fix": error.fix, **more}
    lines += [f"  {label + ':':6} {text}" for label, text in labelled.items() if text]
    return redact("\n".join(lines))


def as_json(error: TorchwheelError) -> dict[str, str]:
    parts = ("problem", "evidence", "cause", "fix")
    return {part: redact(getattr(error, part)) for part in parts}
