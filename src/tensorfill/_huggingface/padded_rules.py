"""The rules that make a padded batch give each sample the loss that it has alone."""

from collections.abc import Container
from typing import Any

import numpy as np

from tensorfill._batch import Ragged, check_same_lengths, read_flat_items
from tensorfill._collate.samples import as_list
from tensorfill._dispatch.select import destination_of
from tensorfill._errors import ShapeError, TensorfillError, UnsupportedError, Where, in_field
from tensorfill._fill.fill import fill
from tensorfill._huggingface import models
from tensorfill._huggingface.fields import (
    BOUNDARIES,
    KNOWN_FIELDS,
    LOSS_MASKS,
    joined,
    outer_padding,
    read_documents,
    read_tokens,
)
from tensorfill._huggingface.inputs import find_recipe, on_host
from tensorfill._huggingface.labels import IGNORED_LABEL, holds_sequences_of_numbers, sample_rank
from tensorfill._huggingface.models import Model
from tensorfill._imports import is_instance

_WHISPER_START = "<|startoftranscript|>"


def check_single_documents(columns: dict[Any, Any]) -> bool:
    """Refuse a sample of several documents. Return whether some sample's mask marks padding."""
    if columns.keys().isdisjoint(BOUNDARIES):
        return False
    ids = read_tokens(columns["input_ids"], "input_ids")
    # Positions with several axes describe images, and say nothing of documents.
    is_flat = "position_ids" not in columns or sample_rank(columns["position_ids"]) == 1
    flat = columns if is_flat else {k: v for k, v in columns.items() if k != "position_ids"}
    if (documents := read_documents(flat, ids)) is not None and documents.split_by:
        sample = documents.samples[np.argmax(np.diff(documents.samples) == 0)]
        raise UnsupportedError(
            "makes several documents of the sample, and padding would let them see each other",
            "use PackingCollator, which TokenBudgetMixin does with packed=True",
            where=Where("item", (int(sample),), field=(documents.split_by,)),
        )
    columns.pop("seq_lengths", None)
    return documents is not None


def has_a_label_for_each_id(columns: dict[Any, Any]) -> bool:
    labels, ids = (read_tokens(columns[name], name).extents(0) for name in ("labels", "input_ids"))
    return np.array_equal(labels, ids)


def mask_pad_runs(columns: dict[Any, Any], pad_id: int | None) -> None:
    """Give samples that come padded, with no mask, the labels and the mask that they lack."""
    if pad_id is None:
        return
    ids = read_tokens(columns["input_ids"], "input_ids")
    tokens, lengths = joined(ids, "input_ids"), ids.extents(0)
    if (is_padding := outer_padding(tokens, lengths, pad_id)).any():
        columns["attention_mask"] = Ragged.from_lengths(~is_padding, lengths)


def drop_start_token(columns: dict[Any, Any], tokenizer: Any, model: Model) -> None:
    """A speech model puts its start token before the labels, and Whisper's tokenizer has too."""
    start = models.setting(model, "decoder_start_token_id")
    if start is None and hasattr(tokenizer, "convert_tokens_to_ids"):
        start = tokenizer.convert_tokens_to_ids(_WHISPER_START)
        start = start if start is not None and tokenizer.decode([start]) == _WHISPER_START else None
    if start is not None and sample_rank(columns["labels"]) == 1:
        rows = as_list(columns["labels"])
        columns["labels"] = [x[1:] if len(x) > 1 and x[0] == start else x for x in rows]


