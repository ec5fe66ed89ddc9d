"""From uneven items to one padded tensor."""

import importlib
from functools import cache
from typing import Any, Literal

import numpy as np

from tensorfill._errors import FillValueError, ShapeError, UnsupportedError
from tensorfill._geometry.batch_layout import BatchLayout, PadOptions, plan_layout, read_options
from tensorfill._geometry.regions import Region
from tensorfill._interop import adapter_for, find_destination
from tensorfill._interop.base import HOST, Destination
from tensorfill._native import ItemTable
from tensorfill._ops.arguments import read_dtype, read_shape, read_value
from tensorfill._ops.batch import Batch
from tensorfill._ops.batch_elements import all_dtypes, converted_table
from tensorfill._ops.batch_items import BatchItems
from tensorfill._ops.fill import write
from tensorfill._ops.pad import check_out
from tensorfill._ops.shortcuts import shortcut
from tensorfill._registry import KERNELS, find_kernel
from tensorfill._types import Array, Cast, DType
from tensorfill._values.conversion import fit_value
from tensorfill._values.dtypes import has_holes
from tensorfill._values.inference import close_dtype, common_dtype, is_open
from tensorfill._values.rounding import check_cast

Side = Literal["right", "left", "center"]

_pad_batch_number = KERNELS["pad_batch_number", "cpu"]


@shortcut()
def pad_batch(
    items: Any,
    /,
    fill_value: Any = 0,
    dtype: Any = None,
    *,
    axis: int | tuple[int, ...] = 0,
    side: Side | tuple[Side, ...] = "right",
    length: int | tuple[int | None, ...] | None = None,
    max_length: int | tuple[int | None, ...] | None = None,
    multiple_of: int | tuple[int, ...] = 1,
    too_long: Literal["raise", "keep_start", "keep_end"] = "raise",
    like: Any = None,
    device: Any = None,
    out: Any = None,
    cast: Cast = "checked",
) -> Batch:
    """Stack items that differ in size along `axis`, with `fill_value` on their `side`.

    `items` is an iterable of lists, arrays or tensors, a Ragged, an Arrow list array or a jagged
    torch tensor. The padded size is `length`, or else the longest item, capped at `max_length`
    and rounded up to `multiple_of`. With several axes, each option is one value or one per axis.

    >>> batch = tensorfill.pad_batch([[5, 6, 7], [8]], -1, side="left", multiple_of=4)
    >>> batch.values
    array([[-1,  5,  6,  7],
           [-1, -1, -1,  8]])
    >>> batch.lengths
    array([3, 1])
    """
    options = read_options(axis, side, length, max_length, multiple_of, too_long)
    chosen = None if dtype is None else read_dtype(dtype)
    # A small batch would spend most of its time in BatchItems.
    is_listed = type(items) in (list, tuple) and out is None
    if is_listed and (table := ItemTable.from_sequence(items, None)) is not None:
        destination = find_destination(like, device, dtype, table.first_tensor())
        destination.check_takes_batches()
        batch = _pad_natively(table, fill_value, chosen, options, destination, cast)
        if batch is not None:
            return batch
        source = BatchItems(items, chosen)
        return _pad_by_rule(source, fill_value, chosen, options, destination, cast, None)
    if is_listed and (table := ItemTable.from_alike_tensors(items)) is not None:
        destination = find_destination(like, device, dtype, items[0])
        joined: Batch | None = _torch_batch().pad_alike_tensors(
            list(items), table, fill_value, chosen, options, destination, cast
        )
        if joined is not None:
            return joined
    if out is not None:
        if like is not None or device is not None:
            raise UnsupportedError("out decides the kind and the device; leave like and device out")
        if chosen is None:
            chosen = adapter_for(out).dtype(out)
    source = BatchItems(items, chosen)
    if out is None:
        destination = find_destination(like, device, dtype, source.model)
    else:
        destination = find_destination(out, None)
    return pad_items(source, fill_value, chosen, options, destination, cast, out)


@cache
def _torch_batch() -> Any:
    """Importing it imports torch."""
    return importlib.import_module(f"{__package__}.torch_batch")


def _pad_natively(
    table: ItemTable,
    number: Any,
    dtype: DType | None,
    options: PadOptions,
    destination: Destination,
    cast: Cast,
) -> Batch | None:
    stage = None if destination is HOST else destination.stage
    if (done := _pad_batch_number(table, options, number, dtype, cast, stage)) is None:
        return None
    staged, lengths, plan = done
    return Batch(destination.publish(staged), lengths, plan, options.has_columns, destination)


