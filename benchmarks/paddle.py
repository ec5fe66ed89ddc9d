"""Paddle's tensors, beside Paddle's own calls. Its threads keep this group out of the usual run."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import tensorfill
from tensorfill._bench.harness import Contest, Row, needed
from tensorfill._types import Shape

_VALUE = -1.5


def _random(shape: Shape) -> Any:
    return needed("paddle").to_tensor(np.random.default_rng(0).random(shape, np.float32))


def full(shape: Shape) -> Iterator[Contest]:
    paddle = needed("paddle")
    ours, theirs = (
        partial(each.full, shape, _VALUE, paddle.float32) for each in (tensorfill, paddle)
    )
    yield Contest(ours, {"paddle.full": theirs})


def key_mask(shape: Shape) -> Iterator[Contest]:
    paddle, x = needed("paddle"), _random(shape)
    lengths = np.random.default_rng(0).integers(1, shape[-1], shape[0])
    mask = paddle.to_tensor(np.arange(shape[-1]) >= lengths[:, None, None, None])
    value = paddle.full([], _VALUE)
    yield Contest(
        partial(tensorfill.fill, x, _VALUE, where=mask, copy=True),
        {
            "masked_fill": partial(x.masked_fill, mask, _VALUE),
            "paddle.where": partial(paddle.where, mask, value, x),
        },
    )


def pad(shape: Shape, mode: Any) -> Iterator[Contest]:
    x, theirs = _random(shape), needed("paddle").nn.functional.pad
    options: dict[str, Any] = {"fill_value": _VALUE} if mode == "constant" else {}
    yield Contest(
        partial(tensorfill.pad, x, {2: (3, 3), 3: (3, 3)}, mode, **options),
        {"F.pad": partial(theirs, x, [3] * 4, mode, _VALUE)},
    )


def pad_batch(count: int, longest: int) -> Iterator[Contest]:
    paddle, random = needed("paddle"), np.random.default_rng(0)
    lengths = random.integers(1, longest, count)
    items = [paddle.to_tensor(random.integers(1, 50_000, length)) for length in lengths]

    def assign_rows() -> Any:
        batch = paddle.full([count, int(lengths.max())], -1, paddle.int64)
        for row, item in enumerate(items):
            batch[row, : len(item)] = item
        return batch

    def through_numpy() -> Any:
        batch = np.full((count, lengths.max()), -1)
        for row, item in zip(batch, items, strict=True):
            row[: len(item)] = item.numpy()
        return paddle.to_tensor(batch)

    yield Contest(
        lambda: tensorfill.pad_batch(items, -1).values,
        {"assigning rows": assign_rows, "a loop in NumPy": through_numpy},
    )


ROWS = [
    Row("Paddle full, 8 by 8", partial(full, (8, 8))),
    Row("Paddle full, 4096 by 4096", partial(full, (4096, 4096))),
    Row("Paddle copy with a key mask, 8 by 12 by 256 by 256", partial(key_mask, (8, 12, 256, 256))),
    Row("Paddle constant pad, 16 by 64 by 56 by 56", partial(pad, (16, 64, 56, 56), "constant")),
    Row("Paddle reflecting pad, 16 by 64 by 56 by 56", partial(pad, (16, 64, 56, 56), "reflect")),
    Row("Paddle pad_batch, 64 items of up to 512 ids", partial(pad_batch, 64, 512)),
]
