"""Every call that may stand inside a model, written for the tensors of any framework.

Each function takes a float32 matrix and one length for each of its rows, and returns a list of
tensors. What it gives for NumPy arrays is what every framework and every transform must give.
"""

import re
from pathlib import Path

import numpy as np

import tensorfill as tf
from tensorfill._dispatch.select import read_tensor


def full(x, lengths):
    return [
        tf.full(x.shape, 2**24 + 1, "int32", like=x),
        tf.full((x.shape[0], 3), [0.1, -0.0, "-inf"], np.float32, like=x),
    ]


def full_like(x, lengths):
    return [tf.full_like(x, 0.1), tf.full_like(x, tf.HIGHEST, "uint8", shape=(2, x.shape[1]))]


def fill(x, lengths):
    return [
        tf.fill(x * 1, -0.0),
        tf.fill(x * 1, tf.LOWEST, where=x > 4.9),
        tf.fill(x * 1, x[0, :], where=(lengths % 2)[:, None]),
    ]


def fill_at(x, lengths):
    return [
        tf.fill_at(x * 1, [0, -1, 0], 7, axis=1),
        tf.fill_at(x * 1, lengths - 2, 1e-45, axis=-1),
        tf.fill_at(x * 1, lengths - 2, float("nan"), axis=-1),
    ]


def fill_band(x, lengths):
    return [tf.fill_band(x * 1, "-inf", lower=1), tf.fill_band(x * 1, 0.1, lower=-1, upper=0)]


def fill_padding(x, lengths):
    return [tf.fill_padding(x * 1, lengths, 0.1, side=side) for side in ("right", "center")]


def copies(x, lengths):
    return [
        tf.fill(x, -0.0, copy=True),
        tf.fill(x, tf.LOWEST, where=x > 4.9, copy=True),
        tf.fill(x[0, :], x[1, :], where=(lengths % 2)[:, None], copy=True),
        tf.fill_at(x, [0, -1, 0], 7, axis=1, copy=True),
        tf.fill_at(x, lengths - 2, 0.1, axis=-1, copy=True),
        tf.fill_band(x, "-inf", lower=1, copy=True),
        tf.fill_padding(x, lengths, 0.1, side="center", copy=True),
    ]


def pad(x, lengths):
    return [
        tf.pad(x, ((1, 2), (0, -1)), fill_value=-1e9),
        tf.pad(lengths, 1, fill_value=tf.LOWEST),
        tf.pad(x[:, 0, None], ((1, 1), (0, 1)), fill_value=[8, 9]),
        tf.pad(x, 1, constant_values=((1, 2), (3, 4))),
        tf.pad(x, {1: (2, 1)}, "edge"),
        tf.pad(x, ((0, 9), (-1, 2)), "reflect"),
        tf.pad(x, ((0, 0), (9, 2)), "symmetric"),
        tf.pad(x, 2, "wrap"),
    ]


def causal_mask(x, lengths):
    rows, columns = x.shape
    return [
        tf.causal_mask(rows, like=x),
        tf.causal_mask(rows, rows + columns, x.dtype, window=2, keep=0, pad=tf.LOWEST, like=x),
    ]


def sequence_mask(x, lengths):
    return [
        tf.sequence_mask(lengths, x.shape[1]),
        tf.sequence_mask(lengths, 2, "float32", side="left", keep=0, pad="-inf"),
    ]


def scalar(x, lengths):
    return [x + float(tf.scalar(0.1, "float16"))]


def pad_batch(x, lengths):
    rows = tf.pad_batch([x, x[1:, :], x[:1, :]], -1, side="left", multiple_of=4)
    boxes = tf.pad_batch([x, x[1:, 1:]], 9, axis=(0, 1), max_length=4, too_long="keep_end")
    return [rows.values, boxes.values]


def members(x, lengths):
    rows = tf.pad_batch([x, x[1:, :], x[:1, :]], side="left", multiple_of=4)
    boxes = tf.pad_batch([x, x[1:, 1:]], axis=(0, 1))
    return [
        *(rows.lengths, rows.rows, rows.starts, rows.sources, boxes.lengths),
        *(rows.mask(), boxes.mask("int8"), rows.positions(start=2), rows.segment_ids()),
        rows.attention_mask("float32", window=2, keep=0, pad=tf.LOWEST),
    ]


CALLS = {
    **{each.__name__: each for each in (full, full_like, fill, fill_at, fill_band, fill_padding)},
    "copy=True": copies,
    **{each.__name__: each for each in (pad, causal_mask, sequence_mask, scalar, pad_batch)},
    "Batch": members,
}


def inputs(rows=3, columns=5, index_dtype="int64"):
    """Both the values and the lengths differ from one shape to the next."""
    x = np.arange(rows * columns, dtype="float32").reshape(rows, columns)[::-1] + rows
    return x.copy(), ((np.arange(rows) + columns) % 4).astype(index_dtype)


def documented(transform):
    """The calls that the table in docs/models.md promises under a transform. It lists them all."""
    page = (Path(__file__).parents[2] / "docs" / "models.md").read_text()
    table = re.search(r"^\| call \|.*?\n\n", page, re.DOTALL | re.MULTILINE)[0].strip()
    header, _, *rows = (line.strip("| ").split(" | ") for line in table.splitlines())
    cells = {row[0].split("`")[1]: row[header.index(transform)] for row in rows}
    assert list(cells) == list(CALLS)
    assert set(cells.values()) <= {"yes", "no"}
    return [name for name, cell in cells.items() if cell == "yes"]


def joined(names):
    """One function that makes all of these calls, so that a compiler is started only once."""
    functions = [CALLS[name] for name in names]
    return lambda x, lengths: [result for each in functions for result in each(x, lengths)]


def assert_same(actual, expected):
    """Compare the dtypes, shapes and bytes of two lists of tensors of any kinds."""
    for at, pair in enumerate(zip(actual, expected, strict=True)):
        found, wanted = map(read_tensor, pair)
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), f"result {at}"
        assert found.tobytes() == wanted.tobytes(), f"result {at}: {found} is not {wanted}"
