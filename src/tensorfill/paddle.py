"""Paddle's fill operators, with its attribute names, precedence and dtype codes.

Values follow `cast="truncate"`. Paddle itself is not needed.
"""

from tensorfill._paddle import fill_constant, fill_constant_batch_size_like

__all__ = ["fill_constant", "fill_constant_batch_size_like"]
