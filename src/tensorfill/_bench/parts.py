"""Rows for the pad modes that copy, and for fills by index, band and length."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import tensorfill
from tensorfill._bench.fill import as_torch
from tensorfill._bench.harness import Contender, Contest, Row, installed, needed
from tensorfill._types import Array, Shape

_VALUE = -1.5


def reflect_image(shape: Shape, width: int) -> Iterator[Contest]:
    cv2 = needed("cv2")
    image = np.random.default_rng(0).integers(1, 256, shape, np.uint8)
    widths = [(width, width)] * 2 + [(0, 0)] * (len(shape) - 2)
    ours = partial(tensorfill.pad, image, widths, "reflect")
    peers: dict[str, Contender] = {
        "cv2.copyMakeBorder": partial(
            cv2.copyMakeBorder, image, *[width] * 4, cv2.BORDER_REFLECT_101
        ),
        "np.pad": partial(np.pad, image, widths, "reflect"),
    }
    yield Contest(ours, peers, bytes_written=ours().nbytes)


def reflect_features(shape: Shape, width: int) -> Iterator[Contest]:
    torch_pad = needed("torch.nn.functional").pad
    x = as_torch(np.random.default_rng(0).random(shape, np.float32))
    widths = [(0, 0)] * 2 + [(width, width)] * 2
    ours = partial(tensorfill.pad, x, widths, "reflect")
    peers: dict[str, Contender] = {
        "F.pad": partial(torch_pad, x, (width,) * 4, "reflect"),
        "np.pad": partial(np.pad, x.numpy(), widths, "reflect"),
    }
    yield Contest(ours, peers, bytes_written=ours().nbytes)


def _in_place(x: Array, ours: Contender, peers: dict[str, Contender]) -> Contest:
    """All contenders write `x`, which holds ones."""
    ours()
    written = int(np.count_nonzero(x != 1)) * x.itemsize
    return Contest(ours, peers, lambda _: [x], partial(x.fill, 1), bytes_written=written)


def indices(shape: Shape, count: int, axis: int) -> Iterator[Contest]:
    x = np.ones(shape, np.float32)
    chosen = np.random.default_rng(0).choice(shape[axis], count, replace=False)
    window = (*[slice(None)] * axis, chosen)
    peers: dict[str, Contender] = {"NumPy assignment": partial(x.__setitem__, window, _VALUE)}
    if installed("torch"):
        peers["index_fill_"] = partial(as_torch(x).index_fill_, axis, as_torch(chosen), _VALUE)
    yield _in_place(x, partial(tensorfill.fill_at, x, chosen, _VALUE, axis=axis), peers)


def triangles(shape: Shape) -> Iterator[Contest]:
    x = np.ones(shape, np.float32)
    mask = ~np.tri(shape[-2], shape[-1], dtype=bool)
    peers: dict[str, Contender] = {
        "np.copyto(where=)": partial(np.copyto, x, np.float32(_VALUE), where=mask)
    }
    if installed("torch"):
        peers["masked_fill_"] = partial(as_torch(x).masked_fill_, as_torch(mask), _VALUE)
    yield _in_place(x, partial(tensorfill.fill_band, x, _VALUE, lower=1), peers)


def _slice_loop(x: Any, lengths: list[int]) -> None:
    for row, length in enumerate(lengths):
        x[row, length:] = _VALUE


def padding(shape: Shape) -> Iterator[Contest]:
    x = np.ones(shape, np.float32)
    lengths = np.random.default_rng(0).integers(1, shape[1] + 1, shape[0])
    peers: dict[str, Contender] = {"NumPy slices": partial(_slice_loop, x, lengths.tolist())}
    if installed("torch"):
        tensor = as_torch(x)
        mask = as_torch(np.arange(shape[1]) >= lengths[:, None])
        mask = mask.reshape(*shape[:2], *[1] * (len(shape) - 2))
        peers["torch slices"] = partial(_slice_loop, tensor, lengths.tolist())
        peers["masked_fill_"] = partial(tensor.masked_fill_, mask, _VALUE)
    yield _in_place(x, partial(tensorfill.fill_padding, x, lengths, _VALUE), peers)


ROWS = [
    Row("reflect 1080p uint8, 30 wide", partial(reflect_image, (1080, 1920, 3), 30), 1.5),
    Row("reflect 1080p uint8, 300 wide", partial(reflect_image, (1080, 1920, 3), 300)),
    Row("reflect 224x224 uint8, 4 wide", partial(reflect_image, (224, 224, 3), 4)),
    Row("reflect 8x64x128x128, 1 wide", partial(reflect_features, (8, 64, 128, 128), 1), 1.5),
    Row("reflect 8x64x128x128, 16 wide", partial(reflect_features, (8, 64, 128, 128), 16), 1.5),
    Row("reflect 8x256x16x16, 1 wide", partial(reflect_features, (8, 256, 16, 16), 1)),
    Row("fill_at 256 rows of 64 KiB", partial(indices, (1024, 16384), 256, 0), 1.5),
    Row("fill_at 4096 rows of 256 B", partial(indices, (65536, 64), 4096, 0)),
    Row("fill_at 256 columns of 1024x4096", partial(indices, (1024, 4096), 256, 1)),
    Row("fill_band 16x1024x1024, upper triangles", partial(triangles, (16, 1024, 1024)), 4),
    Row("fill_band 4096x32x32, upper triangles", partial(triangles, (4096, 32, 32))),
    Row("fill_padding 32x1500x512", partial(padding, (32, 1500, 512)), 1.1),
    Row("fill_padding 4096x128", partial(padding, (4096, 128))),
]
