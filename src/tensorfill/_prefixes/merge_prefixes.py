"""From sequences of tokens to rows in which each shared prefix is stored once."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex, TypedDict, Unpack, overload

import numpy as np

from tensorfill._arguments.integers import read_limit
from tensorfill._arguments.values import read_dtype
from tensorfill._batch import Batch, Items, choose_batch_dtype, join_items, read_flat_items
from tensorfill._batch.writing import DEFAULT_PAD, write_batch
from tensorfill._dispatch.items import Runs
from tensorfill._dispatch.select import find_destination, host
from tensorfill._errors import FillValueError, ShapeError, UnsupportedError, Where, advise
from tensorfill._frameworks.entry import untraced
from tensorfill._prefixes.result import PrefixBatch
from tensorfill._prefixes.trie import offsets_of, plan_merging
from tensorfill._types import Array, NumpyDType, TensorT

if TYPE_CHECKING:
    from tensorfill._frameworks.torch.types import TorchLike, TorchTensor

_GIVE_TOKENS = "give each item as a flat sequence of token ids"


class _Options(TypedDict, total=False):
    length: SupportsIndex | None
    multiple_of: SupportsIndex


def _read_tokens(items: Items, length: int | None) -> tuple[Array, Array]:
    """Return a copy of all the tokens, end to end in host memory, and each item's length."""
    if items.largest is None or len(items.largest) > 1:
        for number, shape in enumerate(items.shapes()):
            if len(shape) > 1:
                where = Where("item", (number,))
                raise ShapeError(f"has shape {shape}", _GIVE_TOKENS, where=where)
    if items.symbolic or (items.holder and items.holder.tracing.is_traced(items.template)):
        raise UnsupportedError(
            "merging needs the items' tokens, and these are traced",
            "call merge_prefixes outside the traced function",
        )
    lengths = items.extents(0)
    if length is not None and lengths.max(initial=0) > length:
        number = int(np.argmax(lengths > length))
        raise ShapeError(
            f"has {lengths[number]} tokens, over length={length}",
            "raise length",
            "cut the item",
            where=Where("item", (number,)),
        )
    if not lengths.any():
        dtype = choose_batch_dtype(items)
        return np.zeros(0, dtype if dtype is not None and dtype.kind in "iu" else int), lengths
    try:
        tokens = join_items(items, None, "checked", host())
    except (FillValueError, UnsupportedError) as error:
        _check_integers(items)
        raise advise(error, "give all the items one integer dtype") from None
    if tokens.dtype.kind not in "iu":
        _check_integers(items)
        # Signed and unsigned 64-bit items join as floats.
        tokens = join_items(items, np.dtype(np.int64), "checked", host())
    return tokens, lengths


def _check_integers(items: Items) -> None:
    """Raise for the first item whose elements are not integers."""
    sequences = items.as_sequence()
    for number in items.extents(0).nonzero()[0].tolist():
        dtype = choose_batch_dtype(read_flat_items([sequences[number]]))
        if dtype is not None and dtype.kind not in "iu":
            where = Where("item", (number,))
            raise UnsupportedError(f"holds {dtype}, not integers", _GIVE_TOKENS, where=where)


@overload
def merge_prefixes(
    items: Iterable[TensorT],
    /,
    fill_value: Any = 0,
    dtype: NumpyDType = None,
    **options: Unpack[_Options],
) -> PrefixBatch[TensorT]: ...
@overload
def merge_prefixes(
    items: Iterable[Sequence[Any]],
    /,
    fill_value: Any = 0,
    dtype: NumpyDType = None,
    **options: Unpack[_Options],
) -> PrefixBatch[Array]: ...
@overload
def merge_prefixes(
    items: Any,
    /,
    fill_value: Any = 0,
    dtype: Any = None,
    *,
    like: "TorchLike",
    device: Any = None,
    **options: Unpack[_Options],
) -> "PrefixBatch[TorchTensor]": ...
@overload
def merge_prefixes(
    items: Any,
    /,
    fill_value: Any = 0,
    dtype: Any = None,
    *,
    like: Any = None,
    device: Any = None,
    **options: Unpack[_Options],
) -> PrefixBatch[Any]: ...
@untraced
def merge_prefixes(
    items: Any,
    /,
    fill_value: Any = DEFAULT_PAD,
    dtype: Any = None,
    *,
    length: SupportsIndex | None = None,
    multiple_of: SupportsIndex = 1,
    like: Any = None,
    device: Any = None,
) -> PrefixBatch[Any]:
    """Store the leading tokens that items share only once, so a causal model computes them once.

    The items form a trie, which is laid out depth first, with the branches of a fork in order of
    first appearance. A token's position is its depth, and it sees itself and its ancestors.

    Parameters
    ----------
    items : iterable of lists, arrays or tensors
        Sequences of integers, in any form that `pack_batch` takes. They may be empty, equal, or
        prefixes of each other.
    fill_value : scalar, default 0
        The pad value.
    dtype : dtype, optional
        By default all items decide together.
    length : int, optional
        The size of a row. A branch that fits one is kept whole, and a prefix is repeated in each
        row that needs it. By default there is one row.
    multiple_of : int, default 1
        The size of a row is rounded up to this.
    like, device : optional
        The kind of result and its place, as for `full`. By default those of the items.

    Returns
    -------
    PrefixBatch
        Its masks and positions give each item what it would get alone, and its `places` and
        `unpad` find each item's outputs.

    Raises
    ------
    ShapeError
        An item has several axes or is longer than `length`, or an option is wrong.
    FillValueError
        The dtype cannot hold a token or the pad value, or an Arrow column has a null.
    UnsupportedError
        The items are not sequences of integers, or are traced.

    Examples
    --------
    >>> batch = tensorfill.merge_prefixes([[1, 2, 3], [1, 2, 4, 5], [1, 6]])
    >>> batch.values
    array([[1, 2, 3, 4, 5, 6]])
    >>> batch.positions()
    array([[0, 1, 2, 2, 3, 1]])
    >>> batch.unpad()
    [array([1, 2, 3]), array([1, 2, 4, 5]), array([1, 6])]
    """
    size = None if length is None else read_limit(length, "length")
    multiple = read_limit(multiple_of, "multiple_of")
    chosen = None if dtype is None else read_dtype(dtype)
    found = read_flat_items(items)
    destination = find_destination(like, device, dtype, found.template)
    tokens, lengths = _read_tokens(found, size)
    offsets = offsets_of(lengths)
    placement, order = plan_merging(tokens, offsets, size, multiple)
    # The copy is placed, because the items themselves could change after the trie was found.
    copied = read_flat_items([Runs(tokens, offsets[:-1], offsets[1:])])
    values = write_batch(
        copied, placement, placement.shape, fill_value, chosen, "checked", destination
    )
    return PrefixBatch(Batch(values, placement, False, destination), order)
