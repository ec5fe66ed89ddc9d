"""Writing a planned batch: choose its dtype, read its pad value, and run the right kernel."""

import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np

from tensorfill import _native
from tensorfill._arguments.integers import read_shape
from tensorfill._arguments.targets import announce_write, check_out, write
from tensorfill._arguments.values import check_pad_value, dtype_of_operand, read_value
from tensorfill._backends.cpu.pad import write_items
from tensorfill._batch.converting import convert_items
from tensorfill._batch.dtypes import choose_batch_dtype
from tensorfill._batch.items import Items
from tensorfill._batch.planning import cuts_elements
from tensorfill._batch.reading import read_elements
from tensorfill._batch.tensors import reshaped
from tensorfill._dispatch.fast_paths import enabled
from tensorfill._dispatch.items import check_unchanged
from tensorfill._dispatch.kind import Destination, Kind
from tensorfill._dispatch.route import route
from tensorfill._dispatch.select import host, owner_of, read_data
from tensorfill._errors import FillValueError, ShapeError, UnsupportedError, a_type, advise
from tensorfill._geometry.placement import Placement
from tensorfill._types import Array, Cast, DType, Operand, Shape, Tensor
from tensorfill._values.conversion import fit_value
from tensorfill._values.dtypes import has_holes
from tensorfill._values.inference import GIVE_A_DTYPE, close_dtype, is_open, widen_for
from tensorfill._values.nested import Elements
from tensorfill._values.rounding import check_cast, for_data

# In place of a pad value, for a batch that has no padding.
NO_PADDING = object()


class _DefaultPad(int):
    """A zero that the caller did not give. It stands for the elements' own empty value."""


DEFAULT_PAD = _DefaultPad(0)
_PYTHON_DTYPES = (np.dtype(int), np.dtype(float))


def write_batch(
    items: Items,
    placement: Placement,
    shape: Shape,
    fill_value: Any,
    dtype: DType | None,
    cast: Cast,
    destination: Destination,
    out: Tensor | None = None,
    is_just_read: bool = False,
) -> Tensor:
    """Return the batch's values. `shape` has the placement's elements, perhaps on other axes.

    `is_just_read` says that none of the caller's code has run since the items were read.
    """
    if not is_just_read:
        check_unchanged(items.watched)
    if out is None and items.holder is None and "pad_batch" in enabled:
        values = _try_plain_numbers(items, placement, shape, fill_value, dtype, cast, destination)
        if values is not None:
            return values
    data_cast = cast_for_elements(dtype, cast)
    owner = items.holder or destination.kind
    chosen = _complete_dtype(items, dtype, fill_value, destination.kind)
    if type(fill_value) is _DefaultPad:
        fill_value = _default_pad_value(items, chosen)
    value = _read_pad_value(fill_value, chosen, cast, owner, shape)
    if items.levels and value.ndim >= len(placement.shape):
        raise ShapeError(
            f"fill_value has shape {tuple(value.shape)}",
            "for items that are ragged inside it must broadcast to one innermost sequence, of "
            f"shape {placement.shape[1:]}",
        )
    kind = route(owner, items.holder is None, value)
    try:
        if kind is not host().kind:
            result = _run_where_held(items, placement, value, data_cast, kind, destination)
            result = result if shape is placement.shape else reshaped(result, shape)
            return _deliver(result, kind, destination, out)
        if out is not None:
            return _run_into(out, items, placement, shape, value, data_cast)
        staged = destination.stage(shape, value.dtype)
        return destination.upload(_run_on_host(items, placement, value, data_cast, staged))
    except FillValueError as error:
        if dtype is None:  # No `cast` would let the element change.
            advise(error, GIVE_A_DTYPE)
        raise


def cast_for_elements(dtype: DType | None, cast: Cast) -> Cast:
    """A dtype that the caller did not choose must not change an element, whatever `cast` allows."""
    return "exact" if dtype is None else for_data(cast)


def _complete_dtype(items: Items, dtype: DType | None, fill_value: Any, kind: Kind) -> DType | None:
    """Choose what the caller left open: the dtype, or its width or its unit."""
    if dtype is None:
        if (dtype := choose_batch_dtype(items)) is None:
            return None
        if dtype.kind in "iu":
            return kind.dtype_for(dtype)
    elif is_open(dtype) and len(items.table):
        dtype = close_dtype(dtype, _all_elements(items))
    else:
        return dtype
    return dtype if fill_value is NO_PADDING else widen_for(fill_value, dtype, read_data)


def _all_elements(items: Items) -> Iterator[Array | Elements]:
    sequences = items.as_sequence()
    return (read_elements(items, at, sequences) for at in range(len(sequences)))


def _default_pad_value(items: Items, dtype: DType | None) -> Any:
    """Zero for numbers, and empty text for text. Other objects have no such value."""
    if dtype is None or dtype.kind not in "OSTUV":
        return 0
    if dtype.kind != "O":
        return np.zeros((), dtype)
    types: set[type] = set()
    for each in _all_elements(items):
        types.update(map(type, each.flat))
    for family, value in ((numbers.Number | np.bool, 0), (str, ""), (bytes, b"")):
        if all(issubclass(each, family) for each in types):
            return value
    names = ", ".join(sorted(each.__name__ for each in types)[:6])
    raise FillValueError(
        f"the items hold objects ({names}), which have no default pad value", "pass fill_value"
    )


