"""The model check: find, by running a model, the keywords under which it keeps samples apart.

No list of names can say which models do. So each recipe is tried on a tiny batch, the simplest
first. It passes if every sample gets the outputs that it gets alone, and if changing one sample
leaves the others' outputs as they were.
"""

import weakref
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import torch

from tensorfill._batch import PackOptions, pack_items, read_flat_items
from tensorfill._dispatch.select import find_destination
from tensorfill._errors import UnsupportedError
from tensorfill._huggingface import models
from tensorfill._huggingface.models import Model, setting
from tensorfill._huggingface.probe import Probe, device_of, probing
from tensorfill._huggingface.recipe import Recipe, packed_keywords, prefix_keywords
from tensorfill._prefixes.merge_prefixes import merge_prefixes
from tensorfill._types import Tensor

# Packed rows for the model; the same for a loader that may cut offsets; shared prefixes; and
# padding on the left, for a model that takes no positions.
Use: TypeAlias = Literal["packed", "loaded", "prefixes", "left"]

_ATTENTION_LAYERS = ("full_attention", "sliding_attention", "chunked_attention")
_MIXES = "lets {} see each other"
_DIFFERS = "gives {} other outputs than it gives each alone"
_SAMPLES = {"prefixes": "samples that share a prefix", "left": "samples padded on the left"}


class _Refusal(NamedTuple):
    reason: str


class _Trial(NamedTuple):
    """A tiny batch under one recipe."""

    inputs: dict[str, Any]
    samples: list[list[int]]
    places: list[Tensor]  # For each sample, where its tokens lie in the flattened rows.


_Found: TypeAlias = Recipe | _Refusal | bool
_remembered: weakref.WeakKeyDictionary[Model, dict[Any, _Found]] = weakref.WeakKeyDictionary()


def _once(model: Model, question: Any, find: Callable[[Probe], _Found]) -> _Found:
    """Kernels differ between attentions, devices and dtypes, so each has its own answer."""
    dtype = next((each.dtype for each in model.parameters()), None)
    windows = setting(model, "sliding_window"), setting(model, "attention_chunk_size")
    key = question, models.attention_of(model), device_of(model).type, dtype, windows
    answers = _remembered.setdefault(model, {})
    if key not in answers:
        with probing(model) as probe:
            answers[key] = find(probe)
    return answers[key]


def find_recipe(model: Model, use: Use, position_start: int | None = None) -> Recipe:
    """Return the recipe under which the model computes each sample as if alone, or raise."""
    model = models.without_replicas(model)
    start = models.position_start(model) if position_start is None else position_start
    if use == "loaded" and "flash" not in models.attention_of(model):
        use = "packed"
    found = _once(model, (use, start), lambda probe: _search(probe, use, start))
    if isinstance(found, _Refusal):
        advice = ["pad them on the right, as PaddingCollator and pad_batch do"]
        if start != models.position_start(model):
            advice.insert(0, "leave position_start out")
        raise UnsupportedError(f"{type(models.core_of(model)).__name__} {found.reason}", *advice)
    assert isinstance(found, Recipe)
    # The recipe was tried with short windows, and is used with the model's own.
    return found._replace(layers=_layers_of(model, found.is_causal, found.layers))


def shifts_labels(model: Model) -> bool:
    """Whether the model's loss predicts each label from the token before it."""
    model = models.without_replicas(model)
    if "labels" not in models.forward_names(model):
        return True
    if not models.predicts_next_tokens(model):
        return False
    if models.is_closed_wrapper(model):  # It may need other inputs, and nearly all such do shift.
        return True

    def ignores_the_first(probe: Probe) -> bool:
        *ids, other = probe.tokens(5)
        return bool(_ran(lambda: probe.loss(ids, ids) == probe.loss(ids, [other, *ids[1:]]), model))

    return bool(_once(model, "shifts labels", ignores_the_first))


