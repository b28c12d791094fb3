"""Compare real JSON with docs/reference/json.md."""


def assert_described(document, name):
    """It has every field that is promised, of the promised type, and no other."""
    import jsonschema  # the benchmarks and most tests do without

    from reference_pages.documents import DOCUMENTS, schema_of

    schema = schema_of(name if name in DOCUMENTS else "failure")
    if "error" in document:
        failure = schema_of("failure")
        schema = failure | {"properties": schema["properties"] | failure["properties"]}
    errors = jsonschema.Draft7Validator(schema).iter_errors(document)
    error = jsonschema.exceptions.best_match(errors)
    assert not error, (
        f"scripts/reference_pages/documents.toml is wrong at {error.json_path}: {error}"
    )
