"""`bump --add` and `--drop`, and the pins that stand for a whole list of releases."""

import pytest

from torchwheel.errors import TorchwheelError, UsageError

BUNDLE = 'torch = ["2.9.0", "2.10.0"]\nbundle = true\n{keys}\n[targets.cpu]\n'
INDEX = BUNDLE.replace("bundle = true", 'destination = "index"')
OWN_STYLE = "torch>=2.9.0,<=2.10.0,!=2.9.1"
WIDER = "torch>=2.9.0,<=2.14.1,!=2.9.1,!=2.11.*,!=2.12.*,!=2.13.*,!=2.14.0"


def pyproject(*dependencies, to_build="torch==2.10.0"):
    return (
        f'[build-system]\nrequires = ["{to_build}"]\n'
        f'[project]\nname = "ops"\nversion = "1"\ndependencies = {list(dependencies)}\n'
    )


def lines(findings):
    return list(map(str, findings))


@pytest.fixture
def bundle(tree):
    return tree.write({"torchwheel.toml": BUNDLE.format(keys="")})


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('["2.8.0", "2.9.0"]  # ours', '["2.8.0", "2.9.0", "2.10.0"]  # ours'),
        ("[ '2.9.0', '2.14.1', ]", "[ '2.9.0', '2.10.0', '2.14.1', ]"),
        ('["2.14.1"]', '["2.10.0", "2.14.1"]'),
        ('["2.9.0", "2.8.0"]', '["2.10.0", "2.9.0", "2.8.0"]'),
        ('["2.9.0", "2.14.1", "2.8.0"]', '["2.9.0", "2.14.1", "2.8.0", "2.10.0"]'),
        ('[\n\t"2.9.0",  # LTS, "2.9.0"\n]', '[\n\t"2.9.0",  # LTS, "2.9.0"\n\t"2.10.0",\n]'),
        ('[\n  "2.14.1",  # new\n]', '[\n  "2.10.0",\n  "2.14.1",  # new\n]'),
        ('[\n  "2.8.0", "2.9.0",\n]', '[\n  "2.8.0", "2.9.0", "2.10.0",\n]'),
        ('[\n  "2.9.0"\n, "2.14.1"\n]', '[\n  "2.9.0", "2.10.0"\n, "2.14.1"\n]'),
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_list_keeps_its_layout_and_a_drop_restores_it(tree, before, after, end):
    def config(releases):
        return f"\ufefftorch = {releases}\nbundle = true\n[targets.cpu]\n".replace("\n", end)

    tree.write({"torchwheel.toml": config(before).encode()}).add("2.10.0")
    assert tree.read("torchwheel.toml") == config(after)
    assert not tree.add("2.10.0").changes

    tree.drop("2.10.0")
    assert tree.read("torchwheel.toml") == config(before)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("'2.9.0'  # ours", "['2.9.0', '2.10.0']  # ours"),
        ('"2.14.1"', '["2.10.0", "2.14.1"]'),
        ('[\n  "2.9.0"  # LTS\n]', '[\n  "2.9.0",  # LTS\n  "2.10.0"\n]'),
    ],
)
def test_a_targets_own_key_in_a_pyproject(tree, before, after):
    config = pyproject(to_build="torch==2.9.0") + (
        '[tool.torchwheel]\ntorch = "2.9.0"\n[tool.torchwheel.targets.cpu]\n'
        '[tool.torchwheel.targets.cu130]\ndestination = "index"\ntorch = '
    )
    (tree.root / "torchwheel.toml").unlink()
    tree.write({"pyproject.toml": f"{config}{before}\n"}).add("2.10.0", "cu130")

    assert tree.read("pyproject.toml") == f"{config}{after}\n"


def test_a_dropped_entry_takes_its_comma_from_the_next_line(bundle):
    bundle.replace("torchwheel.toml", '"2.9.0", "2.10.0"', '\n"2.9.0",\n"2.10.0"\n,').drop("2.10.0")

    assert bundle.read("torchwheel.toml").startswith('torch = [\n"2.9.0",\n]\n')


def test_one_target_gets_a_list_of_its_own_until_it_is_dropped_again(bundle):
    before = bundle.files()
    bundle.add("2.14.1", "cpu")
    assert '[targets.cpu]\ntorch = ["2.9.0", "2.10.0", "2.14.1"]' in bundle.read("torchwheel.toml")

    bundle.drop("2.14.1", "cpu")
    assert bundle.files() == before


