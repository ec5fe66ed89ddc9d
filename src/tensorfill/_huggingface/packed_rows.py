"""Packing the fields of tokenized samples into rows, with labels that stay inside each document."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorfill._batch import (
    Items,
    PackOptions,
    Ragged,
    check_same_lengths,
    choose_batch_dtype,
    pack_items,
    pad_items,
    read_flat_items,
    read_options,
    repack,
)
from tensorfill._collate.samples import as_list
from tensorfill._dispatch.select import host
from tensorfill._errors import ShapeError, TensorfillError, in_field
from tensorfill._huggingface.fields import (
    FLOAT32,
    INT64,
    LOSS_MASKS,
    TOKEN_TYPES,
    Documents,
    joined,
    outer_padding,
    present,
    read_documents,
    read_tokens,
)
from tensorfill._huggingface.inputs import split_padding
from tensorfill._huggingface.labels import IGNORED_LABEL, find_labels, model_dtype, sample_rank
from tensorfill._types import Array, DType

_ON_THE_RIGHT = read_options(0, "right", None, None, 1, None, "raise")


class Traits(NamedTuple):
    """What a collator keeps of its model, besides the recipe. The defaults are for no model."""

    inputs: tuple[str, ...] | None = None  # The names in its `forward`.
    predicts_its_ids: bool = True
    shifts_labels: bool = True
    pad_id: int | None = None  # An id that only ever pads.
    position_count: int | None = None
    counts_padding: bool = False  # Its loss does, as a router's balance does.


class Rows(NamedTuple):
    """NumPy arrays of shape [rows, size, ...], and the sequences that all of them hold."""

    fields: dict[str, Array]
    offsets: Array  # int32, into the flattened rows. A run of padding is a sequence too.
    longest: int
    is_real: Callable[[], Array]


class _Field(NamedTuple):
    items: Items
    pad_value: Any
    dtype: DType | None


def _read_extra(column: Any, name: Any, pad_value: Any, ids: Items) -> _Field:
    """Read a field that the caller named. One number for a sample is repeated over its tokens."""
    try:
        if sample_rank(column) == 0:
            numbers = joined(read_flat_items([[each] for each in as_list(column)]), name, None)
            if len(numbers) != ids.item_count():
                raise ShapeError(f"it has {len(numbers)} samples, and input_ids {ids.item_count()}")
            column = Ragged.from_lengths(numbers.repeat(ids.extents(0)), ids.extents(0))
        items = read_flat_items(column)
        outer = items._replace(largest=items.largest and items.largest[:1])
        check_same_lengths(outer, ids, "'input_ids'")
        found = choose_batch_dtype(items)
    except TensorfillError as error:
        in_field(error, (name,))
        raise
    return _Field(items, pad_value, None if found is None else model_dtype(found))


def _read_fields(
    columns: Mapping[Any, Any], pad_id: int, fill_values: Mapping[Any, Any], traits: Traits
) -> dict[Any, _Field]:
    ids = read_tokens(columns["input_ids"], "input_ids")
    fields = {"input_ids": _Field(ids, pad_id, INT64)}
    if (labels := find_labels(columns, is_causal=traits.predicts_its_ids)) is not None:
        fields["labels"] = _Field(read_tokens(labels, "labels", ids), IGNORED_LABEL, INT64)
    elif traits.predicts_its_ids:
        fields["labels"] = _Field(ids, IGNORED_LABEL, INT64)
    if len(columns) == 1 + (labels is not None) and not fill_values:
        return fields
    for name in (*LOSS_MASKS, *TOKEN_TYPES):
        is_wanted = name in LOSS_MASKS or traits.inputs is None or name in traits.inputs
        if is_wanted and (column := present(columns, name)) is not None:
            dtype = FLOAT32 if name in LOSS_MASKS else INT64
            fields[name] = _Field(read_tokens(column, name, ids), 0, dtype)
    for name, pad_value in fill_values.items():
        if (column := present(columns, name)) is None:
            raise ShapeError(f"the samples lack the field {name!r}", f"they have {list(columns)}")
        fields[name] = _read_extra(column, name, pad_value, ids)
    return fields


def _by_document(fields: dict[Any, _Field], documents: Documents) -> dict[Any, _Field]:
    """Return the fields with an item for each document, and without the samples' own padding."""
    divided = {}
    for name, (items, pad_value, dtype) in fields.items():
        values = joined(items, name, dtype)
        values = values if documents.is_real is None else values[documents.is_real]
        divided[name] = _Field(read_flat_items(Ragged(values, documents.offsets)), pad_value, dtype)
    return divided


