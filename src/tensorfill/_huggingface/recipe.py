"""How to tell one model where the samples in its rows begin and end."""

from typing import Any, NamedTuple

import numpy as np

from tensorfill import _native
from tensorfill._arguments.values import read_value
from tensorfill._batch import Batch, PackOptions, Ragged, pack_items, read_flat_items
from tensorfill._dispatch.kind import Destination
from tensorfill._fill.fill import fill
from tensorfill._prefixes.result import PrefixBatch
from tensorfill._types import Array, Tensor
from tensorfill._values.symbols import LOWEST

_INT64 = np.dtype(np.int64)


class Recipe(NamedTuple):
    """The keywords that a model needs. It holds only plain values, so that a collator pickles."""

    position_start: int = 0
    # Models with positions for time, height and width take those after a fourth for the text.
    position_copies: int = 0
    has_positions: bool = True
    has_offsets: bool = False
    has_numbers: bool = False  # `seq_idx`, at which recurrent layers start anew.
    has_cache: bool = True  # A cache hides the boundaries from the model, so it is switched off.
    # "bool", "block", the dtype of an additive mask, or "" if the model builds its own.
    mask: str = ""
    # For each type of layer in the mask, its name, its window and the size of its chunks.
    layers: tuple[tuple[str, int | None, int | None], ...] = ()
    is_causal: bool = True
    is_one_row: bool = False  # It keeps samples apart only in a batch of one row.


# The keys of transformers' DataCollatorWithFlattening, for a model that was not checked.
FLATTENING = Recipe(has_offsets=True, has_numbers=True)


def packed_keywords(
    recipe: Recipe, shape: tuple[int, ...], offsets: Array, longest: int, destination: Destination
) -> dict[str, Any]:
    """Return all but the ids, for rows that the int32 `offsets` divide into sequences."""
    start = recipe.position_start
    if start:
        read_value(start + shape[0] * shape[1], _INT64, "checked", "the last position")
    positions, numbers = _native.number_sequences(offsets, start, shape)
    keywords = position_keywords(recipe, destination.upload(positions))
    if recipe.has_numbers:
        keywords["seq_idx"] = destination.upload(numbers)
    if recipe.has_offsets:
        keywords["cu_seq_lens_q"] = keywords["cu_seq_lens_k"] = destination.upload(offsets)
        keywords["max_length_q"] = keywords["max_length_k"] = longest
    if recipe.mask:
        # Every row is full, so packing the sequences in order puts each where it lies.
        sequences = read_flat_items(Ragged(np.zeros(numbers.size, bool), offsets))
        options = PackOptions(shape[1], strategy="in_order")
        batch = pack_items(sequences, options, 0, None, "checked", destination)
        keywords["attention_mask"] = masks_for(recipe, batch, causal=recipe.is_causal)
    if recipe.has_cache:
        keywords["use_cache"] = False
    return keywords


def prefix_keywords(recipe: Recipe, batch: PrefixBatch[Any]) -> dict[str, Any]:
    """Return all but the ids, for shared prefixes."""
    keywords = position_keywords(recipe, batch.positions() + recipe.position_start)
    keywords["attention_mask"] = masks_for(recipe, batch)
    return keywords | ({"use_cache": False} if recipe.has_cache else {})


def position_keywords(recipe: Recipe, positions: Tensor) -> dict[str, Any]:
    if recipe.position_copies:
        positions = positions.repeat(recipe.position_copies, 1, 1)
    return {"position_ids": positions} if recipe.has_positions else {}


def masks_for(recipe: Recipe, batch: Batch[Any] | PrefixBatch[Any], **rule: Any) -> Any:
    """A given mask replaces the model's own, so it must hold the window of each type of layer."""
    masks = {}
    for name, window, chunk in recipe.layers:
        if recipe.mask == "block":
            masks[name] = batch.block_mask(window=window, **rule)
            continue
        marks: dict[str, Any] = {} if recipe.mask == "bool" else {"keep": 0, "pad": LOWEST}
        masks[name] = mask = batch.attention_mask(recipe.mask, window=window, **marks, **rule)
        if chunk is not None:
            chunks = batch.positions()[:, None] // chunk
            fill(mask, marks.get("pad", 0), where=chunks[..., None] != chunks[..., None, :])
    return masks if len(masks) > 1 else masks.popitem()[1]
