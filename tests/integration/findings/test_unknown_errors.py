"""A backend fails in a way that no diagnosis knows, and its first real error is shown."""

import pytest

from support.advice import append, error_of

pytestmark = pytest.mark.lengthy


def test_meson(built_by):
    project = append(built_by("meson"), "meson.build", "python.install_source('x.py')")

    (line,) = error_of(project)["evidence"].splitlines()

    assert "meson.build:" in line
    assert 'Unknown method "install_source"' in line


@pytest.mark.parametrize(
    ("argument", "said"),
    [
        ('packages=["demo", "gone"]', "package directory 'src/gone' does not exist"),
        ('packages=["demo"], python_requires="3"', "'python_requires' must be a string"),
        ("packages=[1 / 0]", "ZeroDivisionError"),
    ],
)
def test_setuptools(built_by, argument, said):
    project = built_by("setuptools").replace("setup.py", 'packages=["demo"]', argument)

    assert said in error_of(project)["evidence"].splitlines()[-1]


def test_a_generator_under_cmake(cmake_project):
    cmake_project.write({"gen.sh": "echo tile 48 is no power of two; exit 3"})
    append(
        cmake_project, "CMakeLists.txt", "add_custom_target(gen ALL sh ${CMAKE_SOURCE_DIR}/gen.sh)"
    )

    assert error_of(cmake_project)["evidence"].splitlines()[1:] == ["tile 48 is no power of two"]
