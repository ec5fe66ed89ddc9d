"""A padded batch, and the masks and positions that follow from lengths."""

from typing import Any, Literal

import numpy as np

from tensorfill._errors import ShapeError
from tensorfill._geometry.batch_layout import AxisRule, BatchLayout, as_side, as_size
from tensorfill._geometry.regions import repeated
from tensorfill._interop import adapter_for, find_adapter, find_destination
from tensorfill._interop.base import Destination
from tensorfill._native import ItemTable
from tensorfill._ops.arguments import read_dtype, read_integers, read_shape, read_size, read_value
from tensorfill._ops.ragged import check_lengths
from tensorfill._ops.shortcuts import shortcut
from tensorfill._registry import KERNELS, find_kernel
from tensorfill._types import Array, DType

_mask_number = KERNELS["mask_number", "cpu"]


def _single_value(value: Any, dtype: DType | None, name: str) -> Array:
    encoded = read_value(value, dtype, "checked", name)
    if encoded.ndim:
        raise ShapeError(f"{name} has shape {encoded.shape}; give one element")
    return encoded


def _spread(
    source: Array, lengths: Array, layout: BatchLayout, padding: Array, staged: Array
) -> None:
    """Place a corner of `source` for each row of `lengths`, with `padding` around it."""
    table = ItemTable.from_corners(source, lengths)
    find_kernel("pad_batch", "cpu", padding.dtype)(staged, table, layout, padding)


def _mask(
    lengths: Array,
    layout: BatchLayout,
    shape: tuple[int, ...],
    destination: Destination,
    dtype: Any,
    keep: Any,
    pad: Any,
) -> Any:
    """`shape` is the layout's, with the batch axis perhaps split into several."""
    kept = _single_value(keep, read_dtype(dtype), "keep")
    padding = _single_value(pad, kept.dtype, "pad")
    destination.check_takes_batches()
    staged = destination.stage(read_shape(shape, kept.itemsize), kept.dtype)
    _spread(
        repeated(kept, layout.shape[1:]), lengths, layout, padding, staged.reshape(layout.shape)
    )
    return destination.publish(staged)


