"""Say where a process was when `timeout` ended it."""

import re
from pathlib import Path

from torchwheel.errors import BuildError
from torchwheel.plan import Cell
from torchwheel.system.process import HungError

_LAST_LINES, _FRAMES = 3, 6
_NOT_THE_USERS = re.compile(
    rf"<frozen |/(_pytest|pluggy|runpy)\b|{re.escape(str(Path(__file__).parent))}"
)


def explain(what: str, cell: Cell, hung: HungError) -> BuildError:
    """The probe announces each step with `> `, and Python prints the innermost frame first."""
    steps = [line[2:] for line in hung.output if line.startswith("> ")]
    printed = [line for line in hung.output if line.strip() and not line.startswith("> ")]
    lines = [f"it last printed: {line}" for line in printed[-_LAST_LINES:]]
    for stack in re.split(r"(?m)^(?:Current t|T)hread .*$", "\n".join(hung.stacks))[1:]:
        frames = [it for it in re.findall(r"File .*", stack) if not _NOT_THE_USERS.search(it)]
        lines += ["a thread was in:", *(f"  {it}" for it in frames[:_FRAMES])] if frames else []
    step = what or (f"`{steps[-1]}`" if steps else "start-up")
    return BuildError(
        f"{step} timed out: it did not end within {cell.target.timeout} s",
        evidence="\n".join(lines),
        fix="fix what it waits for, or raise `timeout`; the log has every stack in full",
    )
