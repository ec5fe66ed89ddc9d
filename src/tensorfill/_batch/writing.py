"""Writing a planned batch: choose its dtype, and have the CPU or the items' back end run it."""

from typing import Any

import numpy as np

from tensorfill import _native
from tensorfill._arguments.reading import dtype_of_operand, read_shape, read_value
from tensorfill._arguments.targets import announce_write, check_out, write
from tensorfill._backends.cpu.pad import write_items
from tensorfill._batch.converting import Converter, choose_batch_dtype
from tensorfill._batch.reading import BatchItems
from tensorfill._dispatch.backend import Destination
from tensorfill._dispatch.fast_paths import enabled
from tensorfill._dispatch.select import backend_of, host
from tensorfill._errors import FillValueError, UnsupportedError, a_type
from tensorfill._geometry.placement import Placement
from tensorfill._types import Array, Cast, DType, Operand, Shape, Tensor
from tensorfill._values.conversion import fit_value
from tensorfill._values.dtypes import has_holes
from tensorfill._values.inference import close_dtype, is_open
from tensorfill._values.rounding import check_cast, for_data

_PYTHON_DTYPES = (np.dtype(int), np.dtype(float))


def assemble(
    items: BatchItems,
    placement: Placement,
    fill_value: Any,
    dtype: DType | None,
    cast: Cast,
    destination: Destination,
    out: Tensor | None = None,
) -> Tensor:
    """Return the batch's values. With `out`, the destination is its own."""
    if items.runs:
        items.check_runs_unmoved()
    if out is None and items.backend is None and "pad_batch" in enabled:
        values = _try_on_host(items, placement, fill_value, dtype, cast, destination)
        if values is not None:
            return values
    check_cast(cast)
    # A dtype that the caller did not choose must not change an element, whatever `cast` allows.
    data_cast: Cast = "exact" if dtype is None else for_data(cast)
    if dtype is None:
        dtype = choose_batch_dtype(items, fill_value)
        if dtype is not None and dtype.kind in "iu":
            dtype = destination.backend._dtype_for(dtype)
    elif is_open(dtype) and len(items):
        dtype = close_dtype(dtype, map(items.elements, range(len(items))))
        dtype = _wide_enough(dtype, fill_value, cast)
    value = _read_pad_value(
        fill_value, dtype, cast, placement, items.backend or destination.backend
    )
    items.check_runs_unmoved()
    try:
        if not isinstance(value, np.ndarray) and items.backend is None:
            # Only its own back end keeps the pad value's gradient.
            items.backend = destination.backend
            return _run_where_held(
                items, placement, value, data_cast, destination, destination, out
            )
        if items.backend is not None:
            place = Destination(items.backend, items.device())
            return _run_where_held(items, placement, value, data_cast, place, destination, out)
        return _run_on_host(items, placement, value, data_cast, destination, out)
    except FillValueError as error:
        if data_cast == cast or data_cast != "exact":
            raise
        raise FillValueError(f"{str(error).partition(';')[0]}; give a dtype") from None


def _try_on_host(
    items: BatchItems,
    placement: Placement,
    fill_value: Any,
    dtype: DType | None,
    cast: Cast,
    destination: Destination,
) -> Tensor | None:
    """The fast path, for a number as the pad value and a dtype that needs no look at elements."""
    table, items_dtype, is_guess = items.table, None, False
    if dtype is None:
        dtypes, items_dtype = table.dtypes, table.first_number_dtype
        if items_dtype is None and len(dtypes) == 1:
            items_dtype = dtypes[0]
        elif dtypes or items_dtype is None or _cuts(items, placement):
            return None
        else:
            is_guess = True
    ready = stage_for_fast_path(
        placement.shape, fill_value, dtype, items_dtype, is_guess, cast, destination
    )
    if ready is None:
        return None
    staged, value, data_cast = ready
    if _native.write_items(staged, table, placement, value, data_cast, is_guess) != []:
        return None
    return destination.backend.upload(staged, destination.device)


def stage_for_fast_path(
    shape: Shape,
    fill_value: Any,
    dtype: DType | None,
    items_dtype: Any,
    is_guess: bool,
    cast: Cast,
    destination: Destination,
) -> tuple[Array, Array, Cast] | None:
    """Return host memory for a batch, its pad value and the cast for its elements, or None.

    Without a `dtype`, `items_dtype` is used. With `is_guess`, that is only the dtype of the first
    number in the lists. Guessing saves a pass over their elements, and the kernel fails on any
    that would have changed the dtype.
    """
    backend, device = destination
    data_cast: Cast = "exact" if dtype is None else for_data(cast)
    if dtype is None:
        dtype = items_dtype
        if (is_guess and dtype not in _PYTHON_DTYPES) or backend._dtype_for(dtype) is not dtype:
            return None
    value = _native.try_value(fill_value, dtype, cast)
    if value is None or value.ndim or _native.try_shape(shape, dtype.itemsize) is None:
        return None
    return backend._stage(shape, dtype, device), value, data_cast


