"""From uneven items to one padded tensor."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Unpack, overload

from tensorfill._arguments.values import read_dtype
from tensorfill._batch.nesting import read_items
from tensorfill._batch.options import BatchKeywords, read_options
from tensorfill._batch.pipeline import pad_items
from tensorfill._batch.result import Batch
from tensorfill._batch.short_lists import try_pad_lists
from tensorfill._batch.writing import DEFAULT_PAD
from tensorfill._dispatch.select import destination_of, find_destination, owner_of
from tensorfill._errors import UnsupportedError
from tensorfill._frameworks.entry import traceable
from tensorfill._runtime.settings import enter_worker
from tensorfill._types import Array, Cast, NumpyDType, Side, TensorT, TooLong

if TYPE_CHECKING:
    from tensorfill._frameworks.torch.types import TorchLike, TorchTensor


@overload
def pad_batch(
    items: Iterable[TensorT],
    /,
    fill_value: Any = 0,
    dtype: NumpyDType = None,
    **options: Unpack[BatchKeywords],
) -> Batch[TensorT]: ...
@overload
def pad_batch(
    items: Iterable[Sequence[Any]],
    /,
    fill_value: Any = 0,
    dtype: NumpyDType = None,
    **options: Unpack[BatchKeywords],
) -> Batch[Array]: ...
@overload
def pad_batch(
    items: Any,
    /,
    fill_value: Any = 0,
    dtype: Any = None,
    *,
    like: "TorchLike",
    device: Any = None,
    **options: Unpack[BatchKeywords],
) -> "Batch[TorchTensor]": ...
@overload
def pad_batch(
    items: Any,
    /,
    fill_value: Any = 0,
    dtype: Any = None,
    *,
    like: Any = None,
    device: Any = None,
    out: Any = None,
    **options: Unpack[BatchKeywords],
) -> Batch[Any]: ...
@traceable
def pad_batch(
    items: Any,
    /,
    fill_value: Any = DEFAULT_PAD,
    dtype: Any = None,
    *,
    axis: int | tuple[int, ...] = 0,
    side: Side | tuple[Side, ...] = "right",
    length: int | tuple[int | None, ...] | None = None,
    max_length: int | tuple[int | None, ...] | None = None,
    multiple_of: int | tuple[int, ...] = 1,
    buckets: Sequence[int] | tuple[Sequence[int] | None, ...] | None = None,
    too_long: TooLong = "raise",
    rows: int | Sequence[int] | None = None,
    like: Any = None,
    device: Any = None,
    out: Any = None,
    cast: Cast = "checked",
) -> Batch[Any]:
    """Stack items that differ in size along `axis`, with `fill_value` on their `side`.

    With several axes, each option from `side` to `buckets` is one value or one for each axis.
    With ``axis=(0, 1, ...)`` an item may be ragged inside, as a list of sentences is. Each inner
    list is then padded and cut on its own, `lengths` gives each item's bounding box, and `mask`
    is exact. Each axis after the first takes in one more level of a `Ragged`.

    Parameters
    ----------
    items : iterable of lists, arrays or tensors
        Or a `Ragged`, a list column of any library that exports Arrow, or a jagged torch tensor.
    fill_value : scalar or array-like, default 0
        The pad value, which for text is "" by default. It broadcasts to the batch.
    dtype : dtype, optional
        By default all items decide together, and no element changes.
    axis : int or tuple of int, default 0
        The items' axis that varies. All others must agree.
    side : {"right", "left", "center"}, default "right"
        Where the padding goes.
    length : int, optional
        The padded size. By default the longest item's, after the next three options.
    max_length : int, optional
        The most elements that an item may keep.
    multiple_of : int, default 1
        The padded size is rounded up to this.
    buckets : sequence of int, optional
        Rising sizes, of which the smallest that holds the longest item is taken.
    too_long : {"raise", "keep_start", "keep_end"}, default "raise"
        What happens to an item over `length`, `max_length` or the last bucket.
    rows : int or sequence of int, optional
        Empty rows are added up to this count, so that a compiler sees one shape for each bucket.
        With `buckets` it may be one number for each. `lengths` and `unpad` cover the items only.
    like, device : optional
        The kind of result and its place, as for `full`. By default those of the items.
    out : tensor, optional
        Of exactly the result's shape. Its dtype is then the default.
    cast : {"checked", "exact", "truncate", "saturate"}, default "checked"
        What may happen to the pad value, and to elements that `dtype` cannot hold exactly.

    Returns
    -------
    Batch
        Its `values` have the batch axis first.

    Raises
    ------
    ShapeError
        The items disagree on a fixed axis, one is too long, there are more than `rows`, or an
        option is wrong.
    FillValueError
        The dtype cannot hold an element or the pad value, or an Arrow column has a null.
    TargetError
        `out` is read-only or of another dtype.
    UnsupportedError
        `items` is not a collection of sequences, or the kind of result lacks the dtype.

    Examples
    --------
    >>> batch = tensorfill.pad_batch([[5, 6, 7], [8]], -1, side="left", multiple_of=4)
    >>> batch.values
    array([[-1,  5,  6,  7],
           [-1, -1, -1,  8]])
    >>> batch.lengths
    array([3, 1])
    >>> tensorfill.pad_batch([[[1, 2], [3]], [[4]]], axis=(0, 1)).values.tolist()
    [[[1, 2], [3, 0]], [[4, 0], [0, 0]]]
    """
    enter_worker()
    options = read_options(axis, side, length, max_length, multiple_of, buckets, too_long, rows)
    chosen = None if dtype is None else read_dtype(dtype)
    if out is not None:
        if like is not None or device is not None:
            raise UnsupportedError(
                "out decides the kind and the device", "leave like and device out"
            )
        chosen = owner_of(out).dtype(out) if chosen is None else chosen
    elif len(options.axes) > 1 and rows is None:
        batch = try_pad_lists(items, options, fill_value, chosen, cast, (like, device, dtype))
        if batch is not None:
            return batch
    found = read_items(items, chosen, options)
    if out is None:
        destination = find_destination(like, device, dtype, found.template)
    else:
        destination = destination_of(out)
    return pad_items(found, options, fill_value, chosen, cast, destination, out, is_just_read=True)
