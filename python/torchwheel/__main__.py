"""`python -m torchwheel`."""

from torchwheel.cli import main

main()
