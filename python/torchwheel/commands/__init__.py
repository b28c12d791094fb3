"""One module a command, each with `run(arguments) -> ExitStatus`. `cli` imports only that one."""
