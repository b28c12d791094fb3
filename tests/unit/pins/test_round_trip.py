"""However the files were saved, a bump changes the releases alone, and can be undone."""

import codecs
import stat

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from support.stack import NEW, NEWEST, OLD, stack

NAMES = sorted(name for name, text in stack().items() if "torch" in text.lower())

habits = st.fixed_dictionaries(
    {
        "line_end": st.sampled_from(["\n", "\r\n"]),
        "final_newline": st.booleans(),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "latin-1", "utf-16-le", "utf-16-be"]),
        "comment": st.text("é\xa0\x85 #'\"=2.9torch", max_size=12),
        "mode": st.sampled_from([0o644, 0o755, 0o600, 0o664]),
    }
)


def saved(name, text, habit):
    text = f"# {habit['comment']}\n{text}"
    text = (text if habit["final_newline"] else text.rstrip("\n")).replace("\n", habit["line_end"])
    encoding = habit["encoding"]
    if encoding == "latin-1" and name.endswith(".toml"):  # no valid TOML, and refused as such
        encoding = "utf-8"
    mark = {"utf-16-le": codecs.BOM_UTF16_LE, "utf-16-be": codecs.BOM_UTF16_BE}.get(encoding, b"")
    return mark + text.encode(encoding)


@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=10,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(
    chosen=st.fixed_dictionaries(dict.fromkeys(NAMES, habits)),
    releases=st.sampled_from([NEW, NEWEST]),
    targets=st.sampled_from([(), ("cpu",), ("cu130",), ("cpu", "cu130")]),
)
def test_round_trip(tree, chosen, releases, targets):
    def files(releases):
        return {name: saved(name, stack(releases)[name], habit) for name, habit in chosen.items()}

    tree.write(stack() | files(OLD))
    for name, habit in chosen.items():
        (tree.root / name).chmod(habit["mode"])
    before = tree.files()

    tree.bump(releases["torch"], *targets)
    assert tree.files() != before
    assert targets or tree.files() == before | files(releases)
    assert not tree.problems()
    tree.bump(OLD["torch"], *targets)

    assert tree.files() == before
    for name, habit in chosen.items():
        assert stat.S_IMODE((tree.root / name).stat().st_mode) == habit["mode"]