@pytest.mark.parametrize(
    ("keys", "release", "words"),
    [
        ("[targets.cpu]", "2.10.0", "set bundle = true"),
        ("[targets.cpu]\nbundle = true\n[targets.cu130]", "2.10.0", "alone, with --target cpu"),
        ('stable-abi = "2.10"\n[targets.cpu]', "2.10.0", "leave out --add"),
        ("bundle = true\n[targets.cpu]", "2.41.0", "no index has torch 2.41.0"),
        ("bundle = true\n[targets.cu130]", "2.8.0", "is not available for cu130"),
    ],
)
def test_an_addition_that_could_not_be_built_is_refused(tree, keys, release, words):
    before = tree.write({"torchwheel.toml": f'torch = "2.14.1"\n{keys}\n'}).files()
    with pytest.raises(TorchwheelError) as refused:
        tree.add(release)

    assert words in refused.value.describe()
    assert tree.files() == before


def test_a_bundle_of_one_is_not_moved_unasked_nor_emptied(bundle):
    bundle.drop("2.9.0")
    with pytest.raises(UsageError) as refused:
        bundle.plan("2.14.1")
    assert "--from 2.10.0, or keep them all with --add" in refused.value.fix
    with pytest.raises(UsageError, match="is the only torch of cpu"):
        bundle.drop("2.10.0")
    with pytest.raises(UsageError, match="not 2"):
        bundle.drop("2.9.0")


def test_an_addition_changes_nothing_else_and_lists_what_to_look_at(bundle):
    keys = 'overrides = ["numpy<2"]\ncompanions = ["torchvision", "torchao==0.14.1"]'
    others = {
        "pyproject.toml": pyproject("torch>=2.7", "torchvision>=0.24"),
        "Dockerfile": "RUN pip install torch==2.10.0 torchvision==0.25.0",
        "requirements.txt": "torch>=2.9,<2.11",
        "CMakeLists.txt": "find_package(Torch 2.10.0 EXACT)",
        ".github/workflows/ci.yml": "torch: [2.9.0, 2.10.0]",
        "locks/pylock.cpu-torch290-cp311.toml": "",
    }
    bump = bundle.write({"torchwheel.toml": BUNDLE.format(keys=keys), **others}).add("2.14.1")

    assert [it.name for it in bump.changes] == ["torchwheel.toml"]
    assert {it.file: it.message.partition(": ")[2] for it in bump.left} == {
        ".github/workflows/ci.yml": "it is one of several releases here, and 2.14.1 is not",
        "CMakeLists.txt": "it may make the build refuse torch 2.14.1",
        "requirements.txt": "the range excludes 2.14.1",
        "torchwheel.toml": "the build for torch 2.14.1 gets it too; see that it suits",
    }
    assert [it.message for it in bump.reminders] == [
        "the new cells have no lock; run `torchwheel lock cpu-torch2.14.1`",
        "the override numpy<2 was chosen for torch 2.9.0, 2.10.0",
    ]
    assert not bundle.problems()


def test_a_drop_takes_its_pins_to_the_newest_release_that_stays(bundle):
    command, matrix = "RUN pip install torch=={} torchvision=={}", "torch: [2.9.0, 2.10.0]"
    bundle.write({"Dockerfile": command.format("2.9.0", "0.24.0"), ".gitlab-ci.yml": matrix})

    bump = bundle.drop("2.9.0")

    assert bundle.read("Dockerfile") == command.format("2.10.0", "0.25.0")
    assert bundle.read(".gitlab-ci.yml") == matrix
    assert lines(bump.left) == [
        ".gitlab-ci.yml:1: torch 2.9.0: it is one of several releases here; take it out"
    ]


