"""The machine: processes, files, locks, git and secrets. It knows nothing of torch."""