class Batch:
    """What `pad_batch` returns. `values` is the padded tensor, with the batch axis first.

    Masks and positions come from the lengths, so an element that equals the pad value is safe.

    >>> batch = tensorfill.pad_batch([[0, 4], [0]])
    >>> batch.values, batch.mask("int8")
    (array([[0, 4],
           [0, 0]]), array([[1, 1],
           [1, 0]], dtype=int8))
    """

    __module__ = "tensorfill"
    __slots__ = ("_columns", "_destination", "_has_columns", "_lengths", "_plan", "values")

    def __init__(
        self,
        values: Any,
        columns: Array,
        plan: tuple[Any, ...],
        has_columns: bool,
        destination: Destination,
    ) -> None:
        self.values = values
        self._columns = columns
        self._plan = plan  # A BatchLayout's fields, as plain tuples.
        self._has_columns = has_columns
        self._destination = destination
        self._lengths: Any = None

    @property
    def _layout(self) -> BatchLayout:
        shape, rules = self._plan
        return BatchLayout(shape, tuple(map(AxisRule._make, rules)))

    @property
    @shortcut()
    def lengths(self) -> Any:
        """Each item's int64 length after truncation; a column for each axis if `axis` is a tuple.

        >>> tensorfill.pad_batch([[1, 2, 3], [4]], max_length=2, too_long="keep_end").lengths
        array([2, 1])
        """
        if self._lengths is None:
            lengths = self._columns if self._has_columns else self._columns[:, 0]
            self._lengths = self._destination.for_indices().publish(lengths.copy())
        return self._lengths

    def _ragged_axes(self) -> tuple[Array, BatchLayout]:
        """The lengths and the layout without the axes that were not padded."""
        shape, rules = self._layout
        columns = self._columns
        if len(rules) > 1:
            columns = np.ascontiguousarray(columns[:, np.argsort([rule.axis for rule in rules])])
            rules = tuple(sorted(rules))
        return columns, BatchLayout(
            (shape[0], *[shape[rule.axis + 1] for rule in rules]),
            tuple([AxisRule(at, rule.limit, rule.side, False) for at, rule in enumerate(rules)]),
        )

    @shortcut()
    def mask(self, dtype: Any = bool, *, keep: Any = 1, pad: Any = 0) -> Any:
        """`keep` over real elements and `pad` over padding, along the batch and the padded axes.

        >>> tensorfill.pad_batch([[1, 2], [3]]).mask("float32", keep=0, pad="-inf")
        array([[  0.,   0.],
               [  0., -inf]], dtype=float32)
        """
        (shape, rules), destination = self._plan, self._destination
        if len(rules) == 1 and destination.native_kind is not None:
            axis, _, side, _ = rules[0]
            arguments = self._columns[:, 0], shape[axis + 1], dtype, side, keep, pad
            if (mask := _mask_number(*arguments, destination.native_kind == "torch")) is not None:
                return mask
        lengths, layout = self._ragged_axes()
        if destination.native_kind == "numpy":
            destination = find_destination(None, None, dtype)
        return _mask(lengths, layout, layout.shape, destination, dtype, keep, pad)

    @shortcut()
    def positions(self) -> Any:
        """0, 1, 2... over each item's real elements and 0 over its padding, as int64.

        >>> tensorfill.pad_batch([[7, 8]], side="left", length=4).positions()
        array([[0, 0, 0, 1]])
        """
        lengths, layout = self._ragged_axes()
        if len(layout.rules) > 1:
            raise ShapeError(f"positions need a single ragged axis, not {len(layout.rules)}")
        destination = self._destination.for_indices()
        counting = np.arange(layout.rules[0].limit, dtype=np.int64)
        staged = destination.stage(layout.shape, counting.dtype)
        _spread(counting, lengths, layout, np.zeros((), np.int64), staged)
        return destination.publish(staged)

    @shortcut()
    def unpad(self, values: Any = None) -> list[Any]:
        """Views of each item's real elements: of `.values`, or of a model's output for this batch.

        >>> batch = tensorfill.pad_batch([[1, 2], [3]], side="left")
        >>> batch.unpad(batch.values * 10)
        [array([10, 20]), array([30])]
        """
        values = self.values if values is None else values
        layout = self._layout
        shape, expected = adapter_for(values).shape(values), layout.shape
        for axis in (0, *[rule.axis + 1 for rule in layout.rules]):
            if shape[axis : axis + 1] != (expected[axis],):
                raise ShapeError(
                    f"values has shape {shape}, and the batch {expected}; "
                    f"axis {axis} must have the size {expected[axis]}"
                )
        return [values[window] for window in layout.windows(self._columns)]

    def __repr__(self) -> str:
        dtype = adapter_for(self.values).dtype(self.values)
        return f"<Batch of shape {self._layout.shape} and dtype {dtype}>"


def index_mask(batch: Batch) -> Any:
    """The int64 mask, which goes where the batch's lengths do."""
    lengths, layout = batch._ragged_axes()
    return _mask(lengths, layout, layout.shape, batch._destination.for_indices(), np.int64, 1, 0)


@shortcut("sequence_mask_number")
def sequence_mask(
    lengths: Any,
    length: Any = None,
    dtype: Any = bool,
    *,
    side: Literal["right", "left", "center"] = "right",
    keep: Any = 1,
    pad: Any = 0,
) -> Any:
    """Add an axis of size `length` that holds `keep` for each of `lengths`, with `pad` on `side`.

    `length` is the largest of `lengths` by default; longer ones are cut to it.

    >>> tensorfill.sequence_mask([1, 3], dtype="int8")
    array([[1, 0, 0],
           [1, 1, 1]], dtype=int8)
    """
    destination = find_destination(None, None, dtype, lengths if find_adapter(lengths) else None)
    counts = read_integers(lengths, "lengths")
    check_lengths(counts)
    if length is None:
        size = int(counts.max(initial=0))
    else:
        size = as_size(read_size(length, "length"), "length")
    shape = read_shape((*counts.shape, size))
    layout = BatchLayout((counts.size, size), (AxisRule(0, size, as_side(side), False),))
    kept = np.minimum(counts.reshape(-1, 1), size)
    return _mask(kept, layout, shape, destination, dtype, keep, pad)
