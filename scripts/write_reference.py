"""Write the generated pages of docs/reference, and the schema for editors."""

from reference_pages import generated

for path, text in generated().items():
    path.write_text(text, encoding="utf-8")
