"""What the fields of a tokenized sample mean. Both collators for transformers read them here."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tensorfill._batch import Items, check_same_lengths, join_items, read_flat_items
from tensorfill._collate.carried_masks import is_plain_ones
from tensorfill._collate.samples import as_list, check_present, is_absent, missing_rows
from tensorfill._dispatch.select import host
from tensorfill._errors import ShapeError, TensorfillError, Where, in_field
from tensorfill._geometry.placement import starts_of
from tensorfill._huggingface.labels import LABEL_NAMES
from tensorfill._types import Array, DType

INT64, FLOAT32 = np.dtype(np.int64), np.dtype(np.float32)
# A label is ignored where any of these is 0.
LOSS_MASKS = ("completion_mask", "assistant_masks", "loss_mask")
# Each of these can say that a sample is several documents.
BOUNDARIES = ("seq_lengths", "position_ids", "attention_mask")
# These have an integer for each token, and a model reads them beside the ids.
TOKEN_TYPES = ("token_type_ids", "mm_token_type_ids")
KNOWN_FIELDS = frozenset(["input_ids", *LABEL_NAMES, *LOSS_MASKS, *BOUNDARIES, *TOKEN_TYPES])


class Documents(NamedTuple):
    """How the tokens of all samples, end to end, divide into documents."""

    is_real: Array | None  # For each token, whether its mask keeps it. None if all do.
    offsets: Array  # Into the tokens that are kept.
    samples: Array  # For each document, the number of its sample.
    split_by: str  # The field that makes several documents of some sample, or "".


def present(columns: Mapping[Any, Any], name: str) -> Any:
    """Return a column, or None if no sample has the field. It is an error if only some do."""
    column = columns.get(name)
    if column is None or is_absent(column):
        return None
    check_present(column, (name,))
    return column


def read_tokens(column: Any, name: Any, ids: Items | None = None) -> Items:
    """Read the ids, or a field that has a number for each of them."""
    try:
        items = read_flat_items(column, INT64)
        if items.largest is None or len(items.largest) > 1:
            index, shape = next(pair for pair in enumerate(items.shapes()) if len(pair[1]) > 1)
            where = Where("item", (index,))
            raise ShapeError(f"has shape {shape}", "give a flat sequence of tokens", where=where)
        if ids is not None:
            check_same_lengths(items, ids, "'input_ids'")
    except TensorfillError as error:
        in_field(error, (name,))
        raise
    return items


def joined(items: Items, name: Any, dtype: DType | None = INT64) -> Array:
    try:
        return join_items(items, dtype, "checked", host())  # type: ignore[no-any-return]
    except TensorfillError as error:
        in_field(error, (name,))
        raise


def _error(name: str, sample: Any, reason: str, *advice: str) -> ShapeError:
    return ShapeError(reason, *advice, where=Where("item", (int(sample),), field=(name,)))


def read_documents(
    columns: Mapping[Any, Any], ids: Items, first_positions: tuple[int, ...] | None = None
) -> Documents | None:
    """Return None if each sample is one document without padding.

    With `first_positions`, a document's own positions must count up from one of those.
    """
    mask = columns.get("attention_mask")
    if mask is not None and (is_plain_ones(mask, ids) or is_absent(mask)):
        mask = None
    if mask is None and "seq_lengths" not in columns and "position_ids" not in columns:
        return None
    lengths = ids.extents(0)
    owners = np.arange(len(lengths)).repeat(lengths)  # For each token, its sample.
    is_real, starts = np.ones(len(owners), bool), {}
    if mask is not None:
        if any(missing_rows(mask)):  # A sample without a mask has no padding.
            pairs = zip(as_list(mask), lengths.tolist(), strict=False)
            mask = [[1] * size if own is None else own for own, size in pairs]
        numbers = joined(read_tokens(mask, "attention_mask", ids), "attention_mask")
        is_real = numbers != 0
        starts["attention_mask"] = _steps_of_mask(numbers[is_real], owners[is_real])
    if (sizes := present(columns, "seq_lengths")) is not None:
        starts["seq_lengths"] = _starts_by_lengths(sizes, lengths, is_real, owners)
    owners = owners[is_real]
    is_first = np.diff(owners, prepend=-1) != 0
    if (given := present(columns, "position_ids")) is not None:
        positions = joined(read_tokens(given, "position_ids", ids), "position_ids")[is_real]
        starts["position_ids"] = np.diff(positions, prepend=0) <= 0
    split_by = next((name for name, each in starts.items() if (each & ~is_first).any()), "")
    for each in starts.values():
        is_first |= each
    if given is not None and first_positions is not None:
        is_opening = starts["position_ids"] | (np.diff(owners, prepend=-1) != 0)
        counts_up = np.diff(positions, prepend=0) == 1
        is_usual = np.where(is_opening, np.isin(positions, first_positions), counts_up)
        if not is_usual.all():
            at = np.argmin(is_usual)
            reason = f"has the position {positions[at]}, and packing counts 1 at a time from "
            advice = "drop the field", "pad the samples"
            raise _error("position_ids", owners[at], f"{reason}{first_positions[-1]}", *advice)
    if not split_by and is_real.all():
        return None
    firsts = np.flatnonzero(is_first)
    offsets = np.append(firsts, len(owners))
    return Documents(None if is_real.all() else is_real, offsets, owners[firsts], split_by)


def _steps_of_mask(numbers: Array, owners: Array) -> Array:
    """Return for each real token whether its mask has another number than the token before."""
    steps = np.diff(numbers, prepend=0)
    is_wrong = (numbers < 0) | ((steps < 0) & (np.diff(owners, prepend=-1) == 0))
    if is_wrong.any():
        advice = "give 0 and 1, or number a sample's documents 1, 2, 3 in order"
        raise _error("attention_mask", owners[np.argmax(is_wrong)], "does not count up", advice)
    return steps != 0  # type: ignore[no-any-return]


def _starts_by_lengths(column: Any, lengths: Array, is_real: Array, owners: Array) -> Array:
    """Return for each real token whether it starts one of the documents of these lengths."""
    items = read_tokens(column, "seq_lengths")
    sizes, counts = joined(items, "seq_lengths"), items.extents(0)
    if len(counts) != len(lengths):
        raise ShapeError(f"seq_lengths has {len(counts)} samples, and input_ids {len(lengths)}")
    samples = np.arange(len(counts)).repeat(counts)
    totals = np.bincount(samples, sizes, len(lengths))
    totals[samples[sizes < 0]] = -1
    real_lengths = np.bincount(owners[is_real], minlength=len(lengths))
    # The lengths may count a sample's padding, or leave it out.
    counts_padding = bool((totals == lengths).all())
    if not counts_padding and (totals != real_lengths).any():
        at = np.argmax(totals != real_lengths)
        reason = f"does not add up to the sample's {real_lengths[at]} tokens"
        raise _error("seq_lengths", at, reason, "give each document's length")
    documents = np.arange(len(sizes)).repeat(sizes)
    return np.diff(documents[is_real] if counts_padding else documents, prepend=-1) != 0  # type: ignore[no-any-return]


def outer_padding(tokens: Array, lengths: Array, pad_id: int) -> Array:
    """For samples end to end, return where a run of `pad_id` begins or ends its sample."""
    seen = np.cumsum(tokens != pad_id)  # How many other tokens there are, up to each one.
    before = np.append(0, seen)[starts_of(lengths)].repeat(lengths)
    total = np.append(0, seen)[np.cumsum(lengths)].repeat(lengths)
    return (tokens == pad_id) & ((seen == before) | (seen == total))  # type: ignore[no-any-return]
