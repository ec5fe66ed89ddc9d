"""Seeded cases for `pad` and the fills of a part, each with what NumPy makes of it."""

import math
import tracemalloc
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import tensorfill
from support.strategies import Layout, as_bytes, random_array, random_bytes, same

COPYING_MODES = ("edge", "reflect", "symmetric", "wrap")


def pick(random, choices):
    return choices[random.integers(len(choices))]


def random_shape(random, min_rank=1, sizes=(1, 1, 2, 2, 3, 3, 4, 5, 7, 0)):
    """Small axes, of which one is sometimes long."""
    shape = [pick(random, sizes) for _ in range(random.integers(min_rank, 5))]
    if random.random() < 0.4:
        shape[random.integers(len(shape))] = pick(random, (17, 33, 70, 150))
    return tuple(shape)


def random_layout(random, dtype, shape):
    """Dense or with steps, flips and gaps, in any order of the axes."""
    axes = random.permutation(len(shape)) if random.random() < 0.4 else range(len(shape))
    is_dense = random.random() < 0.5
    strides, offset, extent = [0] * len(shape), int(random.integers(64, 128)), dtype.itemsize
    for axis in reversed(axes):
        step = 1 if is_dense else pick(random, (1, 1, 1, 2, -1, -3))
        strides[axis] = step * extent
        offset += abs(strides[axis]) * max(shape[axis] - 1, 0) * (step < 0)
        extent = abs(strides[axis]) * max(shape[axis], 1)
        extent += 0 if is_dense else pick(random, (0, 0, dtype.itemsize, 1))
    return Layout(dtype, shape, tuple(strides), offset, extent + 256)


def random_value_shape(random, shape):
    """Mostly that of a single element, and otherwise one that broadcasts to `shape`."""
    if random.random() < 0.7:
        return ()
    return tuple(pick(random, (size, size, 1)) for size in shape[random.integers(len(shape)) :])


def random_widths(random, shape, crops=False):
    """Some are several times their axis. Each axis keeps an element, or is not padded."""
    widths, total = [], math.prod(shape)
    for size in shape:
        choices = (0, 0, 1, 2, 3, size - 1, size, 2 * size + 1, 4 * size + 3)
        choices = (0,) if size == 0 else choices if total < 2000 else (0, 1)
        pair = [pick(random, choices), pick(random, choices)]
        if crops and size > 1 and random.random() < 0.3:
            pair[random.integers(2)] = -int(random.integers(1, size))
        widths.append(tuple(pair))
        total = total // max(size, 1) * (size + sum(pair))
    return widths


def numpy_pad(x, widths, mode, **options):
    """np.pad, after the crops that it lacks."""
    kept = [
        slice(max(-before, 0), size + min(after, 0))
        for size, (before, after) in zip(x.shape, widths, strict=True)
    ]
    return np.pad(x[tuple(kept)], np.maximum(widths, 0), mode, **options)


def padded_by_index(x, widths, mode, pairs=None):
    """What np.pad gives, for any dtype and bit for bit: it pads the numbers of the elements.

    `pairs` is an array of shape (rank, 2) with the constants.
    """
    numbers = np.arange(x.size).reshape(x.shape)
    if mode != "constant":
        return x.reshape(-1)[numpy_pad(numbers, widths, mode)]
    codes = np.arange(x.size, x.size + pairs.size).reshape(pairs.shape)
    table = np.concatenate([x.reshape(-1), pairs.reshape(-1)], dtype=x.dtype)
    return table[numpy_pad(numbers, widths, mode, constant_values=codes)]


class Part(NamedTuple):
    fill: Callable  # Takes the tensor and the value.
    selected: np.ndarray


def _along(vector, axis, shape):
    return np.broadcast_to(vector.reshape(-1, *[1] * (len(shape) - 1 - axis)), shape)


def random_indices(random, shape):
    axis = int(random.integers(-len(shape), len(shape)))
    size = shape[axis]
    indices = random.integers(-size, size, pick(random, (0, 1, 2, 5, size, 80))) if size else []
    chosen = np.zeros(size, bool)
    chosen[indices] = True
    return Part(
        lambda x, value: tensorfill.fill_at(x, indices, value, axis=axis),
        _along(chosen, axis % len(shape), shape) if size else np.zeros(shape, bool),
    )


def random_band(random, shape):
    rows, columns = shape[-2:]
    bounds = (None, 0, 1, -1, int(random.integers(-rows - 2, columns + 2)))
    lower, upper = pick(random, bounds), pick(random, bounds)
    diagonals = np.arange(columns) - np.arange(rows)[:, None]
    chosen = (diagonals >= (-np.inf if lower is None else lower)) & (
        diagonals <= (np.inf if upper is None else upper)
    )
    return Part(
        lambda x, value: tensorfill.fill_band(x, value, lower=lower, upper=upper),
        np.broadcast_to(chosen, shape),
    )


def random_lengths(random, shape):
    axis, side = int(random.integers(1, len(shape))), pick(random, ("right", "left", "center"))
    size = shape[axis]
    lengths = random.integers(0, size + 1, shape[0])
    starts = {"right": 0 * lengths, "left": size - lengths, "center": (size - lengths) // 2}[side]
    positions = np.indices(shape)
    offsets = positions[axis] - starts[positions[0]]
    return Part(
        lambda x, value: tensorfill.fill_padding(x, lengths, value, axis=axis, side=side),
        (offsets < 0) | (offsets >= lengths[positions[0]]),
    )


PARTS = {"fill_at": random_indices, "fill_band": random_band, "fill_padding": random_lengths}


def check_part(target, random, name, dtype, shape=None):
    """Fill a random part of a random view, and compare all of the memory around it too."""
    shape = shape or random_shape(random, 1 if name == "fill_at" else 2)
    layout, part = random_layout(random, dtype, shape), PARTS[name](random, shape)
    value = random_array(random_value_shape(random, shape), dtype, random)
    expected = random_bytes(layout.size, random)
    memory = target.upload(expected)
    np.copyto(as_bytes(layout.over(expected)), as_bytes(value), where=part.selected)
    x = target.view(memory, layout)
    assert part.fill(x, value) is x
    assert same(target.download(memory), expected), (layout, value.shape)


def check_pad(target, random, mode, dtype, shape=None):
    """Pad a random view: into a new tensor, or into another view whose surroundings must stay."""
    shape = shape or random_shape(random)
    layout, widths = random_layout(random, dtype, shape), random_widths(random, shape, crops=True)
    content = random_bytes(layout.size, random)
    pairs = random_array((len(shape), 2), dtype, random)
    options = {"constant_values": pairs} if mode == "constant" else {}
    expected = padded_by_index(as_bytes(layout.over(content)), widths, mode, as_bytes(pairs))
    x = target.view(target.upload(content), layout)
    if random.random() < 0.6:
        actual = target.download(tensorfill.pad(x, widths, mode, **options))
        assert actual.dtype == dtype
        assert same(as_bytes(actual), expected), (layout, widths)
        return
    out_layout = random_layout(random, dtype, expected.shape)
    around = random_bytes(out_layout.size, random)
    memory = target.upload(around)
    as_bytes(out_layout.over(around))[...] = expected
    out = target.view(memory, out_layout)
    assert tensorfill.pad(x, widths, mode, out=out, **options) is out
    assert same(target.download(memory), around), (layout, widths, out_layout)


def peak_bytes(call):
    """The most that Python and NumPy held at once during a second call."""
    call()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
