"""PyTorch operators with CPU and CUDA kernels."""

from ._swiglu import swiglu

__all__ = ["swiglu"]
