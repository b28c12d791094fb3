"""What PyPI asks of metadata beyond the standard, as in warehouse's `forklift` package."""

import email.utils
import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from packaging.metadata import RawMetadata
from packaging.requirements import InvalidRequirement, Requirement

from torchwheel.release.files import File

_VERSIONS = {"1.0", "1.1", "1.2", "2.1", "2.2", "2.3", "2.4", "2.5"}
_LONGEST_SUMMARY, _LONGEST_LABEL = 512, 32


def refused_in(file: File) -> Iterator[str]:
    metadata = file.metadata
    if (version := metadata.get("metadata_version")) not in _VERSIONS:
        yield f"it is of version {version}, and the newest that PyPI takes is {max(_VERSIONS)}"
    if (length := len(metadata.get("summary", ""))) > _LONGEST_SUMMARY:
        yield f"the summary has {length} characters, and may have {_LONGEST_SUMMARY}"
    if metadata.get("license") and metadata.get("license_expression"):
        yield "it has both License and License-Expression; keep the expression"
    yield from _addresses(metadata)
    yield from _urls(metadata)
    yield from _other_distributions(metadata)
    for name in file.scripts:
        if not re.fullmatch(r"[\w.-]+", name):
            yield f"the script {name!r} may have only letters, digits and _ . - in its name"


def _addresses(metadata: RawMetadata) -> Iterator[str]:
    import email_validator  # slow to import

    fields = [metadata.get("author_email", ""), metadata.get("maintainer_email", "")]
    for _, address in (pair for field in fields for pair in email.utils.getaddresses([field])):
        try:
            if address:
                email_validator.validate_email(address, check_deliverability=False)
        except email_validator.EmailNotValidError as error:
            yield f"{address!r} is not an e-mail address: {error}"


def _urls(metadata: RawMetadata) -> Iterator[str]:
    labelled = metadata.get("project_urls", {})
    for label in labelled:
        if not 0 < len(label) <= _LONGEST_LABEL:
            yield f"the URL label {label!r} must have 1 to {_LONGEST_LABEL} characters"
    plain = filter(None, (metadata.get("home_page"), metadata.get("download_url")))
    for url in (*plain, *labelled.values()):
        if not _is_web_address(url):
            yield f"{url!r} is not an http or https URL"


def _is_web_address(url: str) -> bool:
    try:
        parts, _port = urlsplit(url), urlsplit(url).port
    except ValueError:  # such as a port that is no number
        return False
    return parts.scheme in {"http", "https"} and " " not in parts.netloc


def _other_distributions(metadata: RawMetadata) -> Iterator[str]:
    for text in (*metadata.get("provides_dist", ()), *metadata.get("obsoletes_dist", ())):
        try:
            if Requirement(text).url:
                yield f"{text!r} may not have a URL"
        except InvalidRequirement:
            yield f"{text!r} is not the name and version of a distribution"
