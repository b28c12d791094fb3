"""A difference between the metadata that a project gives its wheel and the metadata that ships."""

from dataclasses import dataclass

REQUIREMENT = "Requires-Dist"
TAG = "Tag"


@dataclass(frozen=True)
class Change:
    """`field` is one of METADATA or WHEEL. An empty `old` was added, and an empty `new` removed."""

    field: str
    old: str
    new: str

    def __str__(self) -> str:
        if self.field == REQUIREMENT and not self.old:
            return f"requires {self.new} (added)"
        label = "requires" if self.field == REQUIREMENT else self.field.lower()
        old, new = self.old, self.new
        if self.field == TAG and old.rpartition("-")[0] == new.rpartition("-")[0]:
            old, new = old.rpartition("-")[2], new.rpartition("-")[2]
        return f"{label} {old or '(none)'} -> {new or '(none)'}"
