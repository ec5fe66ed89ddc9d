"""Rows for torch tensors on a CUDA device. Every call is timed until the device has finished."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import tensorfill
from tensorfill._bench.harness import Contender, Contest, Row, Unavailable, needed
from tensorfill._bench.pad import token_rows, with_gradients


def _torch() -> Any:
    torch = needed("torch")
    if not torch.cuda.is_available():
        raise Unavailable("needs a CUDA device")
    return torch


def _contest(ours: Contender, peer_name: str, peer: Contender, **options: Any) -> Contest:
    synchronize = _torch().cuda.synchronize

    def finished(contender: Contender) -> Any:
        result = contender()
        synchronize()
        return result

    return Contest(partial(finished, ours), {peer_name: partial(finished, peer)}, **options)


def _fill(size: int) -> Iterator[Contest]:
    x = _torch().zeros(size // 4, device="cuda")
    ours, peer = partial(tensorfill.fill, x, 1.5), partial(x.fill_, 1.5)
    yield _contest(ours, "torch fill_", peer, reset=x.zero_, bytes_written=x.nbytes)


def zeroing(size: int) -> Contender:
    """The card's write bandwidth: the seconds of torch's `zero_`, by the device's clock."""
    torch = _torch()
    x, marks = torch.empty(size // 4, device="cuda"), [torch.cuda.Event(True) for _ in range(2)]

    def seconds() -> float:
        x.zero_()  # Keeps the device busy while the rest is queued.
        marks[0].record()
        x.zero_()
        marks[1].record()
        marks[1].synchronize()
        return float(marks[0].elapsed_time(marks[1])) / 1e3

    return seconds


def _full() -> Iterator[Contest]:
    torch, shape = _torch(), (1 << 28,)
    options = {"dtype": torch.float32, "device": "cuda"}
    ours, peer = (partial(full, shape, 1.5, **options) for full in (tensorfill.full, torch.full))
    yield _contest(ours, "torch.full", peer, bytes_written=1 << 30)


def _batch(source: str, count: int) -> Iterator[Contest]:
    torch = _torch()
    rows = [torch.tensor(row, device=source) for row in token_rows(count, 512)]
    yield _contest(
        lambda: tensorfill.pad_batch(rows, -1, device="cuda").values,
        "pad_sequence",
        lambda: torch.nn.utils.rnn.pad_sequence(rows, True, -1).to("cuda", non_blocking=True),
    )


def _gradients() -> Iterator[Contest]:
    yield from with_gradients("cuda", _torch().cuda.synchronize)


ROWS = [
    Row("CUDA fill, 4 KiB", partial(_fill, 4 << 10)),
    Row("CUDA fill, 1 GiB", partial(_fill, 1 << 30)),
    Row("CUDA full, 1 GiB", _full),
    Row("CUDA pad_batch, 200 rows from the host", partial(_batch, "cpu", 200)),
    Row("CUDA pad_batch, 8 rows on the device", partial(_batch, "cuda", 8)),
    Row("CUDA pad_batch, 200 rows on the device", partial(_batch, "cuda", 200)),
    Row("CUDA pad_batch, 32 items, forward and backward", _gradients),
]
