"""The torch pins that are written across a repository: find them, judge them, move them.

`inventory` reads the `files`, finds the `spellings` in them, and asks `owners` whose each one is.
`check` judges a inventory offline. `bump` turns one into edits, which `edits` writes together.
"""
