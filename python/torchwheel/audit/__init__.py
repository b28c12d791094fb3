"""Check any wheel without running it. `engine` reads it once, and `rules` judge those facts."""
