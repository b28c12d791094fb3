"""The manual as a site: `nox -s docs`.

The pages are also read in the repository, so they hold only Markdown that GitHub renders. That is
why the navigation is here.
"""

from sphinx.application import Sphinx

# A page that is missing here is a warning, and so fails the build.
NAVIGATION = {
    "Start": "tutorial examples troubleshooting glossary limits",
    "How to": """
        how-to/adopt how-to/system-library how-to/build-inputs how-to/offline how-to/edit-loop
        how-to/faster-compiles how-to/mend-a-wheel how-to/test-on-a-gpu how-to/stable-abi
        how-to/bundle how-to/bump-torch how-to/aarch64 how-to/rocm-xpu how-to/release
        how-to/own-index how-to/ci how-to/lock
    """,
    "Reference": """
        reference/commands reference/keys reference/variables reference/output reference/rules
        reference/checks reference/json reference/exit-statuses reference/files
        reference/cmake-helper reference/loader
    """,
    "Explanation": """
        explanation/init explanation/building explanation/toolchain explanation/compiling
        explanation/up-to-date explanation/checks explanation/audit explanation/abi
        explanation/bundles explanation/pins explanation/cross-compiling explanation/accelerators
        explanation/releases explanation/names explanation/ci
    """,
    "This repository": "reference/kernels performance developing",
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
            lines = ["```{toctree}", ":hidden:", f":caption: {caption}", *pages.split(), "```"]
            source[0] += "\n\n" + "\n".join(lines)


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_navigation)
