"""Kernels and back ends from outside the package. docs/extending.md is the guide.

A package can also declare a `Backend`, or its class, under the entry point group
"tensorfill.backends".
"""

from tensorfill._dispatch.backend import Backend
from tensorfill._registration import Registration, register_backend, register_kernel

__all__ = ["Backend", "Registration", "register_backend", "register_kernel"]