def _read_pad_value(
    fill_value: Any, dtype: DType | None, cast: Cast, kind: Kind, shape: Shape
) -> Operand:
    if fill_value is NO_PADDING:
        check_cast(cast)
        value = np.zeros((), int if dtype is None else dtype)
    else:
        check_pad_value(fill_value, dtype)
        value = read_value(fill_value, dtype, cast, "fill_value", kind, shape)
    read_shape(shape, dtype_of_operand(value, kind).itemsize)
    return fit_value(value, shape) if value.ndim else value


def _try_plain_numbers(
    items: Items,
    placement: Placement,
    shape: Shape,
    fill_value: Any,
    dtype: DType | None,
    cast: Cast,
    destination: Destination,
) -> Tensor | None:
    """The fast path for a number as the pad value, and a dtype that needs no look at elements.

    Lists take the dtype of their first number, and the kernel fails on any that would change it.
    """
    table, chosen, is_guess = items.table, dtype, False
    if chosen is None:
        dtypes, chosen = table.dtypes, table.first_number_dtype
        if chosen is None and len(dtypes) == 1:
            chosen = dtypes[0]
        # The kernel would not see an element that is cut off, which has a say in the dtype too.
        elif dtypes or chosen is None or cuts_elements(items, placement):
            return None
        else:
            is_guess = True
        if destination.kind.dtype_for(chosen) is not chosen:
            return None
    number = 0 if fill_value is NO_PADDING else fill_value
    if (ready := try_stage(shape, number, chosen, is_guess, cast, destination)) is None:
        return None
    (staged, value), data_cast = ready, cast_for_elements(dtype, cast)
    rows = staged if shape is placement.shape else staged.reshape(placement.shape)
    is_written = _native.write_items(rows, table, placement, value, data_cast, is_guess)
    return destination.upload(staged) if is_written else None


def try_stage(
    shape: Shape,
    fill_value: Any,
    dtype: DType,
    is_guess: bool,
    cast: Cast,
    destination: Destination,
) -> tuple[Array, Array] | None:
    """Return host memory for a batch and its pad value, or None unless that is a plain number."""
    if is_guess and (dtype not in _PYTHON_DTYPES or destination.kind.dtype_for(dtype) is not dtype):
        return None
    value = _native.try_value(0 if type(fill_value) is _DefaultPad else fill_value, dtype, cast)
    if value is None or value.ndim or _native.try_shape(shape, dtype.itemsize) is None:
        return None
    return destination.kind.stage(shape, dtype, destination.device), value


def _try_in_one_pass(
    items: Items, placement: Placement, value: Array, cast: Cast, rows: Array
) -> bool:
    """The fast path in which the CPU's kernel reads lists and converts numbers as it copies."""
    if "pad_batch" not in enabled or not items.watched.is_current():
        return False
    return write_items(rows, items.table, placement, value, cast)


def _run_on_host(
    items: Items, placement: Placement, value: Array, cast: Cast, memory: Array
) -> Array:
    rows = memory if memory.shape == placement.shape else memory.reshape(placement.shape)
    if not _try_in_one_pass(items, placement, value, cast, rows):
        items, placement = convert_items(items, placement, host(), value.dtype, cast)
        written = host().kind.backend.pad_batch(items.as_sequence(), placement, value, rows)
        return memory if written is rows else written.reshape(memory.shape)
    return memory


def _run_into(
    out: Tensor, items: Items, placement: Placement, shape: Shape, value: Array, cast: Cast
) -> Tensor:
    """Anything but a copy can fail halfway, so it is written elsewhere first."""
    dtype, table = value.dtype, items.table
    owner, region = owner_of(out), check_out(out, shape, dtype)
    if (
        table.first_number_dtype is None
        and all(each == dtype for each in table.dtypes)
        and region.kind is host().kind
        and region.memory.flags.c_contiguous
        and not (has_holes(dtype) or table.may_overlap(region.memory))
    ):
        check_unchanged(items.watched)
        announce_write(owner, out, region)
        _run_on_host(items, placement, value.copy(), cast, region.memory)
        return out
    result = _run_on_host(items, placement, value, cast, _native.empty(shape, dtype))
    return _deliver(result, host().kind, host(), out)


def _run_where_held(
    items: Items,
    placement: Placement,
    value: Operand,
    cast: Cast,
    kind: Kind,
    destination: Destination,
) -> Tensor:
    """Have a kind's own kernels place the items: on their device, or else on the result's."""
    if items.holder is not None:
        destination = Destination(kind, kind.devices_of(items.as_sequence(), items.template)[0])
    if not len(items.table):
        return kind.backend.full(placement.shape, value, None, destination.device)
    dtype = dtype_of_operand(value, kind)
    items, placement = convert_items(items, placement, destination, dtype, cast)
    return kind.backend.pad_batch(items.as_sequence(), placement, value, None)


def _deliver(result: Tensor, kind: Kind, destination: Destination, out: Tensor | None) -> Tensor:
    """Bring a finished batch of `kind` to its destination, or into `out`."""
    if out is None:
        if destination.kind is kind:
            return kind.move(result, destination.device)
        values = read_data(result)  # It refuses to leave a gradient behind.
        assert values is not None
        return destination.upload(values.copy())
    check_out(out, kind.shape(result), kind.dtype(result))
    if (owner := owner_of(out)) is kind:
        kind.backend.copy(out, result)
    elif kind.tracing.is_live(result):
        raise UnsupportedError(
            f"out is {a_type(out)}, which would lose the items' gradient or trace",
            f"give a {kind.name} tensor",
        )
    else:
        write(owner, out, kind.to_numpy(result))
    return out
