"""Rows for `plan_packs` and `BatchSampler`."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

import tensorfill
from tensorfill._bench.harness import Contest, Row, needed
from tensorfill._types import Array

_LONGEST = 2048
_BATCH_SIZE = 32


def token_lengths(count: int) -> Array:
    """Return long-tailed lengths, as of real text: log-normal with a median near 220."""
    lengths = np.random.default_rng(0).lognormal(5.4, 1.0, count)
    return np.clip(lengths, 1, _LONGEST).astype(np.int64)


def padding_share(lengths: Array, batches: Iterable[Sequence[int]]) -> float:
    """Return the part of all positions that is padding, if each batch is padded to its longest."""
    padded = sum(len(batch) * int(lengths[batch].max()) for batch in batches)
    return 1 - int(lengths.sum()) / padded


def _plan(count: int, from_list: bool = False) -> Iterator[Contest]:
    obfd = needed("lightbinpack").obfd
    lengths = token_lengths(count)
    listed = lengths.tolist()  # The peer reads a list fastest.
    ours = partial(tensorfill.plan_packs, listed if from_list else lengths, _LONGEST)

    def outcome(rows: Any) -> list[Array]:
        # The peer breaks ties between rows differently, which leaves the rows' totals the same.
        totals = [lengths[row].sum() for row in rows]
        return [np.sort(np.concatenate(list(rows))), np.sort(totals)]

    padding = 1 - lengths.sum() / (len(ours()) * _LONGEST)
    theirs = partial(obfd, listed, _LONGEST)
    yield Contest(ours, {"lightbinpack obfd": theirs}, outcome, note=f"padding {padding:.2%}")


def _in_batches(order: Sequence[int]) -> list[Sequence[int]]:
    return [order[start : start + _BATCH_SIZE] for start in range(0, len(order), _BATCH_SIZE)]


def _epoch(count: int) -> Iterator[Contest]:
    needed("torch")
    grouped = needed("transformers.trainer_pt_utils").LengthGroupedSampler
    lengths = token_lengths(count)
    listed = lengths.tolist()
    # This budget gives about as many batches as the peer makes.
    max_tokens = _BATCH_SIZE * int(lengths.mean())

    def ours() -> list[list[int]]:
        return list(tensorfill.BatchSampler(listed, max_tokens))

    def theirs() -> list[int]:
        return list(grouped(_BATCH_SIZE, lengths=listed))

    def outcome(epoch: Any) -> list[Array]:
        # The batches differ by design, but each epoch must hold every item once.
        return [np.sort(list(chain.from_iterable(epoch)) if len(epoch) < count else epoch)]

    shares: dict[str, Iterable[Sequence[int]]] = {
        "padding": ours(),
        "LengthGroupedSampler": _in_batches(theirs()),
        "random batches": _in_batches(np.random.default_rng(1).permutation(count).tolist()),
    }
    note = ", ".join(f"{name} {padding_share(lengths, each):.1%}" for name, each in shares.items())
    yield Contest(ours, {"LengthGroupedSampler": theirs}, outcome, note=note)


ROWS = [
    Row("plan_packs, 10,000 lengths", partial(_plan, 10_000), 8),
    Row("plan_packs, 100,000 lengths", partial(_plan, 100_000), 8),
    Row("plan_packs, 1,000,000 lengths", partial(_plan, 1_000_000), 8),
    Row("plan_packs, 1,000,000 lengths in a list", partial(_plan, 1_000_000, from_list=True)),
    Row("BatchSampler, an epoch of 1,000,000 items", partial(_epoch, 1_000_000), 1.3, 7),
]
