"""Rows for fills and pads as eager models use them: real masks, copies and gradients."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import tensorfill
from tensorfill._bench.harness import Contest, Row, needed
from tensorfill._types import Array, Shape, Tensor

Layer = Callable[[Tensor], Tensor]

SCORES = (8, 8, 256, 256)  # Batch, heads, queries and keys.
_FEATURES = (8, 64, 125, 125)
_VALUE = -1e4
_TORCH_MODES = {"edge": "replicate", "wrap": "circular"}


def _lengths(count: int, size: int) -> Array:
    """Items are from half of the padded size to all of it."""
    return np.random.default_rng(0).integers(size // 2, size + 1, count)


def _mask(kind: str, shape: Shape) -> Array:
    """A key mask hides each item's padding, a query mask whole rows, a causal one the future."""
    if kind == "causal":
        return ~np.tri(*shape[-2:], dtype=np.bool)
    axis = len(shape) - (1 if kind == "key" else 2)
    mask = np.arange(shape[axis]) >= _lengths(shape[0], shape[axis])[:, None]
    return mask.reshape([size if at in (0, axis) else 1 for at, size in enumerate(shape)])


def _numbers(shape: Shape, dtype: str) -> Tensor:
    """Small whole numbers, whose sums have the same bits in any order."""
    torch = needed("torch")
    numbers = np.random.default_rng(1).integers(1, 4, shape, np.int8)
    return torch.from_numpy(numbers).to(getattr(torch, dtype))


def _contest(x: Tensor, ours: Layer, peers: dict[str, Layer], has_gradient: bool) -> Contest:
    """With a gradient, a call is a forward and a backward pass, and both results are compared."""
    if not has_gradient:
        return Contest(partial(ours, x), {name: partial(each, x) for name, each in peers.items()})
    torch = needed("torch")
    gradient = _numbers(tuple(ours(x).shape), str(x.dtype).removeprefix("torch."))
    x.requires_grad_()

    def both(layer: Layer) -> tuple[Tensor, Tensor]:
        result = layer(x)
        return result, torch.autograd.grad(result, x, gradient)[0].contiguous()

    return Contest(partial(both, ours), {name: partial(both, each) for name, each in peers.items()})


def _masking_peers(mask: Tensor) -> dict[str, Layer]:
    torch = needed("torch")
    return {
        "masked_fill": lambda x: x.masked_fill(mask, _VALUE),
        "torch.where": lambda x: torch.where(mask, _VALUE, x),
    }


def in_place(kind: str, dtype: str, shape: Shape = SCORES) -> Iterator[Contest]:
    torch, x = needed("torch"), _numbers(shape, dtype)
    mask, value = torch.from_numpy(_mask(kind, shape)), torch.tensor(_VALUE, dtype=x.dtype)
    peers: dict[str, Any] = {
        "masked_fill_": partial(x.masked_fill_, mask, _VALUE),
        "torch.where": partial(torch.where, mask, value, x, out=x),
    }
    yield Contest(partial(tensorfill.fill, x, _VALUE, where=mask), peers, reset=partial(x.fill_, 1))


def masked(kind: str, dtype: str, has_gradient: bool, shape: Shape = SCORES) -> Iterator[Contest]:
    mask = needed("torch").from_numpy(_mask(kind, shape))
    ours = partial(tensorfill.fill, fill_value=_VALUE, where=mask, copy=True)
    x = _numbers(shape, dtype)
    contest = _contest(x, ours, _masking_peers(mask), has_gradient)
    contest.yardsticks = {} if has_gradient else {"clone alone": x.clone}
    yield contest


def scaled_in_place(kind: str, shape: Shape = SCORES) -> Iterator[Contest]:
    """Only a tensor that is not a leaf can be written, so each contender scales it first."""
    mask = needed("torch").from_numpy(_mask(kind, shape))
    yield _contest(
        _numbers(shape, "float32"),
        lambda x: tensorfill.fill(x * 2, _VALUE, where=mask),
        {"masked_fill_": lambda x: (x * 2).masked_fill_(mask, _VALUE)},
        has_gradient=True,
    )


def band(shape: Shape, has_gradient: bool) -> Iterator[Contest]:
    peers = _masking_peers(needed("torch").from_numpy(_mask("causal", shape)))
    ours = partial(tensorfill.fill_band, fill_value=_VALUE, lower=1, copy=True)
    yield _contest(_numbers(shape, "float32"), ours, peers, has_gradient)


def padding(shape: Shape, has_gradient: bool) -> Iterator[Contest]:
    """`shape` is that of hidden states: items, tokens and features."""
    peers = _masking_peers(needed("torch").from_numpy(_mask("query", shape)))
    lengths = _lengths(*shape[:2])
    ours = partial(tensorfill.fill_padding, lengths=lengths, fill_value=_VALUE, copy=True)
    yield _contest(_numbers(shape, "float32"), ours, peers, has_gradient)


def indices(shape: Shape, axis: int, has_gradient: bool) -> Iterator[Contest]:
    chosen = needed("torch").arange(0, shape[axis], 7)
    ours = partial(tensorfill.fill_at, indices=chosen, fill_value=_VALUE, axis=axis, copy=True)
    peers: dict[str, Layer] = {"index_fill": lambda x: x.index_fill(axis, chosen, _VALUE)}
    yield _contest(_numbers(shape, "float32"), ours, peers, has_gradient)


def padded(mode: Any, shape: Shape = _FEATURES, width: int = 1) -> Iterator[Contest]:
    torch_pad, theirs = needed("torch.nn.functional").pad, _TORCH_MODES.get(mode, mode)
    yield _contest(
        _numbers(shape, "float32"),
        lambda x: tensorfill.pad(x, {-2: width, -1: width}, mode),
        {"F.pad": lambda x: torch_pad(x, (width,) * 4, theirs)},
        has_gradient=True,
    )


ROWS = [
    *(
        Row(f"fill(where=), {kind} mask, {dtype}", partial(in_place, kind, dtype), target)
        for kind, target in (("key", 15), ("causal", None))
        for dtype in ("float16", "float32")
    ),
    *(
        Row(f"fill(copy=True), {kind} mask, bfloat16", partial(masked, kind, "bfloat16", False), 8)
        for kind in ("key", "causal")
    ),
    *(
        Row(
            f"fill(copy=True), {kind} mask, bfloat16, with backward",
            partial(masked, kind, "bfloat16", True),
            3,
        )
        for kind in ("key", "causal")
    ),
    Row("scale and fill(where=), key mask, with backward", partial(scaled_in_place, "key")),
    Row("fill_band(copy=True) 16x512x512, with backward", partial(band, (16, 512, 512), True), 1.5),
    Row("fill_padding(copy=True) 8x512x768, with backward", partial(padding, (8, 512, 768), True)),
    *(
        Row(f"pad 8x64x125x125, {mode}, with backward", partial(padded, mode), target)
        for mode, target in (("reflect", 1.3), ("edge", 1.3), ("constant", None))
    ),
]
