"""The audit inside a build."""

from support.projects import SOURCE


def test_a_wheel_is_held_to_the_files_of_the_torch_that_built_it(project, tmp_path):
    (build,) = project.run("build", "--json").json["builds"]
    assert "the audit, against torch 2.13.0+cpu" in build["checked"]
    # The stub has the name of a shipped build, which lacks its one symbol.
    project.run("audit", f"dist/{build['file']}", "--torch=2.13.0+cpu", status=1)
    assert not (tmp_path / "cache/exports").exists()


def test_a_defect_stops_the_build_before_the_smoke_test_unless_it_is_waived(project):
    project.write({"src/demo/_C.c": f"// -Wl,-z,execstack\n{SOURCE}"})
    refusal = project.refusal()
    assert "executable-stack: demo/_C.so asks for an executable stack" in refusal
    assert 'waive = ["executable-stack:demo/_C.so"]' in refusal
    assert "=== smoke" not in project.logs()

    # No loader sees this one, so the smoke test passes with any glibc.
    project.write({"src/demo/_C.c": SOURCE}).configure('stable-abi = "2.13"')
    assert "classic-abi-range" in project.refusal()
    project.configure('stable-abi = "2.13"\nwaive = ["classic-abi-range"]')
    assert "audit, waived classic-abi-range" in project.run("build").stdout


def test_a_mistyped_waiver_is_a_configuration_error(project):
    result = project.configure('waive = ["exec-stack"]').run("list", status=2)
    assert (
        "waive: 'exec-stack' is not an audit rule; did you mean 'executable-stack'?" in result.text
    )
