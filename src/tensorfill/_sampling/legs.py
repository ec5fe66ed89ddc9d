"""The rest of an epoch that was begun with other options.

An epoch is run in legs. A leg plans the items that earlier legs have not handed out, as if they
were all the items, and runs some steps of that plan. A step is one batch for each rank. So the
options and the steps of each leg say exactly which items were seen, however many there are.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorfill._errors import ShapeError
from tensorfill._sampling.epochs import Epochs
from tensorfill._sampling.options import Options
from tensorfill._types import Array


class Leg(NamedTuple):
    """Steps that were run with the same options, whose `rank` is 0."""

    options: Options
    steps: int


def make_epochs(lengths: Array, options: Options) -> Epochs:
    # An empty item counts as one token, so that no batch grows without limit.
    planner = options.planner(np.maximum(lengths, 1))
    seed = options.seed if options.shuffle else None
    return Epochs(planner, seed, options.world_size, options.drop_last)


def positions_in(starts: Array, stops: Array) -> Array:
    """Return the ranges from each start to its stop, end to end."""
    sizes = stops - starts
    ends = np.cumsum(sizes)
    positions: Array = np.repeat(stops - ends, sizes) + np.arange(sizes.sum())
    return positions


def unseen_items(lengths: Array, epoch: int, legs: Sequence[Leg]) -> Array:
    """Return the rising numbers of the items that these legs have left."""
    left = np.arange(len(lengths))
    for options, steps in legs:
        epochs = make_epochs(lengths[left], options)
        if steps == epochs.batches_per_rank:
            # What `drop_last` has dropped stays dropped.
            return left[:0]
        items, starts, stops = epochs.plan(epoch)
        seen = steps * options.world_size
        left = np.delete(left, items[positions_in(starts[:seen], stops[:seen])])
    return left


def plan_rest(lengths: Array, options: Options) -> Epochs:
    """As `make_epochs`, for the items that are left of an epoch."""
    try:
        return make_epochs(lengths, options)
    except ShapeError as error:
        raise ShapeError(
            f"too little is left of the saved epoch: {error.reason}",
            "finish it on the ranks that saved it",
            "start the next epoch",
            *error.advice,
        ) from None
