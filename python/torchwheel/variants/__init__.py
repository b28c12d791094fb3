"""Torch builds, and the accelerators, platforms and Pythons that they are made for."""

from torchwheel.variants.accelerator import Accelerator
from torchwheel.variants.archs import Arch, GpuArch, arch_names, parse_archs
from torchwheel.variants.cuda import Cuda
from torchwheel.variants.facts import Provider
from torchwheel.variants.names import CPU, TorchBuild, Variant, plain_name, same_project
from torchwheel.variants.platforms import PLATFORMS, REFERENCE, RUNNING_PYTHON, Platform, host
from torchwheel.variants.rocm import GfxArch, Rocm
from torchwheel.variants.xpu import Xpu
