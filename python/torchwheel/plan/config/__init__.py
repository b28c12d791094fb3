"""The configuration: `model` declares the keys, `values` checks each, `reader` finds the file."""
