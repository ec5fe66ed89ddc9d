"""Containers, which are read and have no kernels."""

from tensorfill._sources import arrow  # noqa: F401
