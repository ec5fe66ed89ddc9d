"""Work grows no faster than the job. These tests count lines and bytes, and never seconds.

Each case runs at a usual size and at ten times that. A bulk input must take no more Python at the
larger size, and any other input at most ten times as much.
"""

import sys
import tracemalloc
from functools import partial
from types import SimpleNamespace

import datasets
import nanoarrow as na
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import tensorfill as tf
from tensorfill import huggingface, texture

TOKENIZER = SimpleNamespace(pad_token_id=0, padding_side="right")
SIZE = 300
GROWTH = 12  # Ten times, with room for sorting and for arrays that grow in steps.


def lines_of(call):
    """The lines of Python that a call runs, in any library."""
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    finally:
        sys.settrace(before)
    return count


def peak_of(call):
    """The most bytes that Python and NumPy hold for a call."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def lengths(n):
    return np.arange(n) % 7 + 1


def ragged(n):
    return tf.Ragged.from_lengths(np.ones(lengths(n).sum(), "i4"), lengths(n))


def lists(n):
    return [each.tolist() for each in ragged(n)]


def grids(n):
    """Each is rectangular, and they differ on both axes."""
    return [[[1] * (row % 3 + 1)] * (row % 2 + 1) for row in range(n)]


def documents(n):
    return [[[1] * (row % 3 + 1), [1]] for row in range(n)]


def one_row_chunks(rows):
    column = pa.array(rows)
    return pa.chunked_array([column[at : at + 1] for at in range(len(column))])


def shuffled(rows):
    dataset = datasets.Dataset(pa.table({"input_ids": rows}), fingerprint="rows")
    return dataset.shuffle(0, keep_in_memory=True, new_fingerprint="shuffled")


def windows(n):
    """End to end, these rows hold n * n elements."""
    return pa.ListViewArray.from_arrays(np.arange(n), np.full(n, n), np.arange(2 * n) % 100)


def one_long_text(n):
    return ["x" * 10 * n] + ["y"] * n


def nested(depth):
    return [nested(depth - 1)] if depth else 1


def matrix(n):
    return np.zeros((n, 8), "f4")


def packed(n):
    return tf.pack_batch(ragged(n), length=16)


CUT = {"max_length": 8, "too_long": "keep_start"}
BOTH = {"axis": (0, 1)}
BULK = {
    "full": lambda n: partial(tf.full, (n, 8), matrix(n), "f2"),
    "full, a list": lambda n: partial(tf.full, n, [0.5] * n, "f2"),
    "full, text": lambda n: partial(tf.full, n, np.array(["ab"] * n), "S3"),
    "full_like": lambda n: partial(tf.full_like, matrix(n).T, 1),
    "full_like, a table": lambda n: partial(tf.full_like, pd.DataFrame(matrix(n)), 1),
    "full_lazy": lambda n: partial(tf.full_lazy, (n, 8), 1),
    "fill": lambda n: partial(tf.fill, matrix(n), 1, where=np.arange(n)[:, None] % 2),
    "fill, a copy": lambda n: partial(tf.fill, matrix(n), 1, where=matrix(n) == 0, copy=True),
    "fill_at": lambda n: partial(tf.fill_at, matrix(n), np.arange(0, n, 2), 1),
    "fill_band": lambda n: partial(tf.fill_band, matrix(n), 1, upper=0),
    "fill_padding": lambda n: partial(tf.fill_padding, matrix(n), lengths(n), 1),
    "prepare_fill": lambda n: tf.prepare_fill(matrix(n), matrix(n) + 1).run,
    "pad": lambda n: partial(tf.pad, matrix(n), 2),
    "pad, wide": lambda n: partial(tf.pad, np.arange(3), n, "reflect"),
    "sequence_mask": lambda n: partial(tf.sequence_mask, lengths(n)),
    "causal_mask": lambda n: partial(tf.causal_mask, 8, n),
    "plan_packs": lambda n: partial(tf.plan_packs, lengths(n), 16),
    "tiny lists": lambda n: partial(tf.pad_batch, lists(n)),
    "tiny arrays": lambda n: partial(tf.pad_batch, list(ragged(n)), dtype="f4"),
    "tiny tensors": lambda n: partial(tf.pad_batch, list(map(torch.tensor, lists(n)))),
    "one huge item": lambda n: partial(tf.pack_batch, [[1] * n], length=8, too_long="split"),
    "one huge item, cut": lambda n: partial(tf.pad_batch, [[1] * n, *lists(n)], **CUT),
    "a Ragged": lambda n: partial(tf.pack_batch, ragged(n), length=16),
    "a column": lambda n: partial(tf.pad_batch, pa.array(lists(n))),
    "a chunk for each row": lambda n: partial(tf.pack_batch, one_row_chunks(lists(n)), length=16),
    "polars, a chunk for each row": lambda n: partial(
        tf.pad_batch, pl.from_arrow(one_row_chunks(lists(n)), rechunk=False)
    ),
    "a shuffled column": lambda n: partial(tf.pack_batch, shuffled(lists(n))["input_ids"]),
    "shuffled grids": lambda n: partial(tf.pad_batch, shuffled(grids(n))["input_ids"], **BOTH),
    "grids": lambda n: partial(tf.pad_batch, pa.array(grids(n)), **BOTH),
    "documents": lambda n: partial(tf.pad_batch, pa.array(documents(n)), **BOTH),
    "documents in lists": lambda n: partial(tf.pad_batch, documents(n), **BOTH),
    "windows": lambda n: partial(tf.pad_batch, windows(n), **CUT),
    "windows in chunks": lambda n: partial(
        tf.pad_batch, pa.chunked_array([windows(n)] * 2), dtype="U2", **CUT
    ),
    "merge_prefixes": lambda n: partial(tf.merge_prefixes, lists(n)),
    "from_items": lambda n: partial(tf.Ragged.from_items, lists(n)),
    "from_padded": lambda n: partial(tf.Ragged.from_padded, matrix(n), lengths(n)),
    "from_mask": lambda n: partial(tf.Ragged.from_mask, matrix(n), matrix(n) == 0),
    **{
        member: lambda n, member=member: getattr(packed(n), member)
        for member in ("mask", "positions", "segment_ids", "cu_seqlens", "attention_mask")
    },
    "Collator, a table": lambda n: partial(
        tf.Collator({"x": 0}), pa.table({"x": one_row_chunks(lists(n)), "y": lengths(n)})
    ),
    "PackingCollator, a dataset": lambda n: partial(
        huggingface.PackingCollator(None), shuffled(lists(n))
    ),
    "texture.encode": lambda n: partial(texture.encode, matrix(n)),
}
# These take or give a Python object for each row.
ROW_BY_ROW = {
    "unpad": lambda n: packed(n).unpad,
    "iterating": lambda n: partial(list, ragged(n)),
    "BatchStream": lambda n: partial(list, tf.BatchStream(lists(n), 64)),
    "map_batches": lambda n: partial(tf.map_batches, list, lists(n), 64),
    "BatchSampler": lambda n: lambda: list(tf.BatchSampler(lengths(n), 64)),
    "a stream with a chunk for each row": lambda n: partial(
        tf.pad_batch, na.Array(one_row_chunks(grids(n // 5))), **BOTH
    ),
    "a stream, converted": lambda n: partial(
        tf.pad_batch, na.Array(one_row_chunks(lists(n // 5))), dtype=str
    ),
    "deep nesting": lambda n: partial(tf.pad_batch, [nested(n // 50)], axis=[*range(n // 50)]),
    "a deep value": lambda n: partial(tf.scalar, nested(n // 50), "i1"),
    "Collator": lambda n: partial(tf.Collator({"x": 0}), [{"x": x, "y": 1} for x in lists(n)]),
    "PaddingCollator": lambda n: partial(
        huggingface.PaddingCollator(TOKENIZER), [{"input_ids": x} for x in lists(n)]
    ),
    **{
        f"one long text in {name}": lambda n, table=table: partial(
            tf.Collator({}), table({"text": one_long_text(n)})
        )
        for name, table in (
            ("pyarrow", pa.table),
            ("a stream", lambda columns: na.Array(pa.table(columns))),
            ("pandas", lambda columns: pd.DataFrame(columns, dtype="string[python]")),
        )
    },
}


@pytest.mark.unsanitized
@pytest.mark.parametrize("name", BULK | ROW_BY_ROW)
def test_lines_and_bytes(name):
    small, large = map((BULK | ROW_BY_ROW)[name], (SIZE, 10 * SIZE))
    small()  # The first call imports, and fills caches.
    lines = lines_of(small)
    # A loop over rows would add a line for each of them.
    assert lines_of(large) <= (lines + SIZE if name in BULK else GROWTH * lines)
    assert peak_of(large) <= GROWTH * peak_of(small) + 2**17


@pytest.mark.unsanitized
def test_full_file(tmp_path):
    def write(n):
        return partial(tf.full_file, tmp_path / "x.npy", (n, 2**10), 1.5, overwrite=True)

    write(SIZE)()
    assert peak_of(write(10 * SIZE)) <= peak_of(write(SIZE)) + 2**17


class ElementCounter(TorchDispatchMode):
    """Counts the elements of all that torch's operators return, other than views."""

    count = 0

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        result = operator(*arguments, **(options or {}))
        if not operator.is_view:
            parts = result if isinstance(result, list | tuple) else [result]
            self.count += sum(each.numel() for each in parts if torch.is_tensor(each))
        return result


