"""A build holds a cpu bundle to the other variants of each release."""

from support.bundles import as_bundle, members
from support.stubs import PLATFORM, make_wheel, shared_library, stub_torch, torch_symbol

UNSHIPPED = "2.98.0"


def torch_with(folder, variant, *names):
    """Its libc10 has those functions besides the stub's own."""
    files = members(stub_torch(folder, UNSHIPPED, variant))
    source = "".join(f"void {it}(void) {{}}" for it in (torch_symbol(UNSHIPPED), *names))
    files["torch/lib/libc10.so"] = shared_library(source, "-Wl,-soname,libc10.so")
    files = {name: it for name, it in files.items() if ".dist-info/" not in name}
    return make_wheel(folder, "torch", f"{UNSHIPPED}+{variant}", files, tag=f"py3-none-{PLATFORM}")


def test_each_known_variant_is_linked_against_and_the_rest_is_said(project, index):
    as_bundle(project, index, [UNSHIPPED])
    common, rare = "aoti_torch_everywhere", "aoti_torch_not_on_cu126"
    torch_with(index.variant("cpu"), "cpu", common, rare)
    torch_with(index.variant("cu130"), "cu130", common, rare)
    torch_with(index.variant("cu126"), "cu126", common)
    project.write(
        {"src/demo/more.c": f"#include <stub.h>\nvoid {rare}(void);\n"
         f"int more(void) {{ if (0 == torch_release()) {rare}(); return 0; }}"}
    )  # fmt: skip
    plain = make_wheel(project.root.parent / "plain", "plain", "1")
    project.run("audit", plain, "--torch", f"{UNSHIPPED}+cu130", status=1)  # which caches it

    (build,) = project.run("build", "--json").json["builds"]
    audits = [(it["torch"], it["outcome"]) for it in build["checks"] if it["id"] == "audit"]
    assert audits == [
        (f"{UNSHIPPED}+cpu", "passed"),
        (f"{UNSHIPPED}+cu130", "passed"),
        (f"{UNSHIPPED}+cpu", "not-run"),
    ]
    assert any("other variants of torch" in it for it in build["not_checked"])

    (wheel,) = project.root.glob("dist/*.whl")
    project.run("audit", wheel, "--torch", f"{UNSHIPPED}+cu126", status=1)
    wheel.unlink()
    said = project.refusal()
    assert f"needs 1 symbol not found in torch {UNSHIPPED}+cu126" in said
    assert rare in said


def test_a_table_says_nothing_of_another_torch_with_its_number(project, index):
    (build,) = as_bundle(project, index, ["2.13.0"]).run("build", "--json").json["builds"]
    assert "the audit, against torch 2.13.0+cu130" not in build["checked"]
    assert any("2.13.0+cu130" in it and "other sources" in it for it in build["not_checked"])
