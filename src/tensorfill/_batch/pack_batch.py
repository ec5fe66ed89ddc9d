"""From uneven items to rows that each hold several of them."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex, TypedDict, Unpack, overload

from tensorfill._arguments.values import read_dtype
from tensorfill._batch.options import PackTooLong, read_pack_options
from tensorfill._batch.pipeline import pack_items
from tensorfill._batch.reading import read_flat_items
from tensorfill._batch.result import Batch
from tensorfill._batch.rows import Strategy
from tensorfill._dispatch.select import find_destination
from tensorfill._frameworks.entry import untraced
from tensorfill._types import Array, Cast, NumpyDType, TensorT

if TYPE_CHECKING:
    from tensorfill._frameworks.torch.types import TorchLike, TorchTensor


class _Options(TypedDict, total=False):
    length: SupportsIndex | None
    multiple_of: SupportsIndex
    align: SupportsIndex
    strategy: Strategy
    too_long: PackTooLong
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
    fill_value: Any = 0,
    dtype: Any = None,
    *,
    length: SupportsIndex | None = None,
    multiple_of: SupportsIndex = 1,
    align: SupportsIndex = 1,
    strategy: Strategy = "best_fit",
    too_long: PackTooLong = "raise",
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
        The pad value.
    dtype : dtype, optional
        By default all items decide together, and no element changes.
    length : int, optional
        The size of a row, in which `plan_packs` places the items. By default there is one row,
        with the items in input order.
    multiple_of : int, default 1
        The size of a row is rounded up to this.
    align : int, default 1
        Each item starts at a multiple of this.
    strategy : {"best_fit", "in_order"}, default "best_fit"
        As for `plan_packs`.
    too_long : {"raise", "keep_start", "keep_end", "split"}, default "raise"
        What happens to an item over `length`. Its split pieces count as items, in order.
    like, device : optional
        The kind of result and its place, as for `full`. By default those of the items.
    cast : {"checked", "exact", "truncate", "saturate"}, default "checked"
        What may happen to the pad value, and to elements that `dtype` cannot hold exactly.

    Returns
    -------
    Batch
        Its `rows`, `starts` and `lengths` say where each item went, and its masks keep them apart.

    Raises
    ------
    ShapeError
        The items disagree on another axis, one is too long, or an option is wrong.
    FillValueError
        The dtype cannot hold an element or the pad value, or an Arrow column has a null.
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
    """
    options = read_pack_options(length, multiple_of, align, strategy, too_long)
    chosen = None if dtype is None else read_dtype(dtype)
    found = read_flat_items(items, chosen)
    destination = find_destination(like, device, dtype, found.template)
    return pack_items(found, options, fill_value, chosen, cast, destination, is_just_read=True)