def items_of(x, n):
    return list(x.split(lengths(n).tolist()))


BACKWARD = {
    "unpad of one row": lambda x, n: tf.pack_batch(items_of(x, n)).unpad(),
    "unpad of packed rows": lambda x, n: tf.pack_batch(items_of(x, n), length=4 * n).unpad(),
    "unpad of padded rows": lambda x, n: tf.pad_batch(items_of(x, n)).unpad(),
    "iterating": lambda x, n: list(tf.Ragged.from_lengths(x, lengths(n))),
    "a Ragged": lambda x, n: [tf.pad_batch(tf.Ragged.from_lengths(x, lengths(n))).values],
    "from_items": lambda x, n: [tf.Ragged.from_items(items_of(x, n)).values],
    "pad": lambda x, n: [tf.pad(x, (0, n))],
}


@pytest.mark.parametrize("name", BACKWARD)
def test_backward_passes(name):
    def elements(n):
        x = torch.arange(float(lengths(n).sum()), requires_grad=True)
        loss = torch.cat([each.flatten() for each in BACKWARD[name](x, n)]).square().sum()
        with ElementCounter() as counter:
            loss.backward()
        assert torch.equal(x.grad, 2 * x)
        return counter.count

    assert elements(280) <= GROWTH * elements(28)


def test_unpad_with_gradients_gives_each_item():
    items = [torch.arange(float(size), requires_grad=True) + size for size in (3, 0, 1, 2, 0, 4)]
    for options in ({}, {"length": 5}, {"length": 8, "align": 2}):
        found = tf.pack_batch(items, **options).unpad()
        assert [each.tolist() for each in found] == [each.tolist() for each in items]
