"""The collator that joins samples without padding, for transformers' causal models."""

from functools import cache
from typing import Any, SupportsIndex

import numpy as np

from tensorfill import _native
from tensorfill._arguments.integers import read_count, read_limit
from tensorfill._arguments.values import read_value
from tensorfill._batch import (
    Items,
    PackOptions,
    Ragged,
    check_same_lengths,
    join_items,
    pack_items,
    read_flat_items,
    repack,
)
from tensorfill._collate.carried_masks import is_plain_ones
from tensorfill._collate.field import call_text
from tensorfill._collate.samples import AllFields, check_present, is_absent, read_samples
from tensorfill._collate.workers import enter_worker, hand_over
from tensorfill._dispatch.kind import Destination
from tensorfill._dispatch.select import find_destination, host
from tensorfill._errors import ShapeError, TensorfillError, Where, in_field
from tensorfill._frameworks.entry import untraced
from tensorfill._huggingface.labels import IGNORED_LABEL, find_labels
from tensorfill._types import Array

_INT64 = np.dtype(np.int64)


def _read_columns(samples: Any) -> tuple[Any, Any, Any]:
    """The ids, labels and mask, or None for each of the last two. Other fields need not agree."""
    columns = read_samples(samples, AllFields()).columns or {"input_ids": []}
    if "input_ids" not in columns:
        raise ShapeError("the samples lack the field 'input_ids'", f"they have {list(columns)}")
    mask = columns.get("attention_mask")
    if mask is None or is_absent(mask):
        mask = None
    else:
        check_present(mask, ("attention_mask",))
    return columns["input_ids"], find_labels(columns, is_causal=True), mask


def _read_tokens(column: Any, ids: Items | None = None) -> Items:
    """Read the ids, or a field that has an element for each of them."""
    items = read_flat_items(column, _INT64)
    if items.largest is None or len(items.largest) > 1:
        index, shape = next(pair for pair in enumerate(items.shapes()) if len(pair[1]) > 1)
        where = Where("item", (index,))
        raise ShapeError(f"has shape {shape}", "give a flat sequence of tokens", where=where)
    if ids is not None:
        check_same_lengths(items, ids, "'input_ids'")
    return items


def _without_masked(items: Items, is_real: Array) -> Items:
    """Samples that come padded would otherwise train on their padding."""
    counts = np.concatenate([[0], is_real.cumsum()])
    offsets = counts[np.concatenate([[0], items.extents(0).cumsum()])]
    return read_flat_items(Ragged(join_items(items, _INT64, "checked", host())[is_real], offsets))


@cache
def _torch_on_cpu() -> Destination:
    return find_destination("torch", None)


class PackingCollator:
    """Joins samples into rows in which a causal model of transformers keeps them apart.

    The batch has the keys of ``DataCollatorWithFlattening`` with all its switches on: `input_ids`,
    `labels`, `position_ids`, `seq_idx`, `cu_seq_lens_q`, `cu_seq_lens_k`, `max_length_q` and
    `max_length_k`. It also has ``use_cache=False``, without which samples would see each other.
    Labels default to the ids, and are -100 at each sample's first token and over padding. A row's
    padding is one more sequence. Tokens that a sample's `attention_mask` marks 0 are dropped, and
    so are empty samples and other fields.

    Parameters
    ----------
    pad_token_id : int, default 0
        What fills the rest of a row.
    length : int, optional
        The size of a row, in which `plan_packs` places the samples. By default there is one row.
    multiple_of : int, default 1
        The size of a row is rounded up to this.
    position_start : int, default 0
        Each sample's first position. RoBERTa's is 2.

    Raises
    ------
    FillValueError
        `pad_token_id` or, in a call, a token is not an integer.
    ShapeError
        An option is wrong. In a call: a sample is over `length`, its labels and ids differ in
        length, or all samples are empty.

    Examples
    --------
    >>> collate = tensorfill.huggingface.PackingCollator()
    >>> batch = collate([{"input_ids": [5, 6]}, {"input_ids": [7]}])
    >>> batch["labels"], batch["position_ids"]
    (tensor([[-100,    6, -100]]), tensor([[0, 1, 0]]))
    """

    __module__ = "tensorfill.huggingface"

    @untraced
    def __init__(
        self,
        *,
        pad_token_id: SupportsIndex = 0,
        length: SupportsIndex | None = None,
        multiple_of: SupportsIndex = 1,
        position_start: SupportsIndex = 0,
    ) -> None:
        self._pad_token_id = int(read_value(pad_token_id, _INT64, "exact", "pad_token_id"))
        self._length = None if length is None else read_limit(length, "length")
        self._multiple_of = read_limit(multiple_of, "multiple_of")
        self._position_start = read_count(position_start, "position_start")

    def __getstate__(self) -> dict[str, Any]:
        return {
            "pad_token_id": self._pad_token_id,
            "length": self._length,
            "multiple_of": self._multiple_of,
            "position_start": self._position_start,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        PackingCollator.__init__(self, **state)

    def __repr__(self) -> str:
        return call_text("PackingCollator", [], self.__getstate__())

    @untraced
    def __call__(self, samples: Any) -> dict[str, Any]:
        is_worker = enter_worker()
        column, given_labels, mask = _read_columns(samples)
        name, is_real = "input_ids", None
        try:
            ids = items = _read_tokens(column)
            if mask is not None and not is_plain_ones(mask, ids):
                name = "attention_mask"
                is_real = join_items(_read_tokens(mask, ids), _INT64, "checked", host()) != 0
                name = "input_ids"
                items = _without_masked(ids, is_real)
            if not (items.largest and items.largest[0]):
                raise ShapeError("no sample has a token")
            options = PackOptions(self._length, self._multiple_of)
            packed = pack_items(items, options, self._pad_token_id, _INT64, "checked", host())
            if given_labels is not None:
                name = "labels"
                items = _read_tokens(given_labels, ids)
                items = items if is_real is None else _without_masked(items, is_real)
            labels = repack(packed, items, IGNORED_LABEL, _INT64, "checked")
        except TensorfillError as error:
            in_field(error, (name,))
            raise
        tokens, (offsets, longest) = packed.values, packed.cu_seqlens()
        # The model shifts the labels, so a first token's would be predicted from another sample.
        labels.put(offsets[:-1], IGNORED_LABEL)
        read_value(self._position_start + tokens.size, _INT64, "checked", "the last position")
        positions, numbers = _native.number_sequences(offsets, self._position_start, tokens.shape)
        destination = _torch_on_cpu()
        bounds = destination.upload(offsets)
        batch = {
            "input_ids": destination.upload(tokens),
            "labels": destination.upload(labels),
            "position_ids": destination.upload(positions),
            "seq_idx": destination.upload(numbers),
            "cu_seq_lens_q": bounds,
            "cu_seq_lens_k": bounds,
            "max_length_q": longest,
            "max_length_k": longest,
            "use_cache": False,
        }
        return hand_over(batch, destination, is_worker)  # type: ignore[no-any-return]
