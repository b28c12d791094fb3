"""Read a project's files and work out what its build would do, without running any of it."""
