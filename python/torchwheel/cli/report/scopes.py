"""Few words for many cells: patterns that select just those."""

from collections.abc import Callable, Iterable, Sequence

from torchwheel.plan import Cell

_PATTERNS: Sequence[Callable[[Cell], str]] = (
    lambda cell: f"{cell.target.name}-torch*",
    lambda cell: f"*-torch{cell.torch.release}-*",
    lambda cell: cell.id_for("*"),
    lambda cell: "*-" + cell.id.rpartition(f"{cell.torch.release}-")[2],
    lambda cell: cell.id.replace(f"torch{cell.torch.release}", "torch*"),
)


def patterns_for(
    some: Iterable[Cell], every: Sequence[Cell], *, within_a_target: bool = False
) -> list[str]:
    """Each can be given to a command. Of `every`, they match `some` and no other."""
    left = {cell.id: cell for cell in some}
    wanted, found = set(left), []
    while left:
        cell = next(iter(left.values()))
        choices = {cell.id: {cell.id}}
        for pattern in (make(cell) for make in _PATTERNS):
            matched = {it.id for it in every if it.matches(pattern)}
            if matched <= wanted and not (within_a_target and pattern.startswith("*")):
                choices[pattern] = matched
        best = max(choices, key=lambda it: len(choices[it] & left.keys()))
        found.append(best)
        left = {name: it for name, it in left.items() if name not in choices[best]}
    return found
