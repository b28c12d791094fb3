"""Each module turns what was read into the settings and the cautions on one subject."""
