"""What the tests build their inputs from."""
