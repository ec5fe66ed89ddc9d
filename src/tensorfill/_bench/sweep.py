"""Rows that look for cliffs: small calls, sizes, threads, masks, gradients and batch sizes."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import tensorfill
from tensorfill._bench import calls, fill, layers, pad
from tensorfill._bench.fill import KIB, MIB
from tensorfill._bench.harness import Contest, Row, installed
from tensorfill._types import Shape


def _size(size: int) -> str:
    unit, name = next(
        pair for pair in ((MIB, "MiB"), (KIB, "KiB"), (1, "bytes")) if size >= pair[0]
    )
    return f"{size / unit:g} {name}"


def _one_thread(size: int) -> Iterator[Contest]:
    libraries = [tensorfill, *filter(None, [installed("torch")])]
    before = [library.get_num_threads() for library in libraries]
    try:
        for library in libraries:
            library.set_num_threads(1)
        yield from fill.dense(size)
    finally:
        for library, count in zip(libraries, before, strict=True):
            library.set_num_threads(count)


_SIZES = [64, KIB, 4 * KIB, 16 * KIB, *(n * KIB for n in (64, 160, 256, 512))]
_SIZES += [n * MIB for n in (2, 8, 20, 28, 32, 64, 256, 2048)]

# Odd sizes, from where a call takes tens of microseconds to beyond most caches.
_SCORES = [(2, 3, 33, 33), (2, 3, 67, 67), (3, 5, 127, 127), (8, 12, 197, 197), (512, 8, 9, 9)]
_FEATURES = [(2, 3, 31, 31), (4, 16, 57, 57), (8, 256, 13, 13), (2, 3, 1001, 1001)]


def _title(call: str, shape: Shape, has_gradient: bool = True) -> str:
    return f"{call}, {'x'.join(map(str, shape))}{', with backward' * has_gradient}"


def _layer_rows() -> Iterator[Row]:
    for shape, kind in product(_SCORES, ("key", "causal", "query")):
        title = partial(_title, f"{kind} mask", shape)
        yield Row(f"fill, {title(False)}", partial(layers.in_place, kind, "float32", shape))
        for has_gradient in (False, True):
            setup = partial(layers.masked, kind, "float32", has_gradient, shape)
            yield Row(f"copy, {title(has_gradient)}", setup)
    for shape in _SCORES[1:4]:
        yield Row(_title("scale and fill", shape), partial(layers.scaled_in_place, "key", shape))
        yield Row(_title("fill_band", shape), partial(layers.band, shape, True))
        yield Row(_title("fill_padding", shape[1:]), partial(layers.padding, shape[1:], True))
        for axis in (1, 3):
            setup = partial(layers.indices, shape, axis, True)
            yield Row(_title(f"fill_at axis {axis}", shape), setup)
    for shape, mode in product(_FEATURES, ("constant", "reflect", "edge", "wrap")):
        yield Row(_title(f"pad, {mode}", shape), partial(layers.padded, mode, shape, 3))


ROWS = [
    *calls.ROWS,
    *(Row(f"fill, {_size(size)}", partial(fill.dense, size)) for size in _SIZES),
    *(Row(f"full, {_size(size)}", partial(fill.new, (size // 4,))) for size in _SIZES[:-1:2]),
    *(
        Row(f"fill, {_size(size)}, {dtype}, unaligned", partial(fill.dense, size, dtype, 1))
        for dtype in ("uint8", "float16", "float64", "complex128")
        for size in (100 * KIB, 8 * MIB)
    ),
    *(
        Row(f"fill, {_size(size)}, one thread each", partial(_one_thread, size))
        for size in (MIB, 16 * MIB, 256 * MIB)
    ),
    *(
        Row(f"fill(x[:, :{kept}]), {2 * kept} columns", partial(fill.window, shape, slice(kept)))
        for kept in (1, 8, 24, 100, 1000)
        for shape in [(2 * MIB // kept, 2 * kept)]
    ),
    *(
        Row(
            f"fill(where=), {dtype}, {density:.0%} set",
            partial(fill.masked, 4 * MIB, density, dtype),
        )
        for dtype in ("uint8", "float32")
        for density in (0, 0.01, 0.5, 0.99, 1)
    ),
    *_layer_rows(),
    Row("fill, 2000 by 2000, a transposed value", partial(fill.transposed, 2000)),
    *(
        Row(f"pad_batch, {count} {form.__name__} of up to {longest}", partial(form, count, longest))
        for form in (pad.lists, pad.arrays)
        for count, longest in ((4, 16), (32, 128), (2000, 512), (20_000, 512), (100_000, 8))
    ),
    *(
        Row(f"pad_batch, {count} {name} of up to {longest}", partial(form, count, longest))
        for name, form in (("tensors", pad.tensors), ("tensors with grad", pad.tracked))
        for count, longest in ((4, 16), (32, 128), (500, 512))
    ),
    Row("pad_batch, int64 arrays to int32", partial(pad.arrays, 200, 5000, "int32")),
    Row("pad_batch, int64 arrays to float32", partial(pad.arrays, 200, 5000, "float32")),
    *(
        Row(f"pad, {rows} by {columns}", partial(pad.single, shape, "float32", ((1, 1), (1, 2))))
        for shape in ((4, 4), (512, 512), (4096, 4096), (500_000, 3))
        for rows, columns in [shape]
    ),
]
