"""A package index that any file server can serve: `FOLDER/<target>/<project>/`."""
