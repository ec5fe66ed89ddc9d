"""Rows for `pack_batch` and for a packed batch's attention masks."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import tensorfill
from tensorfill._bench.harness import Contest, Row, needed
from tensorfill._bench.planning import token_lengths
from tensorfill._types import Array

_ROW_SIZE = 2048
_PAD_ID = 50_256


def _documents(lengths: Array) -> tensorfill.Ragged:
    tokens = np.random.default_rng(1).integers(1, _PAD_ID, lengths.sum(), np.int32)
    return tensorfill.Ragged.from_lengths(tokens, lengths)


def _packed(rows: int, size: int) -> tensorfill.Batch[Any]:
    """Return a batch of exactly `rows` rows, each with documents of mixed lengths."""
    lengths = token_lengths(rows * size // 64).clip(None, size)
    chosen = tensorfill.plan_packs(lengths, size, strategy="in_order").offsets[0][rows]
    return tensorfill.pack_batch(_documents(lengths[:chosen]), length=size, strategy="in_order")


def _corpus(count: int) -> Iterator[Contest]:
    arrow, datasets, trl = needed("pyarrow"), needed("datasets"), needed("trl.data_utils")
    documents = _documents(token_lengths(count))
    column = arrow.ListArray.from_arrays(documents.offsets[0].astype(np.int32), documents.values)
    # Without a fingerprint, `datasets` would hash the whole table, here and in every call.
    dataset = datasets.Dataset(arrow.table({"input_ids": column}), fingerprint="corpus")
    in_one_batch = {"batch_size": None, "keep_in_memory": True, "new_fingerprint": "packed"}
    datasets.disable_progress_bars()

    def outcome(packed: Any) -> list[Array]:
        if isinstance(packed, tensorfill.Batch):
            return [packed.values]
        # The peer leaves its rows unpadded, so it does less than we do.
        return [tensorfill.pad_batch(packed.data["input_ids"], _PAD_ID, length=_ROW_SIZE).values]

    ours = partial(tensorfill.pack_batch, column, _PAD_ID, length=_ROW_SIZE)
    theirs = partial(trl.pack_dataset, dataset, _ROW_SIZE, "bfd", in_one_batch)
    yield Contest(ours, {"TRL pack_dataset": theirs}, outcome, bytes_written=ours().values.nbytes)


def _shuffled(count: int, is_sliced: bool) -> Iterator[Contest]:
    """A shuffled dataset shows its column to Arrow as one chunk for each row."""
    arrow, datasets = needed("pyarrow"), needed("datasets")
    documents = _documents(token_lengths(count))
    stored = arrow.ListArray.from_arrays(documents.offsets[0].astype(np.int32), documents.values)
    dataset = datasets.Dataset(arrow.table({"input_ids": stored}), fingerprint="corpus")
    dataset = dataset.shuffle(seed=0, keep_in_memory=True, new_fingerprint="shuffled")
    chunks = dataset.with_format("arrow")["input_ids"]
    pack = partial(tensorfill.pack_batch, fill_value=_PAD_ID, length=_ROW_SIZE)
    # The peer gets its chunks for nothing, though `datasets` makes them in a Python loop.
    yield Contest(
        partial(pack, chunks if is_sliced else dataset["input_ids"]),
        {"the same after combine_chunks": lambda: pack(chunks.combine_chunks())},
        lambda batch: [batch.values],
    )


def _dense_mask(rows: int, size: int) -> Iterator[Contest]:
    batch = _packed(rows, size)
    # Each padding position is a segment of its own, as it sees only itself.
    segments = np.where(batch.mask(), batch.segment_ids(), -1 - np.arange(size)).astype(np.int16)
    triangle = np.tri(size, dtype=bool)

    def with_numpy() -> Array:
        mask: Array = segments[:, None, :, None] == segments[:, None, None, :]
        mask &= triangle
        return mask

    yield Contest(batch.attention_mask, {"NumPy": with_numpy}, bytes_written=rows * size * size)


def _block_mask(size: int) -> Iterator[Contest]:
    torch, flex = needed("torch"), needed("torch.nn.attention.flex_attention")
    batch = _packed(1, size)
    segments = torch.from_numpy(
        np.where(batch.mask(), batch.segment_ids(), -1 - np.arange(size))[0]
    )
    segments = segments.int()

    def is_visible(row: Any, head: Any, query: Any, key: Any) -> Any:
        return (segments[query] == segments[key]) & (key <= query)

    def outcome(mask: Any) -> list[Array]:
        return [part.numpy() for part in mask.as_tuple() if torch.is_tensor(part)]

    compiled = torch.compile(flex.create_block_mask, dynamic=False)
    theirs = partial(compiled, is_visible, 1, None, size, size, device="cpu")
    yield Contest(batch.block_mask, {"compiled create_block_mask": theirs}, outcome)


ROWS = [
    Row("pack_batch, 5,000 documents from Arrow", partial(_corpus, 5_000)),
    Row("pack_batch, 50,000 documents from Arrow", partial(_corpus, 50_000), 60, 7),
    Row("pack_batch, a shuffled column of 80,000", partial(_shuffled, 80_000, False), 0.7, 7),
    Row("pack_batch, 80,000 chunks of one row", partial(_shuffled, 80_000, True), 0.7, 7),
    Row("attention_mask, 8 x 512 x 512, bool", partial(_dense_mask, 8, 512)),
    Row("attention_mask, 4 x 4096 x 4096, bool", partial(_dense_mask, 4, 4096), 5),
    Row("block_mask, 16,384 tokens", partial(_block_mask, 16_384), 100),
]
