"""Find the pins in a repository's files, and whose each is. `inventory` puts the rest together."""
