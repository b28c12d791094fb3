"""What `check` found. It runs before every commit, so it does without rich, to start sooner."""

import sys

from torchwheel.pins.check import Verdict
from torchwheel.system.secrets import redact


def describe_verdict(verdict: Verdict) -> str:
    """Each problem starts with `file:line:`, which editors and CI logs turn into a link."""
    lines = [*map(str, verdict.problems), *(f"not checked: {r}" for r in verdict.unjudged)]
    if verdict.problems:
        advice = "correct each, or exempt its line with the comment `# torchwheel: ignore`"
        lines.append(f"{counted(len(verdict.problems), 'problem')}; {advice}")
    else:
        lines.append(f"checked {counted(verdict.judged, 'pin')}: no problems")
    return printable("\n".join(lines))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def printable(text: str) -> str:
    """Files hold bytes that no terminal can show, and index URLs with passwords."""
    encoding = sys.stdout.encoding or "utf-8"
    return redact(text).encode(encoding, "replace").decode(encoding)
