"""Links work as GitHub follows them. `nox -s docs` does the same for the site."""

import re

from support.projects import REPOSITORY

PAGES = [REPOSITORY / "README.md", *REPOSITORY.glob("docs/**/*.md")]


def prose_of(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings}


def dead_links(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            yield link


def test_no_page_has_a_dead_link():
    assert {page.name: dead for page in PAGES if (dead := [*dead_links(page)])} == {}


def test_a_dead_link_is_noticed(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# A `b_c`, d\n[1](#a-b_c-d) [2](a.md#a-b-c-d) [3](b.md)\n")

    assert [*dead_links(page)] == ["a.md#a-b-c-d", "b.md"]
