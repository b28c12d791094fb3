"""The generated reference is current, and what is described by hand agrees with the code."""

import ast
import dataclasses
import functools
import re
from fnmatch import fnmatchcase

import pytest

from reference_pages import generated
from reference_pages.commands import arguments_of
from reference_pages.documents import DOCUMENTS, fields_of
from reference_pages.markdown import described
from support.documents import assert_described
from support.projects import REPOSITORY
from torchwheel.build.changes import Change
from torchwheel.build.load.usage import FileUsage, Usage
from torchwheel.build.records import Record
from torchwheel.cli import COMMANDS
from torchwheel.findings.rules import RULES
from torchwheel.plan import Check
from torchwheel.plan.history import Seen

PACKAGE = REPOSITORY / "python/torchwheel"
# They read other people's scripts and binaries, whose words are not our variables.
READERS = ("init/", "pins/", "wheel/", "audit/", "build/stages/compile/left_out/")
# Words in upper case that are neither read from the user's environment nor given to a build.
NO_VARIABLE_OF_A_BUILD = """
    AMD64 AMDGPU_TARGETS APPEND ARM64 AVX BUILD BUILDS CELL CERT_REQUIRED CMAKE_HIP_ARCHITECTURES
    CMAKE_PROGRAM_PATH CMAKE_PROJECT_TOP_LEVEL_INCLUDES COMMAND CPU CS_GNU_LIBC_VERSION CUDA
    COMP_LINE
    CUDA_TOOLKIT_ROOT_DIR DEF FAILED FETCH_HEAD FLAGS FOLDER GIT_CONFIG_* GIT_OPTIONAL_LOCKS
    GIT_TERMINAL_PROMPT GPU GPU_TARGETS HEAD IGNORE INDEX_URL INSTALLER KMG LC_ALL METADATA NAME
    NT_GNU_BUILD_ID OBJC_INCLUDE_PATH OLD ON PASSWORD PREFIX PREPEND PROGRAM PTX PT_* RECORD SC_*
    PY_IGNORE_IMPORTMISMATCH SHT_* SIG* SKBUILD_PROJECT_NAME SKBUILD_WHEEL_PY_API STAND_INS TARGET
    TORCH_DEVICE_BACKEND_AUTOLOAD UNKNOWN URL USERNAME VERSION WHEEL XPU
""".split()  # noqa: SIM905


@functools.cache
def nodes():
    """Of the whole package, each with its file."""
    paths = (it for it in PACKAGE.rglob("*.py") if "template" not in it.parts)
    trees = ((it.relative_to(PACKAGE).as_posix(), ast.parse(it.read_bytes())) for it in paths)
    wanted = (ast.Call, ast.Constant, ast.Assign, ast.AnnAssign, ast.keyword)
    return [(name, it) for name, tree in trees for it in ast.walk(tree) if isinstance(it, wanted)]


def strings_in(found):
    return {it.value for it in found if isinstance(it, ast.Constant) and isinstance(it.value, str)}


def test_the_pages_and_the_schema_are_current():
    stale = [path.name for path, text in generated().items() if path.read_text() != text]

    assert not stale, "run `nox -s reference`"


def rules_in_the_code():
    """What is named in making a finding, or is called `rule` on the way there."""
    for _, node in nodes():
        match node:
            case ast.Call(ast.Name("Finding" | "finding" | "_finding" | "warning"), [first, *_]):
                yield from strings_in([first])
            case ast.Assign([ast.Name("rule")], ast.IfExp() | ast.Constant() as value):
                yield from strings_in(ast.walk(value))
            case ast.keyword("rule", value):
                yield from strings_in([value])


def test_every_name_that_a_finding_can_have_is_described_and_no_other():
    others = [name for group in described("rules").values() for name in group]

    assert sorted(others) == sorted(set(rules_in_the_code()) - RULES.keys())


def variables_described():
    groups = described("variables")
    return {
        group: [name for key in table for name in key.split()] for group, table in groups.items()
    }


def test_every_variable_that_the_code_names_is_described():
    own = strings_in(node for file, node in nodes() if not file.startswith(READERS))
    words = {it for it in own if re.fullmatch(r"[A-Z][A-Z\d_]*[A-Z\d]", it)}
    groups = variables_described()
    # That all of pip's and uv's are dropped does not describe one that is read.
    known = [it for names in groups.values() for it in names if it not in {"UV_*", "PIP_*"}]
    known += [*NO_VARIABLE_OF_A_BUILD, "UV_NO_PROGRESS", "PIP_TARGET", "PIP_USER", "FAIL"]

    assert {it for it in words if not any(fnmatchcase(it, each) for each in known)} == set()


def test_every_variable_that_is_described_is_in_the_code():
    code = "".join(it.read_text() for it in PACKAGE.rglob("*.[py][ym]*") if it.suffix != ".pyc")
    names = {it.rstrip("*") for group in variables_described().values() for it in group}
    for_libraries = {"ALL_PROXY", "NO_PROXY"}

    assert {it for it in names - for_libraries if it not in code} == set()


@pytest.mark.parametrize(
    ("document", "model"),
    [
        ("record", Record),
        ("check-outcome", Check),
        ("metadata-change", Change),
        ("compile", Usage),
        ("compiled-file", FileUsage),
        ("time", Seen),
    ],
)
def test_what_is_stored_has_the_described_fields(document, model):
    names = {name.rstrip("?") for name in fields_of(document)} - {"format"}

    assert names == {field.name for field in dataclasses.fields(model)}


def test_every_described_field_is_in_the_code():
    """The optional ones are in few of the real documents that other tests validate."""
    known = strings_in(node for _, node in nodes()) | {"bundles"}  # it is f"{kind}s"
    known |= {node.arg for _, node in nodes() if isinstance(node, ast.keyword)}
    known |= {ast.unparse(node.target) for _, node in nodes() if isinstance(node, ast.AnnAssign)}

    assert {name.rstrip("?") for it in DOCUMENTS for name in fields_of(it)} - known == set()


def test_every_command_that_has_json_has_a_document():
    reporting = {name for name in COMMANDS if "--json" in arguments_of(name)}

    assert reporting == {name for name, it in DOCUMENTS.items() if it["group"] == "commands"}


@pytest.mark.parametrize(
    "locks",
    [[{"cell": "a"}], [{"cell": "a", "file": 1}], [{"cell": "a", "file": "b", "new": 1}], None],
)
def test_a_document_that_differs_from_the_reference_is_noticed(locks):
    assert_described({"ok": True, "locks": [{"cell": "a", "file": "b"}]}, "lock")
    with pytest.raises(AssertionError, match="is wrong at"):
        assert_described({"ok": True, "locks": locks}, "lock")
