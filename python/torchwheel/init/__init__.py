"""What `torchwheel init` writes. It runs nothing of the project's: `setup.py` is only parsed."""
