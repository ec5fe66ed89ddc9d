"""One collator for what transformers' padding, token, seq2seq and multiple choice collators do."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Unpack

from tensorfill._arguments.values import read_dtype
from tensorfill._collate.collator import Collator, check_mappings
from tensorfill._collate.field import DEFAULTS, PAD_DEFAULTS, CollatorOptions, Field, call_text
from tensorfill._collate.samples import Samples, is_absent, read_samples
from tensorfill._errors import FillValueError, ShapeError, UnsupportedError
from tensorfill._fill.fill import fill
from tensorfill._frameworks.entry import untraced, untraced_with
from tensorfill._huggingface import models, padded_rules
from tensorfill._huggingface.fields import LOSS_MASKS, TOKEN_TYPES
from tensorfill._huggingface.labels import (
    IGNORED_LABEL,
    LABEL_NAMES,
    find_labels,
    model_dtype,
    sample_rank,
    token_rank,
)
from tensorfill._huggingface.result import ModelBatch, as_result
from tensorfill._values.dtypes import is_integer

# These have an element for each input token, so they are laid out as `input_ids` is.
_BESIDE_IDS = (*TOKEN_TYPES, "special_tokens_mask", "attention_mask", "position_ids")
# A vision model that is given a grid takes the patches of all samples end to end.
_PATCHES = {"image_grid_thw": "pixel_values", "video_grid_thw": "pixel_values_videos"}
# Under several choices, the value that each option has on the axis of choices.
_ON_CHOICES = {name: x for name, x in PAD_DEFAULTS.items() if name not in ("axis", "too_long")}


class PaddingOptions(CollatorOptions, total=False):
    fill_values: Mapping[Any, Any]
    masks: Mapping[Any, Any] | None


class _Form(NamedTuple):
    """What may differ between calls, and decides how a batch is collated."""

    names: tuple[Any, ...]
    pad_id: int | None
    side: str
    has_choices: bool = False
    label_rank: int = 0  # Of labels that are padded, and 0 for others.
    copies_inputs: bool = False
    # The pad value of each further field that the tokenizer's own `pad` method pads.
    own_values: tuple[tuple[str, Any], ...] = ()


def _merged(usual: Field, shared: Mapping[str, Any], given: Any) -> Any:
    """Return what the caller gave for a field, with the usual options wherever it has none."""
    own = given if isinstance(given, Field) else Field(given)
    if isinstance(given, Mapping) or own._combine == "list":
        return given
    options = {**usual._options, **shared}
    if own._combine != "pad":
        options = {"dtype": options.get("dtype")}
    return Field(own._fill_value, **{**options, **own._keywords()})


def _along_tokens(field: Any, inherited: Mapping[str, Any]) -> Any:
    """Return the field for samples with several choices. Its options apply to each one's tokens."""
    if not isinstance(field, Field) or field._combine != "pad":
        return field
    options = {**inherited, **field._options}
    if "axis" in options:
        return field
    pairs = {name: (x, options.get(name, x)) for name, x in _ON_CHOICES.items()}
    return Field(field._fill_value, **{**field._keywords(), **pairs, "axis": (0, 1)})


