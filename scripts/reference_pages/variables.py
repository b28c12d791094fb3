"""The environment variables, from `variables.toml`."""

from reference_pages.markdown import described, section, table


def sections() -> dict[str, str]:
    groups = described("variables")
    own = {name: _entries(groups.pop(name)) for name in ("yours", "told")}
    return own | {name: _table(group) for name, group in groups.items()}


def _entries(group: dict[str, str]) -> str:
    return "\n\n".join(section(f"`{name}`", text) for name, text in group.items())


def _table(group: dict[str, str]) -> str:
    rows = [(", ".join(f"`{it}`" for it in names.split()), text) for names, text in group.items()]
    return table(("variable", "meaning"), rows)
