"""Torch builds, and the accelerators, platforms and Pythons that they are made for."""
