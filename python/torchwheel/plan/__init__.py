"""From the configuration to what is to be built and checked. It starts no process."""
