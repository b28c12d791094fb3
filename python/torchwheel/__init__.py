"""Build a PyTorch C++/CUDA extension for every torch variant, and check that it loads.

The public Python API is `torchwheel.nox.register_sessions`. Every other module is internal.
"""

__version__ = "0.1.0"
