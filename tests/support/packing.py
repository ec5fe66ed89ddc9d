"""Lengths and a plain twin of the pack planner, for the tests of packing and sampling."""

import numpy as np


def token_lengths(count, seed=0):
    lengths = np.random.default_rng(seed).lognormal(5.4, 1.0, count)
    return np.clip(lengths, 1, 2048).astype(np.int64)


def searched_rows(lengths, capacity, strategy="best_fit", max_items=None):
    """The plan, found by looking at every row for every item."""
    items = [item for item, length in enumerate(lengths) if length]
    if strategy == "best_fit":
        items.sort(key=lambda item: -lengths[item])
    rows, space_and_time = [], []
    for time, item in enumerate(items):
        open_rows = range(len(rows))[0 if strategy == "best_fit" else -1 :]
        fitting = [
            row
            for row in open_rows
            if space_and_time[row][0] >= lengths[item] and len(rows[row]) != max_items
        ]
        best = min(fitting, key=space_and_time.__getitem__, default=len(rows))
        if not fitting:
            rows.append([])
            space_and_time.append((capacity, time))
        rows[best].append(item)
        space_and_time[best] = space_and_time[best][0] - lengths[item], time
    return rows
