"""Build a PyTorch C++/CUDA extension for every torch variant, and check that it loads.

The public Python API is `torchwheel.nox.register_sessions`. Every other module is internal.
"""

import sys

__version__ = "0.1.0"

# A clone's noxfile gets here on any Python, with no installer to refuse it.
if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit("error: torchwheel needs Python 3.11 or newer; run nox with one: uvx -p 3.11 nox")
