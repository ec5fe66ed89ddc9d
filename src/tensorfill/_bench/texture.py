"""Rows for the texture layouts on the CPU and on OpenGL."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from tensorfill import texture
from tensorfill._bench import texture_gl
from tensorfill._bench.harness import Contender, Contest, Row, installed
from tensorfill._geometry.texture_layout import as_matrices, divide_up
from tensorfill._types import Array, Shape


def _random(shape: Shape) -> Array:
    return np.random.default_rng(0).random(shape, np.float32) + 1


def _pack_by_pairs(x: Array) -> Array:
    """Two neighbours as one uint64, which halves NumPy's strided copies. Both sizes are even."""
    pairs = x.view(np.uint64)
    blocks = np.empty((len(x) // 2, pairs.shape[1], 2), np.uint64)
    blocks[..., 0], blocks[..., 1] = pairs[0::2], pairs[1::2]
    return blocks.view(np.float32)


def _pack_by_lanes(x: Array, size: tuple[int, int]) -> Array:
    batches, rows, columns = as_matrices(x.shape)
    texels = np.zeros((size[1], size[0], 4), x.dtype)
    grid = batches, divide_up(rows, 2), divide_up(columns, 2)
    blocks = texels.reshape(-1, 4)[: np.prod(grid)].reshape(*grid, 4)
    for lane in range(4):
        part = x.reshape(batches, rows, columns)[:, lane // 2 :: 2, lane % 2 :: 2]
        blocks[:, : part.shape[1], : part.shape[2], lane] = part
    return texels


def _encode(shape: Shape) -> Iterator[Contest]:
    x, size = _random(shape), texture.size(shape)
    peers: dict[str, Contender] = {"NumPy lanes": lambda: _pack_by_lanes(x, size)}
    if len(shape) == 2 and shape[0] % 2 == shape[1] % 2 == 0:
        peers["NumPy uint64 copies"] = lambda: _pack_by_pairs(x)
        if torch := installed("torch"):
            pairs = torch.from_numpy(x).view(torch.int64)
            peers["torch.stack"] = lambda: torch.stack((pairs[0::2], pairs[1::2]), -1).view(
                torch.float32
            )
    yield Contest(
        lambda: texture.encode(x),
        peers,
        bytes_written=16 * size[0] * size[1],
        yardsticks={"threaded copy": lambda: texture.encode(x, layout="dense")},
    )


def _decode(shape: tuple[int, int]) -> Iterator[Contest]:
    texels = texture.encode(_random(shape))

    def by_pairs() -> Array:
        blocks, pairs = texels.view(np.uint64), np.empty((shape[0], shape[1] // 2), np.uint64)
        pairs[0::2], pairs[1::2] = blocks[..., 0], blocks[..., 1]
        return pairs.view(np.float32)

    peers: dict[str, Contender] = {"NumPy uint64 copies": by_pairs}
    yield Contest(lambda: texture.decode(texels, shape), peers, bytes_written=texels.nbytes)


def _upload(dtype: str) -> Iterator[Contest]:
    return texture_gl.upload((2048, 2048), dtype, _pack_by_pairs)


ROWS = [
    Row("texture.encode, 2048 by 2048", partial(_encode, (2048, 2048)), 3),
    Row("texture.encode, 2047 by 2049", partial(_encode, (2047, 2049)), 3),
    Row("texture.encode, 8 by 224 by 224 by 3", partial(_encode, (8, 224, 224, 3))),
    Row("texture.decode, 2048 by 2048", partial(_decode, (2048, 2048))),
    Row("GL fill, 4096 by 4096", partial(texture_gl.fill, (4096, 4096))),
    Row("GL fill, 4095 by 4097", partial(texture_gl.fill, (4095, 4097))),
    Row("GL upload, 2048 by 2048", partial(_upload, "float32")),
    Row("GL upload, 2048 by 2048, uint8", partial(_upload, "uint8")),
]
