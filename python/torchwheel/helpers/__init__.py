"""Files that projects copy into their own sources. Each stands alone."""
