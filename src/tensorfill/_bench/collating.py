"""Rows for `PackingCollator`, items that are ragged inside, and a DataLoader with a worker."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import tensorfill
from tensorfill._bench.harness import Contest, Row, host_arrays, needed
from tensorfill._bench.planning import token_lengths
from tensorfill._types import Array

_BATCH_SIZE = 32
# A worker runs ahead while the clock is stopped. Over this many batches that hardly counts.
_BATCHES_PER_CALL = 50


def _token_lists(count: int) -> list[list[int]]:
    random = np.random.default_rng(0)
    return [random.integers(1, 50_000, size).tolist() for size in token_lengths(count)]


def _fields(batch: Any) -> list[Array]:
    """The tensors and sizes of a batch. Only one contender has `use_cache`."""
    names = sorted(set(batch) - {"use_cache"})
    return host_arrays(tuple(np.asarray(batch[name]) for name in names))


def _packing() -> Iterator[Contest]:
    needed("torch")
    theirs = needed("transformers").DataCollatorWithFlattening(
        return_flash_attn_kwargs=True, return_seq_idx=True
    )
    samples = [{"input_ids": row, "labels": row} for row in _token_lists(_BATCH_SIZE)]
    ours = tensorfill.huggingface.PackingCollator(None)
    peers = {"DataCollatorWithFlattening": lambda: theirs(samples)}
    yield Contest(partial(ours, samples), peers, _fields)


def _two_levels() -> Iterator[Contest]:
    torch, folded = needed("torch"), needed("foldedtensor")
    random = np.random.default_rng(0)
    items = [
        [random.integers(1, 50_000, size).tolist() for size in random.integers(1, 26, count)]
        for count in [75, *random.integers(1, 76, _BATCH_SIZE - 1)]
    ]

    def ours() -> Any:
        return tensorfill.pad_batch(items, 0, torch.int64, axis=(0, 1)).values

    def theirs() -> Any:
        return folded.as_folded_tensor(items, dtype=torch.int64)

    yield Contest(ours, {"foldedtensor": theirs}, lambda x: [x.as_subclass(torch.Tensor).numpy()])


def _loader() -> Iterator[Contest]:
    torch, transformers = needed("torch"), needed("transformers")
    tokenizers = needed("tokenizers")
    vocabulary = tokenizers.models.WordLevel({"<pad>": 0}, unk_token="<pad>")
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(vocabulary), pad_token="<pad>"
    )
    rows = [row[:512] for row in _token_lists(_BATCH_SIZE)]
    samples = [{"input_ids": row, "attention_mask": [1] * len(row), "labels": row} for row in rows]

    def batches(collate: Any) -> Any:
        endless = itertools.repeat(list(range(_BATCH_SIZE)))
        loader = torch.utils.data.DataLoader(
            samples, batch_sampler=endless, collate_fn=collate, num_workers=1
        )
        return iter(loader)

    def last_of(stream: Iterator[Any]) -> Any:
        return next(itertools.islice(stream, _BATCHES_PER_CALL - 1, None))

    ours = batches(tensorfill.huggingface.PaddingCollator(tokenizer))
    theirs = batches(transformers.DataCollatorForSeq2Seq(tokenizer))
    peers = {"DataCollatorForSeq2Seq": lambda: last_of(theirs)}
    yield Contest(partial(last_of, ours), peers, _fields)


ROWS = [
    Row("PackingCollator, 32 samples", _packing, 30),
    Row("pad_batch, two ragged levels, 32 by 75 by 25", _two_levels, 4),
    Row(f"a DataLoader with one worker, {_BATCHES_PER_CALL} batches of 32", _loader, 10, 5),
]
