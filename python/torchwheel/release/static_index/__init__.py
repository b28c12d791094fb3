"""A package index that any file server can serve: `FOLDER/<target>/<project>/`.

`intake` picks the wheels, `catalog` remembers them, `offers` works out the install commands,
`pages` words it all, and `update` writes the folder.
"""
