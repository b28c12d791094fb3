"""What `check` found. It runs before every commit, so it does without rich, to start sooner."""

import sys

from torchwheel.pins.check import PinReport
from torchwheel.wording import counted, redact


def describe_report(report: PinReport) -> str:
    """Each problem starts with `file:line:`, which editors and CI logs turn into a link."""
    lines = [*map(str, report.problems), *(f"not checked: {r}" for r in report.unjudged)]
    if report.problems:
        advice = "correct each, or exempt its line with the comment `# torchwheel: ignore`"
        lines.append(f"{counted(len(report.problems), 'problem')}; {advice}")
    else:
        lines.append(f"checked {counted(report.judged, 'pin')}: no problems")
    return encodable("\n".join(lines))


def encodable(text: str) -> str:
    """Files hold bytes that no terminal can show, and index URLs with passwords."""
    encoding = sys.stdout.encoding or "utf-8"
    return redact(text).encode(encoding, "replace").decode(encoding)
