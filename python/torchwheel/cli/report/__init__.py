"""Results, put into words for a terminal or into JSON."""
