"""A version that a build made up, because its shallow clone lacks the tag to count from."""

import re
from pathlib import Path

from packaging.version import Version

from torchwheel.build.fingerprint import Snapshot
from torchwheel.plan import Cell
from torchwheel.system import Log
from torchwheel.system.git import git

KEY = "version_from_shallow_clone"  # in the record inside a wheel
FETCH = "run `git fetch --unshallow --tags` (in GitHub Actions, check out with fetch-depth: 0)"

# The settings of the tools that make a version from tags, and git's own commands for that. As a
# requirement alone, `setuptools-scm` only finds files.
_ASKS_GIT = re.compile(
    r"""setuptools_scm(?!["'<>=\s]*[\d"'])|tool\.setuptools-scm|scm\[simple|use_scm_version|vcs.versioning"""
    r"""|versioneer|versioningit|dunamai|(dynamic|git).versioning|source\s*=\s*["'](vcs|scm)["']"""
    r"""|\bgit\b.{0,20}\brev-list\b"""
    # With --always and no --tags, `git describe` is asked for a commit.
    r"""|(\bgit\b.{0,20}\bdescribe\b|["']describe["'])(?=.*--tags|(?!.*--always))""",
    re.IGNORECASE,
)
_DECIDES_VERSION = re.compile(r"(^|/)(setup\.(py|cfg)|meson\.build|[^/]*version[^/]*\.(py|sh))$")


def is_invented(cell: Cell, snapshot: Snapshot, version: str, log: Log) -> bool:
    """Whether `version`, which the cell's project was just given, is one. The summary says so."""
    project, checkout = cell.project, snapshot.checkout
    if project.version or not checkout.is_git or not _lacks_its_tag(checkout.top):
        return False
    paths = (checkout.top / name for name in checkout.files if _DECIDES_VERSION.search(name))
    own = [project.pyproject, *(it for it in paths if it.is_relative_to(project.folder))]
    if not any(
        _ASKS_GIT.search(it.read_text("utf-8", "replace")) for it in own if it and it.is_file()
    ):
        return False
    public = Version(version).public
    given = [*cell.target.env.values(), *snapshot.variables.settings.values()]
    if any(_is_version(text, public) for text in given) or _is_stated(public, project.folder):
        return False
    log.note(
        f"the version {public} is made up, since this clone is shallow and has no tag to count "
        f"from, so it cannot be released; {FETCH}"
    )
    return True


def _lacks_its_tag(top: Path) -> bool:
    is_shallow = git(top, "rev-parse", "--is-shallow-repository") == "true\n"
    return is_shallow and git(top, "describe", "--tags", "--match", "*[0-9]*") is None


def _is_version(text: str, public: str) -> bool:
    try:
        return Version(text).public == public
    except ValueError:
        return False


def _is_stated(public: str, folder: Path) -> bool:
    """Whether a file has it as the version, and not as what to use if git has no answer.

    That is a line of its own, an assignment that no condition indents, or an argument.
    """
    if not any(Version(public).release):
        return False
    number = re.escape(public)
    forms = (
        rf"v?{number}",
        rf"""(?!fallback|default)\w*version\w*[^=]*=\s*["']?{number}["']?\s*(#.*)?""",
        rf"""(.*[\s(,])?version\s*[=:]\s*["']{number}["'][,)].*""",
    )
    lines = (git(folder, "grep", "-hI", "--fixed-strings", "-e", public) or "").splitlines()
    return any(re.fullmatch(form, line.rstrip(), re.IGNORECASE) for form in forms for line in lines)