def test_a_requirement_in_the_bundles_style_follows_every_bump(bundle):
    def files(requirement):
        return {
            "pyproject.toml": pyproject(requirement, to_build=requirement),
            "requirements.txt": requirement.replace(",", ", ") + "  # as the wheel\n",
        }

    def holds(requirement):
        expected = files(requirement)
        return {name: bundle.read(name) for name in expected} == expected and not bundle.problems()

    bundle.write(files(OWN_STYLE))
    assert holds(OWN_STYLE)
    bump = bundle.add("2.14.1")
    assert holds(WIDER)
    assert [it.file for it in bump.reminders if "built again" in it.message] == ["requirements.txt"]
    bundle.drop("2.14.1")
    assert holds(OWN_STYLE)
    bundle.bump("2.8.0", old="2.9.0")
    assert holds("torch>=2.8.0,<=2.10.0,!=2.9.*")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("torch>=2.7, <2.11", "torch>=2.7, <2.15"),
        ("torch>=2.7,<=2.10.0", "torch>=2.7,<=2.14.1"),
        ("torch (!=2.14.*)", "torch"),
        ("torch!=2.9.1,!=2.14.1", "torch!=2.9.1"),
        ("torch==2.10.0", "torch==2.10.0"),
        ("torch<2.11; sys_platform == 'darwin'", "torch<2.11; sys_platform == 'darwin'"),
        ("torchvision>=0.24,<0.26; os_name == 'posix'", "torchvision; os_name == 'posix'"),
    ],
)
def test_a_range_at_run_time_is_widened_as_far_as_needed(bundle, before, after):
    assert not bundle.write({"pyproject.toml": pyproject(before)}).problems()

    bundle.add("2.14.1")

    assert bundle.read("pyproject.toml") == pyproject(after)
    assert not bundle.problems()


def test_a_series_and_a_companions_pin_give_way_to_a_second_release(bundle):
    bundle.write({"torchwheel.toml": BUNDLE.format(keys='companions = ["torchvision == 0.25.0"]')})
    bundle.replace("torchwheel.toml", '"2.9.0", ', "")
    bundle.write({"pyproject.toml": pyproject("torch~=2.10.0")}).add("2.9.0")

    assert bundle.read("torchwheel.toml") == BUNDLE.format(keys='companions = ["torchvision"]')
    assert bundle.read("pyproject.toml") == pyproject("torch>=2.9.0,<2.11")


@pytest.mark.parametrize(
    ("before", "after"),
    [("torch~=2.10", "torch>=2.9.0,<3"), ("torch>=2.8.0,<=2.14.1", "torch>=2.8.0,<=2.14.1")],
)
def test_an_older_release_narrows_no_range(bundle, before, after):
    oldest = "2.8.0" if before == after else "2.10.0"
    bundle.replace("torchwheel.toml", '"2.9.0", "2.10.0"', f'"{oldest}", "2.14.1"')
    bundle.write({"pyproject.toml": pyproject(before, to_build="torch==2.14.1")}).add("2.9.0")

    assert bundle.read("pyproject.toml") == pyproject(after, to_build="torch==2.14.1")


def test_on_an_index_only_the_parents_range_binds(tree):
    narrow = pyproject("torch<2.11")
    tree.write({"torchwheel.toml": INDEX.format(keys='parent = "server"')})
    tree.write({"pyproject.toml": narrow, "server/pyproject.toml": narrow}).add("2.14.1")

    assert tree.read("pyproject.toml") == narrow
    assert tree.read("server/pyproject.toml") == pyproject("torch<2.15")


@pytest.mark.parametrize(
    ("files", "keys", "problem"),
    [
        ({"pyproject.toml": pyproject("torch>=2.10")}, "", "excludes torch 2.9.0, which the"),
        ({"pyproject.toml": pyproject("torch>=2.10")}, 'exclude = "*2.9.0*"', None),
        ({"pyproject.toml": pyproject("torch>=2.10; python_version < '3'")}, "", None),
        ({"pyproject.toml": pyproject(to_build="torch>=2.9.0")}, "", "is loose"),
        ({"setup.py": "setup(install_requires=['torch<2.10'])"}, "", f"as to {OWN_STYLE}"),
        ({"requirements.txt": "torch>=2.10"}, "", None),
        ({"requirements.txt": "torch>=2.9.0,<=2.9.0"}, "", "excludes torch 2.10.0"),
        ({"requirements.txt": "torchvision==0.25.0"}, "", None),
        ({}, 'companions = ["torchvision==0.25.0"]', "does not suit torch 2.9.0"),
        ({}, 'test-requires = ["torchvision>=0.25"]', "leave out its version"),
        ({}, 'companions = ["torchvision>=0.24"]', None),
    ],
)
def test_check_holds_a_bundles_requirements_to_every_release(tree, files, keys, problem):
    tree.write({"torchwheel.toml": BUNDLE.format(keys=keys), **files})

    assert [problem in text for text in tree.problems()] == ([True] if problem else [])
