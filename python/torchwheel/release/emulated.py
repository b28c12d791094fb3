"""The checks that a wheel has passed only under an emulator."""

from torchwheel.build.records import Record
from torchwheel.plan import Check, CheckId, Outcome
from torchwheel.release.required import command_to_test, processor_of

# `torchwheel test` makes the others again only if they have not passed.
_ALWAYS_REPEATED = {CheckId.IMPORT, CheckId.SMOKE, CheckId.TESTS}


def ids(record: Record) -> list[str]:
    return list(dict.fromkeys(str(check.id) for check in _only_emulated(record)))


def in_words(record: Record) -> str | None:
    """With the way to a run on the real processor, while there is one to make."""
    if not (checks := _only_emulated(record)):
        return None
    text = f"{', '.join(ids(record))} passed only under an emulator"
    if repeatable := [check for check in checks if check.id in _ALWAYS_REPEATED]:
        command = command_to_test(record, repeatable)
        text += f"; on an {processor_of(record)} machine, run `{command}`"
    return text


def _only_emulated(record: Record) -> list[Check]:
    """A pass on the real processor makes up for one of the same check, Python and build."""
    if record.role != "extension":  # a parent is checked with its extension
        return []
    found = []
    for build in record.builds:
        passed = [check for check in build.checks if check.outcome == Outcome.PASSED]
        real = {(check.id, check.python) for check in passed if not check.emulated}
        found += [check for check in passed if (check.id, check.python) not in real]
    return found
