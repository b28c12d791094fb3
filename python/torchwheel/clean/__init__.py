"""What `torchwheel clean` works with: `stores` finds what the tool stored, `usage` weighs it."""
