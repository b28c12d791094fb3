"""Check any wheel without running it: `contents` reads it once, and `rules` judge those facts."""
