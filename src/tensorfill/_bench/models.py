"""Rows for calls inside a model that Inductor compiles."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import tensorfill
from tensorfill._bench.harness import Contest, Row, needed

_SHAPE = (8, 12, 256, 256)  # Batch, heads, queries and keys.
_SCALE = 0.125


def _compiled(ours: Callable[..., Any], theirs: Callable[..., Any], *inputs: Any) -> Contest:
    torch = needed("torch")
    first, second = (
        partial(torch.compile(each, fullgraph=True), *inputs) for each in (ours, theirs)
    )
    return Contest(first, {"plain torch": second})


def _scores(torch: Any) -> Any:
    return torch.randn(_SHAPE, generator=torch.Generator().manual_seed(0))


def _masked_softmax() -> Iterator[Contest]:
    torch = needed("torch")

    def ours(scores: Any, is_hidden: Any) -> Any:
        return tensorfill.fill(scores * _SCALE, tensorfill.LOWEST, where=is_hidden).softmax(-1)

    def theirs(scores: Any, is_hidden: Any) -> Any:
        return (scores * _SCALE).masked_fill(is_hidden, torch.finfo(scores.dtype).min).softmax(-1)

    is_hidden = ~tensorfill.causal_mask(_SHAPE[-1], like="torch")
    yield _compiled(ours, theirs, _scores(torch), is_hidden)


def _causal_softmax() -> Iterator[Contest]:
    torch = needed("torch")

    def ours(scores: Any) -> Any:
        return tensorfill.fill_band(scores * _SCALE, tensorfill.LOWEST, lower=1).softmax(-1)

    def theirs(scores: Any) -> Any:
        is_hidden = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
        return (scores * _SCALE).masked_fill(is_hidden, torch.finfo(scores.dtype).min).softmax(-1)

    yield _compiled(ours, theirs, _scores(torch))


ROWS = [
    Row("Inductor: scale, masked fill, softmax", _masked_softmax, 0.95),
    Row("Inductor: scale, fill_band, softmax", _causal_softmax),
]
