"""Rows for `pad_batch`, `Collator` and `pad`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import tensorfill
from tensorfill._bench.fill import as_torch
from tensorfill._bench.harness import Contender, Contest, Row, host_arrays, installed, needed
from tensorfill._types import Array


def token_rows(count: int, longest: int) -> list[Array]:
    random = np.random.default_rng(0)
    return [random.integers(1, 50_000, size) for size in random.integers(1, longest + 1, count)]


def _row_loop(rows: list[Any], dtype: Any, trailing: tuple[int, ...] = ()) -> Array:
    padded = np.full((len(rows), max(map(len, rows)), *trailing), -1, dtype)
    for index, row in enumerate(rows):
        padded[index, : len(row)] = row
    return padded


def _pad_sequence(tensors: list[Any]) -> Contender:
    pad_sequence = needed("torch.nn.utils.rnn").pad_sequence
    return lambda: pad_sequence(tensors, batch_first=True, padding_value=-1)


def _batch(items: Any, peers: dict[str, Contender], **options: Any) -> Contest:
    ours = partial(tensorfill.pad_batch, items, -1, **options)
    return Contest(lambda: ours().values, peers, bytes_written=ours().values.nbytes)


def lists(count: int, longest: int) -> Iterator[Contest]:
    rows = [row.tolist() for row in token_rows(count, longest)]
    yield _batch(rows, {"NumPy row loop": partial(_row_loop, rows, np.int64)})


def arrays(count: int, longest: int, dtype: str | None = None) -> Iterator[Contest]:
    rows = token_rows(count, longest)
    peers: dict[str, Contender] = {"NumPy row loop": partial(_row_loop, rows, dtype or np.int64)}
    if installed("torch") and dtype is None:
        peers["pad_sequence"] = _pad_sequence(list(map(as_torch, rows)))
    yield _batch(rows, peers, dtype=dtype)


def tensors(count: int, longest: int) -> Iterator[Contest]:
    rows = list(map(needed("torch").tensor, token_rows(count, longest)))
    yield _batch(rows, {"pad_sequence": _pad_sequence(rows)})


def tracked(count: int, longest: int) -> Iterator[Contest]:
    tensor = needed("torch").tensor
    rows = [
        tensor(row.astype(np.float32), requires_grad=True) for row in token_rows(count, longest)
    ]
    yield _batch(rows, {"pad_sequence": _pad_sequence(rows)})


def _arrow() -> Iterator[Contest]:
    column = needed("pyarrow").array(token_rows(200, 512))

    def through_mask() -> Array:
        lengths = np.diff(column.offsets.to_numpy())
        is_real = np.arange(lengths.max(), dtype=lengths.dtype) < lengths[:, None]
        padded = np.full(is_real.shape, -1, np.int64)
        padded[is_real] = column.values.to_numpy()
        return padded

    yield _batch(column, {"NumPy mask": through_mask})


def _polars() -> Iterator[Contest]:
    series = needed("polars").from_arrow(needed("pyarrow").array(token_rows(200, 512)))
    column = series.to_arrow()
    yield _batch(
        series, {"ours on its Arrow array": lambda: tensorfill.pad_batch(column, -1).values}
    )


def _speech() -> Iterator[Contest]:
    random = np.random.default_rng(0)
    frames = [random.random((size, 80), np.float32) for size in random.integers(300, 3001, 32)]
    items: list[Any] = frames
    peers: dict[str, Contender] = {"NumPy row loop": partial(_row_loop, frames, np.float32, (80,))}
    if installed("torch"):
        items = list(map(as_torch, frames))
        peers["pad_sequence"] = _pad_sequence(items)
    yield _batch(items, peers)


def with_gradients(device: str, finish: Callable[[], Any] = lambda: None) -> Iterator[Contest]:
    torch, sizes = needed("torch"), np.random.default_rng(0).integers(30, 301, 32).tolist()
    items = [torch.rand(size, 256, device=device, requires_grad=True) for size in sizes]
    upstream = torch.rand(32, max(sizes), 256, device=device)

    def forward_and_backward(pad: Contender) -> tuple[Any, ...]:
        padded = pad()
        gradients = torch.autograd.grad(padded, items, upstream)
        finish()
        return padded, *gradients

    yield Contest(
        partial(forward_and_backward, lambda: tensorfill.pad_batch(items, -1).values),
        {"pad_sequence": partial(forward_and_backward, _pad_sequence(items))},
    )


def _into_slices(images: list[Any], empty: Any) -> Any:
    height, width = (max(image.shape[axis] for image in images) for axis in (1, 2))
    padded = empty((len(images), 3, height, width))
    for slot, image in zip(padded, images, strict=True):
        _, rows, columns = image.shape
        slot[:, :rows, :columns] = image
        slot[:, :rows, columns:] = -1
        slot[:, rows:] = -1
    return padded


def _images() -> Iterator[Contest]:
    random = np.random.default_rng(0)
    images = [random.random((3, *size), np.float32) for size in random.integers(500, 1001, (8, 2))]
    items: list[Any] = images
    peers: dict[str, Contender] = {
        "NumPy slices": partial(_into_slices, images, partial(np.empty, dtype=np.float32))
    }
    if torch := installed("torch"):
        items = list(map(as_torch, images))
        peers["torch slices"] = partial(_into_slices, items, torch.empty)
    yield _batch(items, peers, axis=(1, 2))


def _collator() -> Iterator[Contest]:
    transformers, tokenizers = needed("transformers"), needed("tokenizers")
    needed("torch")
    vocabulary = tokenizers.models.WordLevel({"<pad>": 0}, unk_token="<pad>")
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(vocabulary), pad_token="<pad>"
    )
    rows = [row.tolist() for row in token_rows(32, 512)]
    samples = [{"input_ids": row, "attention_mask": [1] * len(row), "labels": row} for row in rows]
    ours = tensorfill.Collator(
        {"input_ids": 0, "labels": -100}, masks={"attention_mask": "input_ids"}, like="torch"
    )
    theirs = transformers.DataCollatorForSeq2Seq(tokenizer)
    yield Contest(
        lambda: ours(samples),
        {"DataCollatorForSeq2Seq": lambda: theirs(samples)},
        outcome=lambda batch: host_arrays(tuple(batch[name] for name in sorted(batch))),
    )


def single(
    shape: tuple[int, ...], dtype: str, widths: tuple[tuple[int, int], ...], like: str = "numpy"
) -> Iterator[Contest]:
    x = np.random.default_rng(0).integers(0, 100, shape).astype(dtype)
    peers: dict[str, Contender] = {}
    if torch := needed("torch") if like == "torch" else installed("torch"):
        tensor, flat = as_torch(x), [width for pair in reversed(widths) for width in pair]
        peers["F.pad"] = partial(torch.nn.functional.pad, tensor, flat, value=114)
    if like == "numpy":
        peers["np.pad"] = partial(np.pad, x, widths, constant_values=114)
    ours = partial(tensorfill.pad, tensor if like == "torch" else x, widths, fill_value=114)
    yield Contest(ours, peers, bytes_written=ours().nbytes)


_SMALL = ((64, 64), "float32", ((2, 2), (2, 2)))

ROWS = [
    Row("pad_batch, 200 lists of up to 512 ints", partial(lists, 200, 512), 6),
    Row("pad_batch, the same as int64 arrays", partial(arrays, 200, 512), 5),
    Row("pad_batch, the same as torch tensors", partial(tensors, 200, 512)),
    Row("pad_batch, the same as an Arrow list array", _arrow, 3),
    Row("pad_batch, the same as a polars column", _polars, 0.8),
    Row("pad_batch, 64 lists of up to 50,000 ints", partial(lists, 64, 50_000)),
    Row("pad_batch, 32 speech items, up to 3000 by 80", _speech, 1.6),
    Row("pad_batch, 32 items, forward and backward", partial(with_gradients, "cpu")),
    Row("pad_batch, 8 images, 3 by up to 1000 by 1000", _images, 2),
    Row("Collator, 32 rows with labels and mask", _collator, 30),
    Row("pad, 64 by 64", partial(single, *_SMALL), 3),
    Row("pad, a torch tensor of 64 by 64", partial(single, *_SMALL, like="torch")),
    Row(
        "pad, 1080p uint8 to a square",
        partial(single, (1080, 1920, 3), "uint8", ((420, 420), (0, 0), (0, 0))),
        1.3,
    ),
]