def pad_items(
    source: BatchItems,
    fill_value: Any,
    dtype: DType | None,
    options: PadOptions,
    destination: Destination,
    cast: Cast,
    out: Any = None,
) -> Batch:
    destination.check_takes_batches()
    if out is None and not source.needs_torch:
        batch = _pad_natively(source.table, fill_value, dtype, options, destination, cast)
        if batch is not None:
            return batch
    return _pad_by_rule(source, fill_value, dtype, options, destination, cast, out)


def _pad_by_rule(
    source: BatchItems,
    fill_value: Any,
    dtype: DType | None,
    options: PadOptions,
    destination: Destination,
    cast: Cast,
    out: Any,
) -> Batch:
    table, needs_torch = source.table, source.needs_torch
    check_cast(cast)
    count, rank, smallest, largest, dtypes, first_number = table.summary()
    if count == 0 and source.segments:
        flat, flat_axis = source.segments[0][0], source.run_axis
        smallest = largest = (*flat.shape[:flat_axis], 0, *flat.shape[flat_axis + 1 :])
        rank, dtypes = flat.ndim, (flat.dtype,)
    layout = plan_layout(
        count, rank, smallest, largest, options, lambda: list(map(table.shape, range(count)))
    )
    if dtype is None and (found := all_dtypes(source, dtypes)):
        dtype = common_dtype(found)
    elif dtype is not None and is_open(dtype) and count:
        dtype = close_dtype(dtype, map(source.elements, range(count)))
    value = _pad_value(fill_value, dtype, cast, layout)
    if source.model is not None and not (needs_torch or source.segments):
        source.table = source.table_with({})  # An __index__ read above may have moved a tensor.
    region = None if out is None else check_out(out, layout.shape, value.dtype)

    if needs_torch:
        result = _torch_batch().pad_with_torch(source, layout, value, cast, destination, out)
    elif region is None:
        result = destination.publish(_assemble(source, layout, value, cast, destination))
    else:
        is_copy = first_number is None and all(each == value.dtype for each in dtypes)
        _assemble_into(out, region, source, layout, value, cast, is_copy)
        result = out
    plan = layout.shape, tuple(map(tuple, layout.rules))
    return Batch(result, table.lengths(layout.rules), plan, options.has_columns, destination)


def _pad_value(fill_value: Any, dtype: DType | None, cast: Cast, layout: BatchLayout) -> Array:
    if fill_value is None and (dtype is None or not dtype.hasobject):
        raise FillValueError(
            "the pad value is unset (None); pass one. A tokenizer without a pad token, such as "
            "GPT-2's, usually pads with its eos_token_id"
        )
    value = read_value(fill_value, dtype, cast)
    read_shape(layout.shape, value.itemsize)
    return fit_value(value, layout.shape) if value.ndim else value


def _assemble(
    source: BatchItems, layout: BatchLayout, value: Array, cast: Cast, destination: Destination
) -> Array:
    kernel = find_kernel("pad_batch", "cpu", value.dtype)
    staged = destination.stage(layout.shape, value.dtype)
    if declined := kernel(staged, source.table, layout, value, cast):
        table = converted_table(source, declined, layout, value.dtype, cast)
        if declined := kernel(staged, table, layout, value, cast):
            raise ShapeError(f"item {declined[0]} changed while the batch was being read")
    return staged


def _assemble_into(
    out: Any,
    region: Region,
    source: BatchItems,
    layout: BatchLayout,
    value: Array,
    cast: Cast,
    is_copy: bool,
) -> None:
    """Anything but a plain copy can fail halfway, so it is assembled elsewhere first."""
    adapter, memory = adapter_for(out), region.memory
    if (
        is_copy
        and region.backend == "cpu"
        and memory.flags.c_contiguous
        and not (has_holes(region.dtype) or source.table.may_overlap(memory))
    ):
        kernel = find_kernel("pad_batch", "cpu", value.dtype)
        kernel(np.asarray(memory), source.table, layout, value.copy())
        adapter.written(out, region)
    else:
        assembled = _assemble(source, layout, value, cast, HOST)
        write(adapter, out, check_out(out, layout.shape, value.dtype), assembled)
