"""What `torchwheel clean` frees: `stores` finds what the tool stored, and `usage` measures it."""
