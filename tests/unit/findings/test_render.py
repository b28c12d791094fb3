"""One outline for every kind of finding."""

from torchwheel.findings import Finding
from torchwheel.findings.render import as_json, as_markdown, outline


def texts(findings, **options):
    return [f"{line.label} {line.text}".strip() for line in outline(findings, **options)]


def test_what_files_have_in_common_is_said_once():
    findings = [Finding("size", name, "too large", "shrink it") for name in ("a.whl", "b.whl")]

    assert texts(findings) == [
        "error size",
        "too large",
        "in: a.whl",
        "in: b.whl",
        "fix: shrink it",
    ]


def test_only_a_brief_outline_leaves_anything_out():
    findings = [Finding("rule", None, f"fault {number}", details=("why",)) for number in range(20)]

    assert texts(findings).count("why") == 20
    assert texts(findings, brief=True).count("why") == 3
    assert "and 12 more, which --json lists" in texts(findings, brief=True)


def test_no_form_shows_a_password():
    finding = Finding("index", None, "down", details=("https://me:secret@host.invalid/simple",))

    shown = str(as_json(finding)) + "".join(map(as_markdown, outline([finding])))

    assert "host.invalid" in shown
    assert "secret" not in shown
