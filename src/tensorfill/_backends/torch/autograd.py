"""The CPU's kernels under eager autograd, forward and backward.

The kernels write host memory out of autograd's sight, and a Function joins the result to its input.
Each backward pass is again such a call, so it has derivatives of its own. Where a gradient is not
plain host memory, as under vmap or a tracer, it goes through torch's operators.
"""

import math
import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from tensorfill import _native
from tensorfill._backends.cpu.backend import CPU
from tensorfill._backends.cpu.backend import KIND as HOST
from tensorfill._backends.cpu.fill import try_select
from tensorfill._backends.torch import memory, private, tensors
from tensorfill._backends.torch.tracing import TRACING
from tensorfill._dispatch.selections import Masked, Selection, mask_condition
from tensorfill._geometry.borders import EdgeMode, border_sources, source_indices
from tensorfill._geometry.regions import interior, memory_order, padded_shape, without_repeats
from tensorfill._types import Array, Operand, Shape, Tensor, Widths

# A constant pad is one operator of torch. It is the quicker way until the result is large enough
# for recycled memory to save its page faults.
MIN_ELEMENTS = 1 << 20
# The indices of a wider padding are too large to keep, and take little of its time.
_MAX_CACHED_WIDTH = 4096
_SUMMED_DTYPES = (torch.bfloat16, torch.float32, torch.float64)


def _view(x: Tensor) -> Array | None:
    """The memory of a plain CPU tensor that no more than eager autograd follows."""
    return None if private.is_intercepted() else tensors.READER.view(x, False)


def _tracked_view(x: Tensor, min_elements: int) -> Array | None:
    # A traced size is no int, and comparing it would tie the graph to its value.
    is_large = x.requires_grad and type(count := x.numel()) is int and count >= min_elements
    return _view(x) if is_large else None


def _new(shape: Shape, like: Array, axes: Shape | None) -> Array:
    """Torch never resizes what has a gradient, so all large results may be in recycled memory."""
    if math.prod(shape) * like.itemsize >= _native.LARGE_BYTES:
        return _native.empty(shape, like.dtype, axes)
    return memory.new_on_host(shape, like.dtype, axes)


class _Linear(torch.autograd.Function):  # type: ignore[misc]
    """Joins a result to `x`, given the function that takes its gradient to that of `x`."""

    @staticmethod
    def forward(context: Any, x: Tensor, done: tuple[Tensor, Callable[..., Tensor]]) -> Tensor:
        result, context.pull_back = done  # In a tuple, or autograd would take it for an input.
        if result is x:
            context.mark_dirty(x)
        return result

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        pull_back = context.pull_back
        # Dynamo would turn the NumPy calls into torch's, and cannot follow the kernels.
        if "torch._dynamo" in sys.modules and (
            torch.compiler.is_dynamo_compiling() or private.is_hooking_frames()
        ):
            pull_back = torch.compiler.disable(pull_back)
        return pull_back(gradient), None


_apply = private.direct_apply(_Linear)


def _joined(x: Tensor, staged: Array, pull_back: Callable[[Tensor], Tensor]) -> Tensor:
    result = memory.as_tensor(staged)
    is_tracked = x.requires_grad and torch.is_grad_enabled()
    return _apply(x, (result, pull_back)) if is_tracked else result


# Fills. The gradient of one is a copy of the result's, with zeros in the same places.


def _kept(selection: Selection, value: Operand) -> Selection | None:
    """The selection on the host, and safe from later changes. None if the kernels cannot go on."""
    if type(value) is not np.ndarray:
        return None
    if not isinstance(selection, Masked):
        return selection if selection.is_on_host else None
    mask = selection.mask if selection.is_on_host else _view(selection.mask)
    return None if mask is None else Masked(without_repeats(mask).copy("K"))


def _zeroing(selection: Selection, source_shape: Shape) -> Callable[[Tensor], Tensor]:
    def pull_back(gradient: Tensor) -> Tensor:
        shape = tuple(gradient.shape)
        if (source := _view(gradient)) is not None:
            zeroed = _copy(gradient, source, shape, np.zeros((), source.dtype), selection)
        else:
            chosen = mask_condition(CPU, TRACING, selection.host_mask(shape), gradient.device)
            zeroed = torch.where(chosen, 0, gradient)
        return zeroed if shape == source_shape else zeroed.sum_to_size(source_shape)

    return pull_back


def _copy(x: Tensor, source: Array, shape: Shape, value: Array, selection: Selection) -> Tensor:
    axes = (
        None
        if source.flags.c_contiguous
        else memory_order(source.shape, source.strides, len(shape))
    )
    staged = _new(shape, source, axes)
    HOST.write_copy(staged, source, value, selection)
    return _joined(x, staged, _zeroing(selection, source.shape))


def try_filled_copy(x: Tensor, shape: Shape, value: Operand, selection: Selection) -> Tensor | None:
    """The fast path of a copying fill, for a CPU tensor that requires grad."""
    source = _tracked_view(x, 0)
    if source is None or (kept := _kept(selection, value)) is None:
        return None
    return _copy(x, source, shape, value, kept)