def _ran(call: Callable[[], Any], model: Model) -> Any:
    """Run the model on a sample alone, which any model that is ready can do."""
    try:
        if any(each.is_meta for each in model.parameters()) and device_of(model).type == "meta":
            raise RuntimeError("its weights are not loaded")
        return call()
    except Exception as error:
        raise UnsupportedError(
            f"{type(models.core_of(model)).__name__} cannot run yet on a few token ids, so it "
            f"cannot be checked ({type(error).__name__}: {error})",
            "load its weights and move it to its device first",
            "give PackingCollator None to vouch for it yourself",
        ) from error


def _layers_of(model: Model, is_causal: bool, tried: Any = None) -> Any:
    """Return the config's windows. With `tried`, only those that the model proved to have."""
    window, chunk = setting(model, "sliding_window"), setting(model, "attention_chunk_size")
    if window and not is_causal:
        window += 1  # An encoder's window counts the tokens on each side.
    sizes = {"sliding_attention": (window or None, None), "chunked_attention": (None, chunk)}
    if tried is None:
        usual = "sliding_attention" if window else "chunked_attention" if chunk else None
        names = sorted(set(setting(model, "layer_types") or [usual or "full_attention"]))
    else:
        names = [name for name, _, _ in tried]
    return tuple((name, *sizes.get(name, (None, None))) for name in names)


def _candidates(probe: Probe, use: Use, plain: Recipe) -> Iterator[Recipe]:
    model, attention = probe.model, models.attention_of(probe.model)
    has_sections = "mrope_section" in str(setting(model, "rope_parameters"))
    forms = [plain._replace(position_copies=4)] * has_sections + [plain]
    is_flash = "flash" in attention
    if use == "left":
        yield plain._replace(has_positions=False)
        return
    if use == "loaded":  # Flash attention finds the offsets of one row from its positions.
        yield from (each._replace(is_one_row=True) for each in forms)
    if use != "prefixes":
        for each in forms:
            if not is_flash:
                yield each
            if probe.takes_any_keyword:
                yield each._replace(has_numbers=True, has_offsets=is_flash)
    layers = _layers_of(model, plain.is_causal)
    if not is_flash and all(name in _ATTENTION_LAYERS for name, _, _ in layers):
        dtype = str(next(model.parameters()).dtype).removeprefix("torch.")
        # Eager attention adds its mask to the scores, so a boolean one would hide nothing.
        mask = "block" if "flex" in attention else "bool" if attention == "sdpa" else dtype
        for each in forms:
            if not (mask == "block" and any(chunk for _, _, chunk in layers)):
                yield each._replace(mask=mask, layers=layers)
            # A config may name a window that the model does not use.
            if len(layers) == 1 and layers[0][0] != "full_attention":
                yield each._replace(mask=mask, layers=(("full_attention", None, None),))
    if use != "prefixes" and probe.takes_any_keyword:
        yield forms[0]._replace(has_numbers=True, has_offsets=True, is_one_row=True)


def _make_trial(probe: Probe, use: Use, recipe: Recipe) -> _Trial:
    """The lengths are odd and unlike, so that no sample starts where a block of the model does."""
    tokens = probe.tokens(22)
    destination = find_destination("torch", probe.device)
    if use == "prefixes":
        samples = [tokens[:9], tokens[:2] + tokens[9:16]]
        merged = merge_prefixes(samples, like="torch", device=probe.device)
        inputs = {"input_ids": merged.values, **prefix_keywords(recipe, merged)}
        return _Trial(inputs, samples, [torch.as_tensor(each) for each in merged.places])
    if use == "left":
        ids = torch.tensor([tokens[:12]], device=probe.device)
        mask = (torch.arange(12, device=probe.device) >= 5).long()[None]
        inputs = probe.alone(tokens[:12]) | {"input_ids": ids, "attention_mask": mask}
        return _Trial(inputs, [tokens[5:12]], [torch.arange(5, 12)])
    first, second = tokens[:5], tokens[5:12]
    samples = [first, second] if recipe.is_one_row else [first, second, second, first]
    options = PackOptions(12, strategy="in_order")
    batch = pack_items(read_flat_items(samples), options, 0, None, "checked", destination)
    offsets = np.cumsum([0, *map(len, samples)], dtype=np.int32)
    keywords = packed_keywords(recipe, tuple(batch.values.shape), offsets, 7, destination)
    places = list(torch.arange(int(offsets[-1])).split([*map(len, samples)]))
    return _Trial({"input_ids": batch.values, **keywords}, samples, places)


