"""The kernels. Importing a back end only declares them, and must not import its framework."""

from tensorfill._backends import cpu, torch

__all__ = ["cpu", "torch"]
