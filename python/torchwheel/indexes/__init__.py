"""Which indexes and wheelhouses there are, and what they hold."""
