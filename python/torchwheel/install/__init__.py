"""Getting the right torch, and other packages, into a venv."""

from torchwheel.install.installer import Installer
from torchwheel.install.locate import find_floor, find_torch
from torchwheel.install.uv import Uv
from torchwheel.install.venv import Venv