def _search(probe: Probe, use: Use, start: int) -> Recipe | _Refusal:
    model, samples = probe.model, _SAMPLES.get(use, "packed samples")
    if models.is_encoder_decoder(model):
        return _Refusal(f"has an encoder and a decoder, which cannot take {samples}")
    if setting(model, "attention_type") == "block_sparse":  # A short input would change its type.
        return _Refusal(
            f"chooses its attention by the length of a row, so it cannot take {samples}"
        )
    outputs: dict[tuple[int, ...], Tensor] = {}

    def alone(ids: list[int]) -> Tensor:
        if tuple(ids) not in outputs:
            outputs[tuple(ids)] = _ran(lambda: probe.run(probe.alone(ids)), model)
        return outputs[tuple(ids)]

    ids = probe.tokens(9 if use == "prefixes" else 5)
    if use != "left" and alone(ids).shape[:2] != (1, len(ids)):
        return _Refusal(f"does not give one output for each token, so it cannot take {samples}")
    is_last = (torch.arange(len(ids), device=probe.device) >= len(ids) - 2)[None]
    is_causal = use == "left" or not probe.depends_on(
        probe.alone(ids), alone(ids), is_last, ~is_last
    )
    if use == "prefixes" and not is_causal:
        return _Refusal("lets a token see later ones, so a prefix cannot be shared")
    has_positions = probe.takes_any_keyword or "position_ids" in models.forward_names(model)
    plain = Recipe(start, has_positions=has_positions, has_cache=probe.has_cache)
    reasons = []
    for recipe in _candidates(probe, use, plain._replace(is_causal=is_causal)):
        trial = _make_trial(probe, use, recipe)
        expected = [alone(each)[0] for each in trial.samples]
        try:
            reason = _fault_of(probe, trial, expected, use)
        except Exception as error:  # The model does not take one of these keywords.
            reason = f"fails on {{}} ({type(error).__name__})"
        if reason is None:
            return recipe
        reasons.append(reason)
    unsuited = f"cannot be given a mask for {{}} under {models.attention_of(model)} with its layers"
    return _Refusal((_MIXES if _MIXES in reasons else [*reasons, unsuited][0]).format(samples))


def _fault_of(probe: Probe, trial: _Trial, expected: list[Tensor], use: Use) -> str | None:
    """Return what is wrong with the model's outputs, with {} for the samples, or None."""
    outputs, ids = probe.run(trial.inputs), trial.inputs["input_ids"]
    if use == "left":
        found = outputs[0, trial.places[0]] if outputs.shape[1] == ids.shape[1] else outputs
        return None if probe.is_close(found, expected[0].view_as(found)) else _DIFFERS
    # The first sample is changed where it shares no token with the others, and they are watched.
    watched = torch.zeros(ids.numel(), dtype=torch.bool, device=ids.device)
    watched[torch.cat(trial.places[1:])] = True
    watched = watched.view_as(ids)
    if probe.depends_on(trial.inputs, outputs, ~watched, watched):
        return _MIXES
    flat = outputs.flatten(0, 1)
    pairs = [(flat[places], own) for places, own in zip(trial.places, expected, strict=True)]
    if not all(probe.is_close(*pair) for pair in pairs):
        return _DIFFERS
    if use == "prefixes" and (probe.is_half or max(probe.difference(*x) for x in pairs) > 1e-5):
        # Distances in the row are not those in a sample. That can hide in the rounding, so the
        # model must show that it reads the positions.
        moved = {name: x * 2 if name == "position_ids" else x for name, x in trial.inputs.items()}
        return _DIFFERS if torch.equal(probe.run(moved), outputs) else None
    return None
