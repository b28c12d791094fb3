"""A wheel's Python files, which are only parsed, and the Pythons that have to run them."""
