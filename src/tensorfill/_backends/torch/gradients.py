"""Gradients for a batch that the CPU kernel padded, out of autograd's sight."""

from typing import Any

import torch

from tensorfill._backends.torch.tensors import Tensor


class _PadRows(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, done: tuple[Tensor, list[int]], *items: Tensor) -> Tensor:
        padded, context.sizes = done  # In a tuple, or autograd would take it for an input.
        return padded

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows = gradient.reshape(sum(context.sizes), *gradient.shape[2:])
        return None, *rows.split_with_sizes(context.sizes)[1::2]


def can_attach() -> bool:
    """torch.func would need rules of its own for the function."""
    return not torch._C._are_functorch_transforms_active()


def attach(padded: Tensor, items: list[Tensor], lengths: list[int], gaps: list[int]) -> Tensor:
    """`padded` holds whole items, with `gaps` rows before, between and after them."""
    sizes = gaps + lengths
    sizes[::2], sizes[1::2] = gaps, lengths
    return _PadRows.apply((padded, sizes), *items)
