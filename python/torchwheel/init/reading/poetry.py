"""Poetry's constraints, in the standard spelling."""

import re
from collections.abc import Iterator

from torchwheel.init.reading.build import table_in

_CLAUSE = re.compile(r"(\^|~=|~|[<>!=]=?)?\s*v?(\d[\w.*+!]*)")


def requirements(table: object) -> Iterator[tuple[str, str]]:
    """Each name of a table of dependencies, with a requirement. `python` is one of them."""
    for name, value in table_in(table).items():
        for entry in value if isinstance(value, list) else [value]:
            details = entry if isinstance(entry, dict) else {"version": entry}
            markers = [f"({details['markers']})"] if "markers" in details else []
            if "platform" in details:
                markers.append(f"sys_platform == '{details['platform']}'")
            pythons = re.findall(r"([<>=!~]+)([^,]+)", specifiers(str(details.get("python", ""))))
            markers += [f"python_full_version {sign} '{version}'" for sign, version in pythons]
            marker = f"; {' and '.join(markers)}" if markers else ""
            wanted = specifiers(str(details.get("version", "")))
            yield name, name + (f" @ {details['url']} " if "url" in details else wanted) + marker


def specifiers(constraint: str) -> str:
    """Specifiers have no "or", so of several ranges the newest is taken."""
    newest = max(constraint.split("|"), key=lambda it: [*map(int, re.findall(r"\d{1,9}", it))])
    return ",".join(_clause(*clause) for clause in _CLAUSE.findall(newest))


def _clause(operator: str, version: str) -> str:
    if operator not in {"^", "~"}:
        return f"{'==' if operator in {'', '='} else operator}{version}"
    public = version.partition("+")[0].removesuffix(".*")
    numbers = [int(number) for number in re.findall(r"\d{1,9}", public)[:3]]
    if operator == "~":
        kept = min(len(numbers), 2)
    else:  # up to the first number that is not 0
        kept = next((count for count, number in enumerate(numbers, 1) if number), len(numbers))
    limit = [*numbers[: kept - 1], numbers[kept - 1] + 1]
    return f">={public},<{'.'.join(map(str, limit))}"
