"""What is wrong with something, as the audit, a release and `check` all report it."""
