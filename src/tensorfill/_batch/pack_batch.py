"""From uneven items to rows that each hold several of them."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex, TypedDict, Unpack, overload

from tensorfill._arguments.values import read_dtype
from tensorfill._batch.options import PackStrategy, PackTooLong, read_pack_options
from tensorfill._batch.pipeline import pack_items
from tensorfill._batch.reading import read_flat_items
from tensorfill._batch.result import Batch
from tensorfill._batch.writing import DEFAULT_PAD
from tensorfill._dispatch.select import find_destination
from tensorfill._frameworks.entry import untraced
from tensorfill._runtime.settings import enter_worker
from tensorfill._types import Array, Cast, NumpyDType, TensorT

if TYPE_CHECKING:
    from tensorfill._frameworks.torch.types import TorchLike, TorchTensor


class _Options(TypedDict, total=False):
    length: SupportsIndex | None
    multiple_of: SupportsIndex
    align: SupportsIndex
    strategy: PackStrategy
    too_long: PackTooLong
    rows: SupportsIndex | None
    end_value: Any
    cast: Cast


@overload
def pack_batch(
    items: Iterable[TensorT],
    /,
    fill_value: Any = 0,
    dtype: NumpyDType = None,
    **options: Unpack[_Options],
) -> Batch[TensorT]: ...
@overload
def pack_batch(
    items: Iterable[Sequence[Any]],
    /,
    fill_value: Any = 0,
    dtype: NumpyDType = None,
    **options: Unpack[_Options],
) -> Batch[Array]: ...
@overload
def pack_batch(
    items: Any,
    /,
    fill_value: Any = 0,
    dtype: Any = None,
    *,
    like: "TorchLike",
    device: Any = None,
    **options: Unpack[_Options],
) -> "Batch[TorchTensor]": ...
@overload
def pack_batch(
    items: Any,
    /,
    fill_value: Any = 0,
    dtype: Any = None,
    *,
    like: Any = None,
    device: Any = None,
    **options: Unpack[_Options],
) -> Batch[Any]: ...
@untraced
def pack_batch(
    items: Any,
    /,
    fill_value: Any = DEFAULT_PAD,
    dtype: Any = None,
    *,
    length: SupportsIndex | None = None,
    multiple_of: SupportsIndex = 1,
    align: SupportsIndex = 1,
    strategy: PackStrategy = "best_fit",
    too_long: PackTooLong = "raise",
    rows: SupportsIndex | None = None,
    end_value: Any = None,
    like: Any = None,
    device: Any = None,
    cast: Cast = "checked",
) -> Batch[Any]:
    """Join items along their first axis into rows, with `fill_value` on the right.

    Parameters
    ----------
    items : iterable of lists, arrays or tensors
        Anything that `pad_batch` takes. They must agree on all axes but the first.
    fill_value : scalar or array-like, default 0
        The pad value, which for text is "" by default.
    dtype : dtype, optional
        By default all items decide together, and no element changes.
    length : int, optional
        The size of a row, in which `plan_packs` places the items. By default there is one row,
        with the items in input order.
    multiple_of : int, default 1
        The size of a row is rounded up to this.
    align : int, default 1
        Each item starts at a multiple of this.
    strategy : {"best_fit", "in_order", "concatenate"}, default "best_fit"
        The first two are as for `plan_packs`. "concatenate" lays the items end to end in input
        order and cuts at each row's end, so no item is too long. The pieces count as items.
    too_long : {"raise", "keep_start", "keep_end", "split"}, default "raise"
        What happens to an item over `length`. Its split pieces count as items, in order.
    rows : int, optional
        Empty rows are added up to this count, so that a compiler sees one shape.
    end_value : scalar or array-like, optional
        It is appended to each item that is not empty, before any cut, and counts in its length.
    like, device : optional
        The kind of result and its place, as for `full`. By default those of the items.
    cast : {"checked", "exact", "truncate", "saturate"}, default "checked"
        What may happen to the pad and end values, and to elements that `dtype` cannot hold.

    Returns
    -------
    Batch
        Its `rows`, `starts` and `lengths` say where each item went, and its masks keep them apart.

    Raises
    ------
    ShapeError
        The items disagree on another axis, one is too long, they need more than `rows`, or an
        option is wrong.
    FillValueError
        The dtype cannot hold an element, the pad value or `end_value`, or an Arrow column has a
        null.
    UnsupportedError
        `items` is not a collection of sequences, or the kind of result lacks the dtype.

    Examples
    --------
    >>> batch = tensorfill.pack_batch([[1, 2], [3, 4, 5], [6]], length=4)
    >>> batch.values
    array([[3, 4, 5, 6],
           [1, 2, 0, 0]])
    >>> batch.positions()
    array([[0, 1, 2, 0],
           [0, 1, 0, 0]])
    >>> items = [[1, 2], [3, 4, 5]]
    >>> tensorfill.pack_batch(items, length=4, strategy="concatenate", end_value=9).values
    array([[1, 2, 9, 3],
           [4, 5, 9, 0]])
    """
    enter_worker()
    options = read_pack_options(length, multiple_of, align, strategy, too_long, rows)
    chosen = None if dtype is None else read_dtype(dtype)
    found = read_flat_items(items, chosen)
    destination = find_destination(like, device, dtype, found.template)
    return pack_items(found, options, fill_value, chosen, cast, destination, True, end_value)
