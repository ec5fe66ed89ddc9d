"""Calling a function on batches of samples of nearly equal length, and undoing their order."""

from collections.abc import Callable, Iterable, Sequence, Sized
from itertools import pairwise
from typing import Any, SupportsIndex

import numpy as np

from tensorfill._arguments.flags import check_flag
from tensorfill._errors import UnsupportedError, a_type
from tensorfill._geometry.limits import list_all
from tensorfill._geometry.sizes import MAX_SIZE
from tensorfill._inference.results import columns_of, divide_result, is_collection
from tensorfill._runtime.progress import progress_bar
from tensorfill._sampling.lengths import Key, length_of
from tensorfill._sampling.options import Options, read_options
from tensorfill._types import Array

# An error's note lists at most this many of the batch's samples.
_MOST_NAMED = 100


def _indexable(samples: Any) -> Any:
    """Return samples that have `len` and can be fetched by their place.

    A dataset stays as it is, so that only one batch of it is in memory. Anything else is listed,
    because its index may be a label, as that of a pandas Series is.
    """
    if isinstance(samples, Sized) and hasattr(samples, "__getitems__"):
        return samples
    if columns_of(samples) is not None:
        raise UnsupportedError(
            f"samples is {a_type(samples)}, which holds fields and not samples",
            "give one of its fields",
            "a list with a dict for each sample",
        )
    if not is_collection(samples):
        raise UnsupportedError(
            f"samples is {a_type(samples)}", "give a list, a dataset or another iterable of samples"
        )
    is_by_place = isinstance(samples, Sequence) or not isinstance(samples, Iterable)
    return samples if is_by_place else list_all(samples, "samples")


def _plan(lengths: Array, options: Options) -> tuple[Array, Array]:
    """Return the sample numbers, longest first, and the offsets of the batches in them."""
    order = np.argsort(-lengths, kind="stable")
    alone = int(np.count_nonzero(lengths > options.longest))
    # An empty sample counts as one token, so that no batch grows without limit.
    fitting = np.maximum(lengths[order[alone:]], 1)
    # They are sorted already, so the planner keeps their order.
    _, offsets = options.planner(fitting).divide(np.arange(len(fitting)), None)
    return order, np.concatenate([np.arange(alone), alone + offsets])


def _note_on(numbers: list[int], longest: int) -> str:
    rest = len(numbers) - _MOST_NAMED
    return (
        f"map_batches called function with samples {numbers[:_MOST_NAMED]}"
        + (f" and {rest} more" if rest > 0 else "")
        + f", the longest of which has length {longest}"
    )


def map_batches(
    function: Callable[[list[Any]], Any],
    samples: Any,
    max_tokens: SupportsIndex = 2048,
    *,
    key: Key = None,
    max_items: SupportsIndex | None = None,
    multiple_of: SupportsIndex = 1,
    buckets: Sequence[int] | Array | None = None,
    progress: bool | None = None,
) -> list[Any]:
    """Call `function` on batches under a budget of tokens, and return results in input order.

    Samples of nearly equal length share a batch, so little of it is padding. The longest come
    first, so a lack of memory shows at once. An error from `function` gains a note that says which
    samples it had.

    Parameters
    ----------
    function : callable
        Takes a list of samples. It returns a list, an array or a tensor with one entry for each,
        or a tuple or dict of such. An array or a tensor is copied, with its gradient.
    samples : iterable
        A list, a dataset or any finite iterable. A dataset is read once for the lengths, and then
        a batch at a time.
    max_tokens : int, default 2048
        The limit on a batch's sample count times its padded size. A longer sample goes alone.
    key : str, int or callable, optional
        The field whose length counts, or a function that gives a sample's length. By default it
        is the length of ``input_ids`` for a mapping, and otherwise of the sample.
    max_items, multiple_of, buckets : optional
        As for `BatchSampler`. A sample over the last bucket goes alone too.
    progress : bool, optional
        Whether to show a bar. By default long runs show it on a terminal, if tqdm is installed.

    Returns
    -------
    list
        A result for each sample. It is a tuple or a dict if `function` returned one.

    Raises
    ------
    ShapeError
        `function` returned the wrong number of entries, `key` gave no length, or an option is out
        of range.
    UnsupportedError
        `function` is not callable, `samples` is not a collection of samples, or a sample has no
        length.

    Examples
    --------
    >>> def total(batch):
    ...     print(batch)
    ...     return tensorfill.pad_batch(batch).values.sum(axis=1).tolist()
    >>> tensorfill.map_batches(total, [[1], [2, 3, 4], [5, 6], [7]], max_tokens=6)
    [[2, 3, 4], [5, 6]]
    [[1], [7]]
    [1, 9, 11, 7]
    """
    if not callable(function):
        raise UnsupportedError(
            f"function is {a_type(function)}", "give the function first, and then the samples"
        )
    options = read_options(
        max_tokens,
        max_items,
        multiple_of,
        buckets,
        packed=False,
        shuffle=False,
        seed=0,
        world_size=1,
    )
    check_flag(progress, "progress")
    samples = _indexable(samples)
    lengths = np.fromiter(
        (min(length_of(samples[at], key, at), MAX_SIZE) for at in range(len(samples))), np.int64
    )
    order, offsets = _plan(lengths, options)
    results: list[Any] = [None] * len(order)
    # Batches cost about the same, as samples do not, so they give the better estimate of time.
    with progress_bar(progress, len(offsets) - 1, "batch") as advance:
        advance(0)
        for start, stop in pairwise(offsets.tolist()):
            numbers = order[start:stop].tolist()
            batch = [samples[number] for number in numbers]
            try:
                found = divide_result(function(batch), len(numbers))
            except Exception as error:
                error.add_note(_note_on(numbers, lengths[numbers[0]]))
                raise
            for number, result in zip(numbers, found, strict=True):
                results[number] = result
            advance(1)
    return results