def try_masked_copy(x: Tensor, value: Array, where: Any) -> Tensor | None:
    """The fast path of `fill(copy=True)`: a dense CPU tensor, one value and a boolean mask."""
    source = _view(x)
    mask: Any = tensors.READER.view(where, False) if type(where) is torch.Tensor else where
    if (
        source is None
        or not source.flags.c_contiguous
        or not _native.can_select(source, value, mask)
    ):
        return None
    if x.requires_grad:
        return _copy(x, source, source.shape, value, Masked(without_repeats(mask).copy("K")))
    staged = memory.stage(source.shape, source.dtype, memory.CPU, None)
    return memory.as_tensor(staged) if try_select(staged, source, value, mask) else None


def try_masked_write(x: Tensor, value: Array, where: Any) -> bool:
    """The fast path of `fill`, for a CPU tensor that is computed from one that requires grad."""
    mask: Any = tensors.READER.view(where, False) if type(where) is torch.Tensor else where
    if mask is None or x.is_leaf or private.views_a_leaf(x):
        return False
    return _native.can_fill(_view(x), value, mask) and try_write_tracked(x, value, Masked(mask))


def try_write_tracked(x: Tensor, value: Operand, selection: Selection) -> bool:
    """The fast path of a fill in place, for a CPU tensor that requires grad."""
    target = _tracked_view(x, 0)
    if target is None or (kept := _kept(selection, value)) is None:
        return False
    if np.may_share_memory(value, target):
        value = value.copy()
    if not torch.is_grad_enabled():
        torch.autograd.graph.increment_version(x)
    elif private.may_be_written(x):
        _apply(x, (x, _zeroing(kept, target.shape)))
    else:
        return False
    kept.write(CPU, HOST.tracing, target, value)
    return True


# Pads. The gradient is the middle of the result's, plus that of each copy in the padding.


def try_pad_tracked(x: Tensor, widths: Widths, value: Operand) -> Tensor | None:
    """The fast path of a constant pad, for a large CPU tensor that requires grad."""
    source = _tracked_view(x, MIN_ELEMENTS)
    if source is None or type(value) is not np.ndarray:
        return None
    staged = _new(padded_shape(source.shape, widths), source, memory.channels_last_axes(x))
    inside = interior(source.shape, widths)
    return _joined(x, CPU.pad(source, widths, value, staged), lambda gradient: gradient[inside])


def try_pad_edges_tracked(x: Tensor, widths: Widths, mode: EdgeMode) -> Tensor | None:
    """The fast path of a copying pad, for a CPU tensor that requires grad.

    Torch has no one operator for these modes at any rank, so this is quicker at every size.
    """
    source = _tracked_view(x, 1)
    return None if source is None or not widths else _pad_edges(x, source, widths, mode)


def _pad_edges(x: Tensor, source: Array, widths: Widths, mode: EdgeMode) -> Tensor:
    shape = source.shape  # The backward pass must not keep `source`, and with it `x`, alive.
    staged = _new(padded_shape(shape, widths), source, memory.channels_last_axes(x))
    CPU.pad_edges(source, widths, mode, staged)
    return _joined(x, staged, lambda gradient: _fold(gradient, shape, widths, mode))


def _sources(shape: Shape, widths: Widths, mode: EdgeMode) -> list[Array]:
    return [border_sources(size, *pair, mode) for size, pair in zip(shape, widths, strict=True)]


_cached_sources = lru_cache(maxsize=64)(_sources)


def _fold(gradient: Tensor, shape: Shape, widths: Widths, mode: EdgeMode) -> Tensor:
    is_narrow = max(map(sum, widths)) <= _MAX_CACHED_WIDTH
    sources = (_cached_sources if is_narrow else _sources)(shape, widths, mode)
    if gradient.dtype is torch.float16:
        return _fold(gradient.float(), shape, widths, mode).half()
    is_summed = gradient.dtype in _SUMMED_DTYPES or gradient.dtype in (torch.cfloat, torch.cdouble)
    padded = _view(gradient) if is_summed else None
    if padded is None or not padded.flags.aligned:
        return _fold_by_operators(gradient, widths, sources)
    axes = memory.channels_last_axes(gradient)
    staged, order = _new(shape, padded, axes), axes or tuple(range(len(shape)))
    target, padded = staged.transpose(order), padded.transpose(order)
    if not padded.flags.c_contiguous:
        padded = CPU.full(padded.shape, padded, None, None)
    befores, sources = [widths[axis][0] for axis in order], [sources[axis] for axis in order]
    if gradient.is_complex():
        target, padded = (each[..., None].view(each.real.dtype) for each in (target, padded))
        befores, sources = [*befores, 0], [*sources, np.zeros(0, np.int64)]
    _native.fold_edges(target, padded, tuple(befores), sources)
    return _joined(gradient, staged, lambda second: _unfold(second, widths, mode))


def _fold_by_operators(gradient: Tensor, widths: Widths, sources: list[Array]) -> Tensor:
    for axis, (before, after) in enumerate(widths):
        if before or after:
            size = gradient.shape[axis] - before - after
            leading, middle, trailing = gradient.split_with_sizes([before, size, after], axis)
            indices = TRACING.constant(sources[axis], gradient.device)
            gradient = middle.index_add(axis, indices, TRACING.concat([leading, trailing], axis))
    return gradient


def _unfold(x: Tensor, widths: Widths, mode: EdgeMode) -> Tensor:
    """The gradient of a fold is the pad again."""
    if (source := _view(x)) is not None:
        return _pad_edges(x, source, widths, mode)
    for axis, (size, (before, after)) in enumerate(zip(x.shape, widths, strict=True)):
        indices = source_indices(np.arange(-before, size + after), size, mode)
        x = x.index_select(axis, TRACING.constant(indices, x.device))
    return x
