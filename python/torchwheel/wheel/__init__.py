"""Reading a wheel and the binaries in it, without running anything."""
