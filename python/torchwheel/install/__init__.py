"""Getting the right torch, and other packages, into a venv."""
