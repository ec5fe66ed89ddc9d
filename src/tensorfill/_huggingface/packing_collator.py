"""The collator that joins samples without padding, for transformers' causal models."""

from functools import cache
from typing import Any, SupportsIndex

import numpy as np

from tensorfill import _native
from tensorfill._arguments.reading import read_value
from tensorfill._batch.plan_packs import read_limit
from tensorfill._batch.planning import plan_packing
from tensorfill._batch.ragged import Ragged
from tensorfill._batch.reading import BatchItems
from tensorfill._batch.writing import assemble
from tensorfill._collate.field import call_text
from tensorfill._collate.samples import (
    check_present,
    in_field,
    is_absent,
    read_table,
    try_columns,
)
from tensorfill._collate.workers import enter_worker, hand_over
from tensorfill._dispatch.backend import Destination
from tensorfill._dispatch.fast_paths import enabled
from tensorfill._dispatch.select import find_destination, host
from tensorfill._errors import ShapeError, TensorfillError
from tensorfill._frameworks.entry import untraced
from tensorfill._geometry.placement import AxisPlacement, Packing, Placement
from tensorfill._geometry.shapes import as_size
from tensorfill._huggingface.labels import IGNORED_LABEL, LABEL_NAMES, find_labels
from tensorfill._masks.of_batches import sequence_offsets
from tensorfill._types import Array

_INT64 = np.dtype(np.int64)
_OPTIONAL = frozenset([*LABEL_NAMES, "attention_mask"])


def _read_columns(samples: Any) -> tuple[Any, Any, Any]:
    """The ids, labels and mask, or None for each of the last two. Other fields need not agree."""
    if (columns := try_columns(samples, ["input_ids"])) is not None:
        for name in _OPTIONAL & set().union(*samples):
            columns[name] = [each.get(name) for each in samples]
    else:
        columns = read_table(samples, _OPTIONAL).columns or {"input_ids": []}
        if "input_ids" not in columns:
            raise ShapeError(f"the samples lack the field 'input_ids'; they have {list(columns)}")
    mask = columns.get("attention_mask")
    if mask is None or _native.holds_only_ones(mask) or is_absent(mask):
        mask = None
    else:
        check_present(mask, ("attention_mask",))
    return columns["input_ids"], find_labels(columns, is_causal=True), mask


def _read_tokens(column: Any) -> BatchItems:
    items = BatchItems(column, _INT64)
    if items.largest is None or len(items.largest) > 1:
        index, shape = next(pair for pair in enumerate(items.shapes()) if len(pair[1]) > 1)
        raise ShapeError(f"item {index} has shape {shape}; give a flat sequence of tokens")
    return items


def _read_beside_ids(column: Any, lengths: Array, noun: str) -> BatchItems:
    items = _read_tokens(column)
    if (found := items.extents(0)).tobytes() != lengths.tobytes():
        if len(found) != len(lengths):
            raise ShapeError(f"it has {len(found)} samples, and input_ids has {len(lengths)}")
        index = np.argmax(found != lengths)
        raise ShapeError(f"item {index} has {found[index]} {noun} for {lengths[index]} input_ids")
    return items


def _joined(items: BatchItems) -> Array:
    placement = plan_packing(items, None, 1, 1, "in_order", "raise")
    row: Array = assemble(items, placement, 0, _INT64, "checked", host())
    return row.reshape(-1)


def _without_masked(items: BatchItems, is_real: Array) -> BatchItems:
    """Samples that come padded would otherwise train on their padding."""
    counts = np.concatenate([[0], is_real.cumsum()])
    offsets = counts[np.concatenate([[0], items.extents(0).cumsum()])]
    return BatchItems(Ragged(_joined(items)[is_real], offsets))


def _try_full_row(items: BatchItems, multiple_of: int) -> tuple[Placement, Array] | None:
    """The fast path, for one row without padding or empty samples. It halves a call's time."""
    if items.table.has_empty_items or "pad_batch" not in enabled:
        return None
    lengths = items.extents(0)
    bounds = np.zeros(len(lengths) + 1, _INT64)
    size = int(np.add.accumulate(lengths, out=bounds[1:])[-1])
    if size % multiple_of or size >= 2**31:
        return None
    numbers, axis = np.arange(len(lengths)), AxisPlacement(0, lengths, bounds[:-1], 0)
    packing = Packing(np.zeros(len(lengths), _INT64), numbers, numbers)
    return Placement((1, size), (axis,), packing), bounds.astype(np.int32)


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
        self._position_start = as_size(position_start, "position_start")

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

    def _plan(self, items: BatchItems) -> tuple[Placement, Array]:
        """Return where the samples go, and the bounds of the sequences in the flattened rows."""
        if not (items.largest and items.largest[0]):
            raise ShapeError("no sample has a token")
        if self._length is None and (plan := _try_full_row(items, self._multiple_of)) is not None:
            return plan
        try:
            placement = plan_packing(items, self._length, self._multiple_of, 1, "best_fit", "raise")
        except ShapeError as error:  # Its advice is of an option that this collator lacks.
            reason = str(error).partition(";")[0]
            raise ShapeError(f"{reason}; raise length, or truncate the samples") from None
        return placement, sequence_offsets(placement)

    @untraced
    def __call__(self, samples: Any) -> dict[str, Any]:
        is_worker, cpu = enter_worker(), host()
        ids, given_labels, mask = _read_columns(samples)
        name, is_real = "input_ids", None
        try:
            items = _read_tokens(ids)
            lengths = items.extents(0)
            if mask is not None:
                name = "attention_mask"
                is_real = _joined(_read_beside_ids(mask, lengths, "mask elements")) != 0
                name = "input_ids"
                items = _without_masked(items, is_real)
            placement, offsets = self._plan(items)
            tokens = assemble(items, placement, self._pad_token_id, _INT64, "checked", cpu)
            if given_labels is not None:
                name = "labels"
                items = _read_beside_ids(given_labels, lengths, "labels")
                items = items if is_real is None else _without_masked(items, is_real)
            labels = assemble(items, placement, IGNORED_LABEL, _INT64, "checked", cpu)
        except TensorfillError as error:
            raise in_field(error, (name,)) from None
        # The model shifts the labels, so a first token's would be predicted from another sample.
        labels.put(offsets[:-1], IGNORED_LABEL)
        sizes = offsets[1:] - offsets[:-1]
        numbers = np.arange(len(sizes), dtype=np.int32).repeat(sizes).reshape(tokens.shape)
        positions = cpu.backend.positions(placement, np.array(self._position_start, _INT64), None)
        backend, device = destination = _torch_on_cpu()
        bounds, longest = backend.upload(offsets, device), max(sizes.tolist())
        batch = {
            "input_ids": backend.upload(tokens, device),
            "labels": backend.upload(labels, device),
            "position_ids": backend.upload(positions, device),
            "seq_idx": backend.upload(numbers, device),
            "cu_seq_lens_q": bounds,
            "cu_seq_lens_k": bounds,
            "max_length_q": longest,
            "max_length_k": longest,
            "use_cache": False,
        }
        return hand_over(batch, destination, is_worker)  # type: ignore[no-any-return]