def own_pad_values(tokenizer: Any, columns: dict[Any, Any]) -> tuple[tuple[str, Any], ...]:
    """Return the pad values of fields that only some tokenizers have, such as LayoutLM's boxes.

    The tokenizer shows them by padding the first element of each such field.
    """
    names = [name for name in columns if name not in KNOWN_FIELDS and isinstance(name, str)]
    names = [name for name in names if holds_sequences_of_numbers(columns[name])]
    if not (names and hasattr(tokenizer, "pad")):
        return ()
    firsts = {}
    for name in ("input_ids", *names):
        row = next(each for each in as_list(columns[name]) if each is not None and len(each))[:1]
        firsts[name] = row.tolist() if hasattr(row, "tolist") else list(row)
    twice = {name: first * 2 for name, first in firsts.items()}
    padded = tokenizer.pad([firsts, twice], padding_side="right")
    return tuple((name, padded[name][0][1]) for name in names if len(padded[name][0]) == 2)


def has_targets(model: Model) -> bool:
    """Whether a sample's labels are one number for each class, and not tokens."""
    kinds = "multi_label_classification", "regression"
    return model is not None and models.setting(model, "problem_type") in kinds


def check_not_multi_hot(batch: dict[str, Any], columns: dict[Any, Any]) -> None:
    """Refuse labels that were padded as tokens and look like one flag for each class."""
    if "input_ids" not in columns or batch["labels"].ndim != 2:
        return
    labels = on_host(batch["labels"])
    # The first row settles it for nearly all labels of tokens, and is quick to read.
    if (
        labels[:1].max(initial=0) > 1
        or labels.max(initial=0) > 1
        or not (labels == IGNORED_LABEL).any()
    ):
        return
    counts = read_flat_items(columns["labels"]).extents(0)
    if sample_rank(columns["input_ids"]) != 1 or not 1 < counts.min() == counts.max():
        return
    if (
        counts[0] < labels.shape[1]
        and (counts != read_flat_items(columns["input_ids"]).extents(0)).any()
    ):
        raise ShapeError(
            f"each sample has {counts[0]} of 0 or 1, which may be classes or tokens",
            "give classes as floats, or a model whose problem_type says so",
            "name labels in fill_values if they are tokens",
            where=Where(field=("labels",)),
        )


def apply_loss_masks(batch: dict[str, Any], columns: dict[Any, Any], kept: Container[Any]) -> None:
    """Ignore each label that a sample's mask marks 0, and drop the masks that are not kept."""
    for name in LOSS_MASKS:
        if name not in batch:
            continue
        try:
            if batch[name].ndim == 2:
                labels = read_flat_items(columns["labels"])
                check_same_lengths(read_flat_items(columns[name]), labels, "'labels'")
            if batch[name].shape != batch["labels"].shape:
                raise ShapeError("it is padded unlike the labels", "give both the same options")
        except TensorfillError as error:
            in_field(error, (name,))
            raise
        fill(
            batch["labels"],
            IGNORED_LABEL,
            where=(batch[name] if name in kept else batch.pop(name)) == 0,
        )


def check_left_padding(model: Model) -> None:
    """A model that takes no positions may count them from the row's start, or carry a state."""
    if is_instance(model, "torch.nn:Module") and not models.is_encoder_decoder(model):
        names = models.forward_names(model)
        if "input_ids" in names and "position_ids" not in names:
            find_recipe(model, "left")


def start_after_padding(batch: dict[str, Any], model: Model, is_causal: bool) -> None:
    """Make a sample that follows padding begin as it would alone."""
    if (mask := batch.get("attention_mask")) is None or mask.ndim != 2 or not mask.shape[1]:
        return
    if (flags := on_host(mask))[:, 0].all():
        return
    is_real = flags != 0
    counts = is_real.cumsum(1)
    if is_causal and "labels" in batch and batch["labels"].shape == mask.shape:
        # The first token's label would be predicted from a pad.
        fill(batch["labels"], IGNORED_LABEL, where=is_real & (counts == 1) & ~is_real[:, :1])
    takes_positions = model is None or "position_ids" in models.forward_names(model)
    # A model with images works out positions of its own from the mask.
    if takes_positions and not batch.keys() & {"position_ids", "image_grid_thw", "video_grid_thw"}:
        positions = (counts + (models.position_start(model) - 1)) * is_real
        batch["position_ids"] = destination_of(mask).upload(positions)