def _cuts(items: BatchItems, placement: Placement) -> bool:
    """Elements that are cut off have a say in the dtype, and the kernel would not see them."""
    for axis, lengths, _, _ in placement.axes:
        if lengths.tobytes() != items.extents(axis).tobytes():
            return placement.packing is None or lengths.sum() != items.extents(axis).sum()
    return False


def _wide_enough(dtype: DType, fill_value: Any, cast: Cast) -> DType:
    """A text width that the caller left open holds the pad value too."""
    if dtype.kind not in "US" or fill_value is None:
        return dtype
    needed = read_value(fill_value, np.dtype(f"{dtype.byteorder}{dtype.kind}"), cast).dtype
    return needed if needed.itemsize > dtype.itemsize else dtype


def _read_pad_value(
    fill_value: Any, dtype: DType | None, cast: Cast, placement: Placement, backend: Any
) -> Operand:
    if fill_value is None and (dtype is None or not dtype.hasobject):
        raise FillValueError(
            "the pad value is unset (None); pass one. A tokenizer without a pad token, such as "
            "GPT-2's, usually pads with its eos_token_id"
        )
    value = read_value(fill_value, dtype, cast, "fill_value", backend, placement.shape)
    read_shape(placement.shape, dtype_of_operand(value, backend).itemsize)
    return fit_value(value, placement.shape) if value.ndim else value


def _write_on_host(
    items: BatchItems, placement: Placement, value: Array, cast: Cast, staged: Array
) -> Array:
    """The kernel converts numbers as it copies. Python converts the items that it fails on."""
    if "pad_batch" in enabled:
        failed = write_items(staged, items.table, placement, value, cast)
        if failed:
            converted, moved = Converter(items, placement, host(), value.dtype, cast).convert(
                failed
            )
            failed = write_items(staged, converted.table, moved, value, cast)
        if failed == []:
            return staged
    items, placement = Converter(items, placement, host(), value.dtype, cast).convert()
    result: Array = host().backend.pad_batch(items, placement, value, staged)
    return result


def _run_on_host(
    items: BatchItems,
    placement: Placement,
    value: Array,
    cast: Cast,
    destination: Destination,
    out: Tensor | None,
) -> Tensor:
    shape, dtype, table = placement.shape, value.dtype, items.table
    if out is None:
        staged = destination.backend._stage(shape, dtype, destination.device)
        written = _write_on_host(items, placement, value, cast, staged)
        return destination.backend.upload(written, destination.device)
    owner, region = backend_of(out), check_out(out, shape, dtype)
    # Anything but a copy can fail halfway, so it is assembled elsewhere first.
    if (
        table.first_number_dtype is None
        and all(each == dtype for each in table.dtypes)
        and region.backend is host().backend
        and region.memory.flags.c_contiguous
        and not (has_holes(dtype) or table.may_overlap(region.memory))
    ):
        announce_write(owner, out, region)
        region.backend.pad_batch(items, placement, value.copy(), region.memory)
    else:
        assembled = _write_on_host(items, placement, value, cast, _native.empty(shape, dtype))
        check_out(out, shape, dtype)
        write(owner, out, assembled)
    return out


def _run_where_held(
    items: BatchItems,
    placement: Placement,
    value: Operand,
    cast: Cast,
    place: Destination,
    destination: Destination,
    out: Tensor | None,
) -> Tensor:
    """Have the back end that holds the items place them, and only then move the result."""
    backend = place.backend
    dtype = dtype_of_operand(value, backend)
    if out is not None:
        check_out(out, placement.shape, dtype)
    if not len(items):
        result = backend.full(placement.shape, value, None, place.device)
    else:
        if not (items.are_alike() and items.table.dtypes == [dtype]):
            items, placement = Converter(items, placement, place, dtype, cast).convert()
        result = backend.pad_batch(items, placement, value, None)
    if out is None:
        if destination.backend is backend:
            return backend._move(result, destination.device)
        return destination.backend.upload(backend.to_numpy(result).copy(), destination.device)
    if (owner := backend_of(out)) is backend:
        backend.copy(out, result)
    elif backend._is_live(result):
        raise UnsupportedError(
            f"out is {a_type(out)}, which would lose the items' gradient or trace; "
            f"give a {backend.name} tensor"
        )
    else:
        write(owner, out, backend.to_numpy(result))
    return out
