"""One outline for every kind of finding."""

import pytest

from torchwheel.findings import Finding
from torchwheel.findings.digest import digest
from torchwheel.findings.render import as_json, as_markdown, outline


def texts(findings):
    return [f"{line.label} {line.text}".strip() for line in outline(findings)]


def test_what_files_have_in_common_is_said_once():
    findings = [Finding("size", name, "too large", "shrink it") for name in ("a.whl", "b.whl")]

    assert texts(findings) == [
        "error size",
        "too large",
        "in: a.whl",
        "in: b.whl",
        "fix: shrink it",
    ]


def test_an_outline_leaves_nothing_out():
    findings = [Finding("rule", None, f"fault {number}", details=("why",)) for number in range(20)]

    assert texts(findings).count("why") == 20


def test_a_digest_has_one_entry_for_a_cause_and_counts_its_members():
    findings = [
        Finding("rule", None, f"{n}.so fails", "mend it", member=f"{n}.so") for n in range(9)
    ]

    assert [f"{line.label} {line.text}".strip() for line in digest(findings, 40)] == [
        "error rule (9 files)",
        "0.so fails",
        "also: 1.so, 2.so and 6 more",
        "fix: mend it",
    ]


@pytest.mark.parametrize("causes", [1, 5, 12, 39, 41, 90])
def test_a_digest_keeps_to_its_lines_and_gives_up_the_causes_last(causes):
    findings = [
        Finding(f"rule-{cause}", None, "fails", details=("why",) * 30, member=f"{n}.so")
        for cause in range(causes)
        for n in range(3)
    ]

    lines = digest(findings, 40)

    assert len(lines) <= 40
    assert sum(line.label.startswith("error") for line in lines) == min(causes, 39)


def test_no_form_shows_a_password():
    finding = Finding("index", None, "down", details=("https://me:secret@host.invalid/simple",))

    shown = str(as_json(finding)) + "".join(map(as_markdown, outline([finding])))

    assert "host.invalid" in shown
    assert "secret" not in shown
