"""The table of docs/libraries.md, and the calls that each of its columns stands for."""

from pathlib import Path

import numpy as np

import tensorfill as tf

VALUES = np.array([[1, 2, 3], [4, 5, 6]], np.uint8)
MASK = np.array([[1, 0, 1], [0, 0, 1]], np.uint8)

TARGETS = {
    "fill": lambda x: tf.fill(x, 9),
    "where": lambda x: tf.fill(x, 9, where=MASK),
    "fill_at": lambda x: tf.fill_at(x, [1], 9),
    "fill_band": lambda x: tf.fill_band(x, 9, upper=0),
    "fill_padding": lambda x: tf.fill_padding(x, [1, 2], 9),
    "prepare_fill": lambda x: tf.prepare_fill(x, 9).run(),
    "pad's out": lambda x: tf.pad(VALUES[:, :1], {1: 1}, fill_value=9, out=x),
    "pad_batch's out": lambda x: tf.pad_batch([[7], [7, 8, 7]], 9, out=x),
}
INPUTS = {
    "pad": lambda x: tf.pad(x, 1, fill_value=9),
    "reflect": lambda x: tf.pad(x, 1, "reflect"),
    "pad_batch": lambda x: tf.pad_batch([x, x], 9, length=3).values,
    "two axes": lambda x: tf.pad_batch([x, x], 9, axis=(0, 1), length=(3, 4)).values,
    "pack_batch": lambda x: tf.pack_batch([x, x], 9, length=5).values,
    "from_items": lambda x: tf.Ragged.from_items([x, x]).values,
    "from_padded": lambda x: tf.Ragged.from_padded(x, [1, 2]).values,
    "sequence_mask": tf.sequence_mask,
    "Collator": lambda x: tf.Collator({"x": 9})([{"x": x}, {"x": x}])["x"],
}
FULL_LIKE = {
    "full_like": lambda x: tf.full_like(x, 9),
    "dtype": lambda x: tf.full_like(x, [7, 8, 9], "float32"),
    "shape": lambda x: tf.full_like(x, 9, shape=(4, 1)),
}
LIKE = {
    "full": lambda x: tf.full(2, 9, "int32", like=x),
    "pad_batch": lambda x: tf.pad_batch([[1], []], 9, "int32", like=x).values,
    "causal_mask": lambda x: tf.causal_mask(2, like=x),
}
AS_VALUE = {
    "full": lambda x: tf.full((2, 3), x),
    "in a list": lambda x: tf.full((2, 2, 3), [x, x]),
    "fill": lambda x: tf.fill(np.zeros((2, 3)), x),
    "pad": lambda x: tf.pad(np.zeros((1, 1)), ((0, 1), (0, 2)), fill_value=x),
    "pad_batch": lambda x: tf.pad_batch([[1], [1, 1, 1]], x).values,
}
AS_MASK = {
    "where": lambda x: tf.fill(np.zeros((2, 3)), 9, where=x),
    "from_mask": lambda x: tf.Ragged.from_mask(VALUES, x).values,
}


def documented():
    """The table's rows, as each array's name and its cells."""
    page = (Path(__file__).parents[2] / "docs/libraries.md").read_text()
    table = page.split("## What each gives")[1].strip().split("\n\n")[0].splitlines()[2:]
    rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in table)
    return {name.replace("`", ""): cells for name, *cells in rows}


def _as_array(x):
    return x.toarray() if hasattr(x, "toarray") else np.array(getattr(x, "magnitude", x))


def _outcome(call, make, values):
    """What a call gives. Whatever it gives must be what it gives for the plain values."""
    x = make(values.copy())
    try:
        result = call(x)
    except tf.TensorfillError:
        return "error"
    expected = call(values.copy())
    assert _as_array(result).dtype == expected.dtype
    assert _as_array(result).tolist() == expected.tolist()
    return {np.ndarray: "NumPy", type(x): "own"}.get(type(result), type(result))


def _target_outcome(call, make):
    x, expected = make(VALUES.copy()), VALUES.copy()
    try:
        call(x)
    except tf.TensorfillError:
        assert _as_array(x).tolist() == VALUES.tolist()
        return "error"
    call(expected)
    assert _as_array(x).tolist() == expected.tolist()
    return "written"


def check_row(name, make):
    """`make` wraps a NumPy array in the library's own."""
    target, as_input, full_like, like, operand = documented()[name]
    assert {key: _target_outcome(call, make) for key, call in TARGETS.items()} == dict.fromkeys(
        TARGETS, target
    )
    # A copy is of the kind that full_like gives.
    assert _outcome(lambda x: tf.fill(x, 9, where=MASK, copy=True), make, VALUES) == full_like
    for calls, values, cell in (
        (INPUTS, VALUES, as_input),
        (FULL_LIKE, VALUES, full_like),
        (LIKE, VALUES, like),
        (AS_VALUE, VALUES, "error" if operand == "error" else "NumPy"),
        (AS_MASK, MASK, "NumPy" if operand == "read" else "error"),
    ):
        found = {key: _outcome(call, make, values) for key, call in calls.items()}
        assert found == dict.fromkeys(calls, cell), found