class PaddingCollator:
    """Pads samples for a transformers model, as its own collators do, in torch tensors.

    The tokenizer's fields get its pad ids and side. `label` and `label_ids` become `labels`.
    Labels that are sequences of integers are padded with -100, and others are stacked. If
    `input_ids` has a list for each choice, the batch is ``[samples, choices, tokens]``. Integers
    become int64 and other real numbers float32, unless a dtype is given. A float `dtype` does not
    apply to ids or to padded labels. A label is -100 where a `completion_mask`, `assistant_masks`
    or `loss_mask` is 0.

    Parameters
    ----------
    tokenizer : tokenizer, feature extractor or processor
        It is kept as the attribute `tokenizer`, which `Trainer` saves. A tokenizer's pad id and
        side may change between calls, but no other setting. A feature extractor gives the pad
        value of `input_values`.
    model : model, optional
        If it has ``prepare_decoder_input_ids_from_labels``, that gives `decoder_input_ids`. Its
        `problem_type` says whether a sample's several labels are classes or tokens. Padding on
        the left gives it `position_ids`, and a model that takes none is checked as for packing.
    labels_from_inputs : bool, default False
        For a causal model: samples without `labels` get their `input_ids`, with -100 over padding.
        A real token that equals the pad id stays a label. Padding on the left adds
        `position_ids`, and takes the label from each sample's first token.
    **collator_options
        The arguments of `Collator`. `fill_values` and `masks` add to those above, and a `Field`
        overrides only the options that it gives.

    Raises
    ------
    FillValueError
        The tokenizer has no pad token.
    ShapeError, UnsupportedError
        As for `Collator`, or padding on the left would change the model's outputs. In a call:
        a sample is several documents, which need `PackingCollator`.

    Examples
    --------
    >>> from types import SimpleNamespace
    >>> tokenizer = SimpleNamespace(pad_token_id=0, padding_side="right")
    >>> collate = tensorfill.huggingface.PaddingCollator(tokenizer, labels_from_inputs=True)
    >>> batch = collate([{"input_ids": [5, 6, 0]}, {"input_ids": [7]}])
    >>> batch["labels"].tolist(), batch["attention_mask"].tolist()
    ([[5, 6, 0], [7, -100, -100]], [[1, 1, 1], [1, 0, 0]])
    """

    __module__ = "tensorfill.huggingface"

    @untraced
    def __init__(
        self,
        tokenizer: Any,
        *,
        model: Any = None,
        labels_from_inputs: bool = False,
        **collator_options: Unpack[PaddingOptions],
    ) -> None:
        self._set_up(tokenizer, model, labels_from_inputs, **collator_options)
        if self._options.get("side", getattr(self._text, "padding_side", "right")) == "left":
            padded_rules.check_left_padding(model)

    def _set_up(
        self, tokenizer: Any, model: Any, labels_from_inputs: bool, **collator_options: Any
    ) -> None:
        self.tokenizer, self._model, self._labels_from_inputs = tokenizer, model, labels_from_inputs
        self._given: dict[str, Any] = dict(collator_options)
        self._options = dict(self._given)
        self._fill_values = self._options.pop("fill_values", {})
        self._masks = self._options.pop("masks", None) or {}
        self._collators: dict[_Form, Collator] = {}
        self._is_causal = labels_from_inputs or models.predicts_next_tokens(model)
        self._is_seq2seq = models.is_encoder_decoder(model)
        self._needs_positions = self._is_causal or (model is not None and not self._is_seq2seq)
        if hasattr(self._text, "pad_token_id"):
            self._pad_id()
        # Building a collator now reports a wrong option before any worker starts.
        check_mappings(self._fill_values, self._masks)
        self._names_labels = any(name in self._fill_values for name in LABEL_NAMES)
        names = ("input_values", *self._token_values(0), "labels")
        usual = self._make(_Form(names, 0, "right", label_rank=1, copies_inputs=True))
        self._optional = usual._schema.optional.union(LABEL_NAMES)

    @property
    def _text(self) -> Any:
        return getattr(self.tokenizer, "tokenizer", self.tokenizer)

    def _pad_id(self) -> int:
        pad_id: int | None = getattr(self._text, "pad_token_id", None)
        if pad_id is None:
            raise FillValueError(
                "the tokenizer has no pad token",
                "set one, as in tokenizer.pad_token = tokenizer.eos_token",
            )
        return pad_id

    def _token_values(self, pad_id: int | None) -> dict[str, Any]:
        """The pad value of each field that has an element for each token."""
        return {
            "input_ids": pad_id,
            "token_type_ids": getattr(self._text, "pad_token_type_id", 0),
            "mm_token_type_ids": 0,
            "position_ids": 0,
            **dict.fromkeys(LOSS_MASKS, 0),
            "special_tokens_mask": 1,
            "decoder_input_ids": pad_id,
            "decoder_attention_mask": 0,
        }

    def __repr__(self) -> str:
        model = [f"model=<{type(self._model).__name__}>"] * (self._model is not None)
        switch = {"labels_from_inputs": True} if self._labels_from_inputs else {}
        arguments = [f"<{type(self.tokenizer).__name__}>", *model]
        return call_text("PaddingCollator", arguments, switch | self._given)

    def __getstate__(self) -> dict[str, Any]:
        named = {"model": self._model, "labels_from_inputs": self._labels_from_inputs}
        return {"tokenizer": self.tokenizer, **named, **self._given}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set_up(**state)

    @untraced_with(*DEFAULTS)
    def __call__(self, samples: Any) -> ModelBatch:
        columns, copies_inputs = self._read_columns(samples)
        has_ids = "input_ids" in columns or "decoder_input_ids" in columns
        ids_rank = sample_rank(columns["input_ids"]) if "input_ids" in columns else 0
        masks_labels = copies_inputs
        if ids_rank == 1:
            is_padded = padded_rules.check_single_documents(columns)
            if is_padded and self._is_causal and sample_rank(columns.get("labels", [0])) == 1:
                masks_labels = padded_rules.has_a_label_for_each_id(columns)
            if copies_inputs and "attention_mask" not in columns:
                padded_rules.mask_pad_runs(columns, models.pure_pad_id(self._text))
        if "labels" in columns and "input_features" in columns:
            padded_rules.drop_start_token(columns, self._text, self._model)
        form = _Form(
            tuple(columns),
            self._pad_id() if has_ids else None,
            getattr(self._text, "padding_side", "right"),
            ids_rank == 2,
            self._label_rank(columns),
            copies_inputs,
        )
        if (collator := self._collators.get(form)) is None:
            own_values = padded_rules.own_pad_values(self._text, columns) if ids_rank == 1 else ()
            collator = self._collators[form] = self._make(form._replace(own_values=own_values))
        try:
            batch, _, is_worker = collator._collate(
                Samples(columns, may_be_uneven=True), model_dtype
            )
        except ShapeError as error:
            if "labels" in columns and not form.label_rank and sample_rank(columns["labels"]):
                error.add_note("The labels are not all integers, so they are not taken for tokens.")
            raise
        if form.label_rank:
            self._finish_labels(batch, columns, masks_labels)
        if self._needs_positions and ids_rank == 1:
            padded_rules.start_after_padding(batch, self._model, self._is_causal)
        return as_result(batch, is_worker)

    def _label_rank(self, columns: dict[Any, Any]) -> int:
        if "labels" not in columns or padded_rules.has_targets(self._model):
            return 0
        if self._labels_from_inputs:  # A causal model's are tokens, even if held as floats.
            return sample_rank(columns["labels"])
        return token_rank(columns["labels"])

    def _finish_labels(self, batch: dict[str, Any], columns: dict[Any, Any], are_ids: bool) -> None:
        if not (self._is_causal or self._names_labels or self._is_seq2seq):
            padded_rules.check_not_multi_hot(batch, columns)
        if are_ids and "attention_mask" in columns:  # The samples may be padded already.
            fill(batch["labels"], IGNORED_LABEL, where=batch["attention_mask"] == 0)
        padded_rules.apply_loss_masks(batch, columns, kept=self._fill_values)
        prepare = getattr(self._model, "prepare_decoder_input_ids_from_labels", None)
        if prepare is not None:
            batch["decoder_input_ids"] = prepare(labels=batch["labels"])

    def _read_columns(self, samples: Any) -> tuple[dict[Any, Any], bool]:
        """Return the columns with the labels under one name, and whether those are the inputs."""
        columns, is_tuple, *_ = read_samples(samples, self._optional)
        if is_tuple:
            raise UnsupportedError("a model takes its inputs by name", "give dicts, not tuples")
        labels = find_labels(columns, self._labels_from_inputs)
        columns = {name: each for name, each in columns.items() if name not in LABEL_NAMES}
        for name in (*LOSS_MASKS, "position_ids", "seq_lengths"):
            if name in columns and is_absent(columns[name]):
                del columns[name]
        copies_inputs = self._labels_from_inputs and labels is None
        if copies_inputs and "input_ids" in columns:
            columns["labels"] = columns["input_ids"]
        elif copies_inputs and columns:
            raise UnsupportedError(f"labels_from_inputs needs input_ids, not only {list(columns)}")
        elif labels is not None:
            columns["labels"] = labels
        return columns, copies_inputs

    def _make(self, form: _Form) -> Collator:
        """Return the collator for batches of one form. What the caller gave comes first."""
        options = {"like": "torch", "side": form.side, **self._options}
        fields, masks = self._usual_fields(form, options)
        given = {
            "labels" if name in LABEL_NAMES else name: each
            for name, each in self._fill_values.items()
        }
        inputs = given.get("input_ids")
        shared = dict(inputs._options) if isinstance(inputs, Field) else {}
        shared.pop("dtype", None)
        is_ambiguous = "labels" not in given and form.label_rank and not form.copies_inputs
        if is_ambiguous and shared.keys() & PAD_DEFAULTS:
            raise UnsupportedError(
                f"input_ids has its own {min(shared.keys() & PAD_DEFAULTS)}, which labels may "
                "or may not share",
                "give labels a Field too, or give the option to the collator",
            )
        masks = {name: each for name, each in masks.items() if name not in given}
        masks.update(self._masks)
        if "labels" not in form.names:  # Samples for prediction have none.
            given.pop("labels", None)
            masks = {name: each for name, each in masks.items() if each != "labels"}
        chosen = {}
        for name, usual in fields.items():
            if name in masks and name not in given:
                continue
            is_beside_ids = name in _BESIDE_IDS or (
                name in ("labels", *LOSS_MASKS) and form.copies_inputs
            )
            if usual._combine != "pad":
                chosen[name] = given.pop(name, usual)
                continue
            own = given.pop(name, usual._fill_value)
            chosen[name] = _merged(usual, shared if is_beside_ids else {}, own)
            is_on_tokens = form.label_rank == 2 if name == "labels" else name != "input_values"
            if form.has_choices and is_on_tokens:
                chosen[name] = _along_tokens(chosen[name], options)
        return Collator(chosen | given, masks=masks, **options)

    def _usual_fields(
        self, form: _Form, options: dict[str, Any]
    ) -> tuple[dict[str, Field], dict[str, str]]:
        """Return the fields and masks that transformers would pad."""
        # A float dtype is meant for features, and would round ids.
        asked = options.get("dtype")
        is_for_ids = asked is not None and is_integer(read_dtype(asked))
        ids, floats = (asked, "float32") if is_for_ids else ("int64", asked)
        values = self._token_values(form.pad_id)
        has_mask, described = False, None
        if "input_ids" in form.names:
            values["attention_mask"], described = 0, "input_ids"
            inputs = getattr(self._text, "model_input_names", ["attention_mask"])
            has_mask = "attention_mask" in inputs
        fields = {name: Field(values[name], ids) for name in form.names if name in values}
        fields |= {name: Field(0, "float32") for name in LOSS_MASKS if name in fields}
        fields |= {name: Field(value) for name, value in form.own_values}
        for grid, patches in _PATCHES.items():
            if grid in form.names and patches in form.names:
                fields |= dict.fromkeys((grid, patches), Field(combine="concatenate"))
        if "input_values" in form.names:
            extractor = getattr(self.tokenizer, "feature_extractor", self.tokenizer)
            fields["input_values"] = Field(
                getattr(extractor, "padding_value", 0.0),
                "float32" if floats is None else floats,
                side=self._options.get("side", getattr(extractor, "padding_side", "right")),
            )
            if described is None:
                is_wanted = getattr(extractor, "return_attention_mask", False)
                has_mask, described = is_wanted or "attention_mask" in form.names, "input_values"
        if "labels" in form.names and padded_rules.has_targets(self._model):
            fields["labels"] = Field(dtype="float32" if floats is None else floats, combine="stack")
        elif form.label_rank:
            fields["labels"] = Field(IGNORED_LABEL, ids)
        return fields, {"attention_mask": described} if has_mask and described else {}