def pack_rows(
    columns: Mapping[Any, Any],
    choose_options: Callable[[Items], PackOptions],
    pad_id: int,
    position_start: int,
    fill_values: Mapping[Any, Any],
    traits: Traits,
) -> Rows:
    """Pack the documents of all samples. `choose_options` is given their ids."""
    fields = _read_fields(columns, pad_id, fill_values, traits)
    ids = fields["input_ids"].items
    are_labels_ids = "labels" in fields and fields["labels"].items is ids
    documents = read_documents(columns, ids, (0, position_start))
    if are_labels_ids and traits.pad_id is not None and "attention_mask" not in columns:
        documents = documents or _without_pad_runs(ids, traits.pad_id)
    if documents is not None:
        fields = _by_document(fields, documents)
        ids = fields["input_ids"].items
    if not (ids.largest and ids.largest[0]):
        raise ShapeError("no sample has a token")
    name, arrays = "input_ids", {}
    try:
        packed = pack_items(ids, choose_options(ids), pad_id, INT64, "checked", host())
        for name, (items, pad_value, dtype) in fields.items():
            if name == "input_ids":
                arrays[name] = packed.values
            else:
                arrays[name] = repack(packed, items, pad_value, dtype, "checked")
    except TensorfillError as error:
        if documents is not None and error.where.item:  # It counts documents, and not samples.
            sample = (int(documents.samples[error.where.item[0]]),)
            error.where = error.where._replace(item=sample)
        in_field(error, (name,))
        raise
    offsets, longest = packed.cu_seqlens()
    if traits.position_count is not None and longest > traits.position_count:
        offsets = split_padding(offsets, packed.mask(), traits.position_count)
    if (labels := arrays.get("labels")) is not None:
        if traits.shifts_labels:  # A first token's label would be predicted from another sample.
            labels.put(offsets[:-1], IGNORED_LABEL)
        for name in LOSS_MASKS if len(arrays) > 2 else ():
            if name in arrays:
                mask = arrays[name] if name in fill_values else arrays.pop(name)
                labels[mask == 0] = IGNORED_LABEL
    return Rows(arrays, offsets, longest, packed.mask)


def _without_pad_runs(ids: Items, pad_id: int) -> Documents | None:
    """Samples that come padded, with no mask to say so, would train on their padding."""
    lengths = ids.extents(0)
    is_real = ~outer_padding(joined(ids, "input_ids"), lengths, pad_id)
    if is_real.all():
        return None
    offsets = np.append(0, is_real.cumsum())[np.append(0, lengths.cumsum())]
    return Documents(is_real, offsets, np.arange(len(lengths)), "")


def in_one_row(rows: Rows, keeps_padding: bool) -> Rows:
    """Return the rows end to end."""
    is_real, offsets = rows.is_real().ravel(), rows.offsets
    kept = np.ones_like(is_real) if keeps_padding else is_real
    sizes = np.diff(offsets)[kept[offsets[:-1]]]
    fields = {name: x.reshape(-1, *x.shape[2:])[kept][None] for name, x in rows.fields.items()}
    offsets = np.append(0, sizes.cumsum()).astype(np.int32)
    return Rows(fields, offsets, int(sizes.max()), lambda: is_real[kept][None])


def one_above_another(parts: Sequence[Rows], pad_values: Mapping[Any, Any]) -> Rows:
    """Return single rows without padding as one batch, padded on the right."""
    fields, lengths = {}, [int(each.offsets[-1]) for each in parts]
    for name in parts[0].fields:
        items = read_flat_items([each.fields[name][0] for each in parts])
        batch = pad_items(items, _ON_THE_RIGHT, pad_values.get(name, 0), None, "checked", host())
        fields[name] = batch.values
    size = max(lengths)
    bounds = [np.append(each.offsets, size) + row * size for row, each in enumerate(parts)]
    offsets = np.unique(np.concatenate(bounds)).astype(np.int32)
    return Rows(fields, offsets, int(np.diff(offsets).max()), batch.mask)
