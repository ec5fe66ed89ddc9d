"""The C++ core. __init__.pyi lists and documents it."""

from tensorfill._native.tensorfill_core import *  # noqa: F403
