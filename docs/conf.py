"""The manual as a site: `nox -s docs`.

The pages are also read in the repository, so they hold only Markdown that GitHub renders. That is
why the navigation is here.
"""

from sphinx.application import Sphinx

# A page that is missing here is a warning, and so fails the build.
NAVIGATION = {
    "Start": ["*"],
    "How to": ["how-to/*"],
    "Reference": ["reference/*"],
    "Explanation": ["explanation/*"],
}

project = html_title = "torchwheel"
extensions = ["myst_parser"]
html_theme = "furo"
html_show_copyright = False
html_copy_source = False
highlight_language = "none"
smartquotes = False  # it would make a dash of the hyphens in --json
myst_heading_anchors = 4  # named as on GitHub
suppress_warnings = ["misc.highlighting_failure"]  # examples leave things out with `...`


def add_navigation(app: Sphinx, page: str, source: list[str]) -> None:
    if page == app.config.root_doc:
        for caption, pages in NAVIGATION.items():
            lines = ["```{toctree}", ":hidden:", ":glob:", f":caption: {caption}", *pages, "```"]
            source[0] += "\n\n" + "\n".join(lines)


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_navigation)
