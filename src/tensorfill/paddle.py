"""Paddle's fill functions and operators, with its signatures, precedence and dtype codes.

Values follow `cast="truncate"`. A result is a Paddle tensor if an input is one, and Paddle is not
needed otherwise.
"""

from tensorfill._paddle import fill_constant, fill_constant_batch_size_like, full, full_like

__all__ = ["fill_constant", "fill_constant_batch_size_like", "full", "full_like"]
