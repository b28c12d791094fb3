"""What `torchwheel init` writes: `survey` reads a project, and `files` words and creates them.

Nothing of the project's is run or imported. Its `setup.py` is only parsed.
"""
