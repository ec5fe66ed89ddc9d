"""`model_inputs`: the keywords under which a model computes each item of a batch as if alone."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tensorfill._arguments.values import read_value
from tensorfill._batch import Batch
from tensorfill._dispatch.kind import Destination
from tensorfill._dispatch.select import find_destination, owner_of
from tensorfill._errors import ShapeError, UnsupportedError, a_type
from tensorfill._frameworks.entry import untraced
from tensorfill._huggingface import models
from tensorfill._huggingface.models import Model
from tensorfill._huggingface.recipe import Recipe, packed_keywords, prefix_keywords
from tensorfill._imports import load
from tensorfill._prefixes.result import PrefixBatch
from tensorfill._types import Array, Tensor
from tensorfill._values.dtypes import is_integer

if TYPE_CHECKING:
    from tensorfill._huggingface.check import Use

# These settings limit attention by the distance in a row or by a count of keys, inside the layers.
_HIDDEN_WINDOWS = ("window_size", "attention_window", "keep_window_size", "index_topk")


def find_recipe(model: Model, use: "Use", position_start: int | None = None) -> Recipe:
    """The check imports torch, so it is loaded when it is first needed."""
    models.without_replicas(model)
    recipe: Recipe = load("tensorfill._huggingface.check:find_recipe")(model, use, position_start)
    return recipe


@untraced
def model_inputs(model: Any, batch: Batch[Any] | PrefixBatch[Any]) -> dict[str, Any]:
    """Return the keywords under which ``model(**inputs)`` computes each item as if alone.

    They are the ids, and whichever positions, masks or offsets this model and its attention need.
    Sliding windows are kept. For a packed batch or shared prefixes the model is first checked, by
    running it once on a few tokens. That leaves it as it was, and the answer is remembered.

    Parameters
    ----------
    model : model of transformers
        An encoder or a decoder, perhaps inside PEFT, `torch.compile` or DDP.
    batch : Batch or PrefixBatch
        Token ids from `pad_batch`, `pack_batch` or `merge_prefixes`, of any kind of tensor.

    Returns
    -------
    dict
        Torch tensors on the model's device. ``batch.unpad(outputs.logits)`` gives each item's own.

    Raises
    ------
    UnsupportedError
        The model would mix the items or change their outputs, it cannot run yet, or the batch is
        not of integers.
    ShapeError
        The batch's values are not of shape ``[rows, size]``.

    Examples
    --------
    >>> import transformers
    >>> config = transformers.GPT2Config(n_layer=1, n_embd=8, n_head=2)
    >>> model = transformers.GPT2LMHeadModel(config)
    >>> batch = tensorfill.pack_batch([[5, 6, 7], [8, 9]])
    >>> inputs = tensorfill.huggingface.model_inputs(model, batch)
    >>> inputs["position_ids"]
    tensor([[0, 1, 2, 0, 1]])
    >>> [len(logits) for logits in batch.unpad(model(**inputs).logits)]
    [3, 2]
    """
    if not isinstance(batch, Batch | PrefixBatch):
        raise UnsupportedError(
            f"batch is {a_type(batch)}", "give what pad_batch, pack_batch or merge_prefixes returns"
        )
    model = models.without_replicas(model)
    device = load("tensorfill._huggingface.probe:device_of")(model)
    destination = find_destination("torch", device)
    ids = _read_ids(batch.values, destination)
    if isinstance(batch, PrefixBatch):
        recipe = find_recipe(model, "prefixes")
        _check_hidden_windows(model, ids.shape[1])
        return {"input_ids": ids, **prefix_keywords(recipe, batch.to(device))}
    if np.array_equal(rows := on_host(batch.rows), np.arange(len(rows))):  # No row is shared.
        return {"input_ids": ids, **_padded_keywords(model, batch, destination)}
    recipe = find_recipe(model, "packed")
    if recipe.is_one_row and len(ids) > 1:
        raise UnsupportedError(
            f"{type(model).__name__} keeps packed samples apart only in a batch of one row",
            "pack without length",
        )
    offsets, longest = batch.cu_seqlens()
    offsets = on_host(offsets)
    if (most := models.position_count(model)) is not None and longest > most:
        offsets = split_padding(offsets, on_host(batch.mask()), most)
    keywords = packed_keywords(recipe, tuple(ids.shape), offsets, longest, destination)
    return {"input_ids": ids, **keywords}


def on_host(x: Tensor) -> Array:
    return owner_of(x).to_numpy(x)


def _read_ids(values: Tensor, destination: Destination) -> Tensor:
    owner = owner_of(values)
    shape, dtype = owner.shape(values), owner.dtype(values)
    if len(shape) != 2:
        raise ShapeError(f"the batch has shape {shape}", "give items that are flat lists of ids")
    if not is_integer(dtype):
        raise UnsupportedError(f"the batch is of {dtype}", "give token ids, which are integers")
    if owner is destination.kind:
        return destination.kind.move(values, destination.device).long()
    ids = read_value(on_host(values), np.dtype(np.int64), "exact", "the batch")
    return destination.upload(ids.reshape(shape).copy())


def _padded_keywords(model: Model, batch: Batch[Any], destination: Destination) -> dict[str, Any]:
    keywords = {"attention_mask": _read_ids(batch.mask("int32"), destination)}
    if on_host(batch.starts).any() and not models.is_encoder_decoder(model):
        if "position_ids" in models.forward_names(model):
            positions = batch.positions(start=models.position_start(model))
            keywords["position_ids"] = _read_ids(positions, destination)
        else:  # It may count positions from the start of the row, or else from the mask.
            find_recipe(model, "left")
    return keywords


def split_padding(offsets: Array, is_real: Array, most: int) -> Array:
    """Cut each run of padding into sequences of at most `most` positions, which a model has."""
    starts, stops = offsets[:-1], offsets[1:]
    is_long = (stops - starts > most) & ~is_real.ravel()[starts]
    cuts = map(np.arange, starts[is_long], stops[is_long], [most] * len(offsets))
    return np.unique(np.concatenate([offsets, *cuts])).astype(np.int32)


def _check_hidden_windows(model: Model, size: int) -> None:
    for name in _HIDDEN_WINDOWS:
        window = models.setting(model, name)
        if isinstance(window, int) and 0 < window < size:
            raise UnsupportedError(
                f"{type(models.core_of(model)).__name__} applies its {name} of {window} to whole "
                f"rows, and these have {size} tokens",
                f"give merge_prefixes length={window}",
                "pad the items",
            )
