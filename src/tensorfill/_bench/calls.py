"""Rows for everyday calls on a few elements, where reading the arguments is all of the cost."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import tensorfill
from tensorfill import LOWEST, fill, full, full_like, pad
from tensorfill._bench.harness import Contest, Row, needed

Call = Callable[[Any], Any]

_ROW = np.arange(8, dtype=np.float32)
_MASK = np.eye(8, dtype=bool)
_LENGTHS = np.random.default_rng(0).integers(1, 128, 32)


def _array(dtype: Any = np.float32) -> Any:
    return np.zeros((8, 8), dtype)


def _tensor(is_tracked: bool = False) -> Any:
    return needed("torch").zeros(8, 8, requires_grad=is_tracked)


def _in_place(x: Any, ours: Call, peer: Call, peer_name: str) -> Iterator[Contest]:
    def reset() -> None:
        x[...] = 0

    def outcome(_: Any) -> list[Any]:
        array = np.asarray(x)
        return [array.astype(str) if array.dtype.hasobject else array]

    yield Contest(lambda: ours(x), {peer_name: lambda: peer(x)}, outcome=outcome, reset=reset)


def _fill(name: str, target: Callable[[], Any], ours: Call, peer: Call, peer_name: str) -> Row:
    return Row(f"small fill, {name}", lambda: _in_place(target(), ours, peer, peer_name))


def _of_dtype(dtype: str, value: Any) -> Row:
    target = partial(_array, dtype)
    return _fill(dtype, target, lambda x: fill(x, value), lambda x: x.fill(value), "ndarray.fill")


def _new(name: str, given: Callable[[], Any], ours: Call, peer: Call, peer_name: str) -> Row:
    def setup() -> Iterator[Contest]:
        x = given()
        yield Contest(partial(ours, x), {peer_name: partial(peer, x)})

    return Row(f"small {name}", setup)


def _masked_tensor() -> Iterator[Contest]:
    mask = needed("torch").from_numpy(_MASK)
    yield from _in_place(
        _tensor(), lambda x: fill(x, 3, where=mask), lambda x: x.masked_fill_(mask, 3), "torch"
    )


def _by_torch(name: str, given: Callable[[], Any], ours: Call, peer: Callable[..., Any]) -> Row:
    """`peer` takes torch, and then the tensor."""

    def setup() -> Iterator[Contest]:
        x = given()
        yield Contest(partial(ours, x), {"torch": partial(peer, needed("torch"), x)})

    return Row(f"small {name}", setup)


ROWS = [
    _fill(
        "LOWEST",
        _array,
        lambda x: fill(x, LOWEST),
        lambda x: x.fill(np.finfo(x.dtype).min),
        "ndarray.fill",
    ),
    _fill("a row", _array, lambda x: fill(x, _ROW), lambda x: x.__setitem__(..., _ROW), "NumPy"),
    _fill(
        "masked",
        _array,
        lambda x: fill(x, 3, where=_MASK),
        lambda x: np.putmask(x, _MASK, 3),
        "np.putmask",
    ),
    _of_dtype("complex64", 1 + 2j),
    _of_dtype("U4", "ab"),
    _of_dtype("object", None),
    Row("small fill, a masked tensor", _masked_tensor),
    _new(
        "full, a colour",
        lambda: (1, 2, 3),
        lambda colour: full((8, 3), colour, np.uint8),
        lambda colour: np.full((8, 3), colour, np.uint8),
        "np.full",
    ),
    _new("full_like", _array, lambda x: full_like(x, 3), lambda x: np.full_like(x, 3), "NumPy"),
    _new(
        "sequence_mask",
        _LENGTHS.copy,
        tensorfill.sequence_mask,
        lambda lengths: np.arange(lengths.max()) < lengths[:, None],
        "NumPy",
    ),
    _by_torch(
        "full, a tensor's shape and device",
        _tensor,
        lambda x: full(x.shape, 3, x.dtype, device=x.device),
        lambda torch, x: torch.full(x.shape, 3, dtype=x.dtype, device=x.device),
    ),
    _by_torch(
        "full_like, a tensor",
        _tensor,
        lambda x: full_like(x, 3),
        lambda torch, x: torch.full_like(x, 3),
    ),
    _by_torch(
        "pad, a tensor with grad",
        partial(_tensor, is_tracked=True),
        lambda x: pad(x, 1, fill_value=3),
        lambda torch, x: torch.nn.functional.pad(x, (1, 1, 1, 1), value=3),
    ),
]
