"""The collator that joins samples without padding, for the models that keep them apart."""

from collections.abc import Mapping
from typing import Any, SupportsIndex

from tensorfill._arguments.integers import read_count
from tensorfill._arguments.values import check_pad_value, read_value
from tensorfill._batch import Items, PackOptions, PackTooLong, read_pack_options
from tensorfill._collate.collator import check_mappings
from tensorfill._collate.field import call_text
from tensorfill._collate.samples import AllFields, is_absent, read_samples
from tensorfill._collate.workers import enter_worker
from tensorfill._errors import Advice, ShapeError, UnsupportedError, Where
from tensorfill._frameworks.entry import untraced, untraced_with
from tensorfill._huggingface import models
from tensorfill._huggingface.fields import BOUNDARIES, INT64, KNOWN_FIELDS
from tensorfill._huggingface.inputs import find_recipe
from tensorfill._huggingface.labels import LABEL_NAMES, holds_sequences_of_numbers
from tensorfill._huggingface.packed_rows import Rows, Traits, in_one_row, pack_rows
from tensorfill._huggingface.recipe import FLATTENING, Recipe, packed_keywords
from tensorfill._huggingface.result import ModelBatch, as_result, torch_on_cpu
from tensorfill._imports import load

_ALL_FIELDS = AllFields()


def traits_of(model: models.Model) -> Traits:
    return Traits(
        # Models take `shift_labels` among their other keywords, without naming it.
        tuple(sorted(models.forward_names(model) | {"shift_labels"})),
        models.predicts_next_tokens(model) or "labels" not in models.forward_names(model),
        load("tensorfill._huggingface.check:shifts_labels")(model),
        models.pure_pad_id(models.text_config(model)),
        models.position_count(model),
        bool(models.setting(model, "output_router_logits")),
    )


class PackingCollator:
    """Joins samples into rows, with the keywords under which `model` computes each as if alone.

    The model is checked by running it once on a few tokens, which leaves it as it was. The batch
    has `input_ids`, `labels`, `position_ids`, ``use_cache=False``, and any offsets or mask that
    the model needs. A causal model's labels default to its ids. They are -100 at each document's
    first token, over padding, and where a `completion_mask`, `assistant_masks` or `loss_mask` is 0.
    A sample is several documents if its `seq_lengths`, `position_ids` or `attention_mask` says so.
    Tokens that its mask marks 0 are left out.

    Parameters
    ----------
    model : model of transformers, or None
        The collator keeps no reference to it. None says that the caller vouches for the model, and
        gives the keys of ``DataCollatorWithFlattening`` with all its switches on.
    pad_token_id : int, default 0
        What fills the rest of a row.
    length : int, optional
        The size of a row, in which `plan_packs` places the documents. By default there is one row.
        The rows are joined into one for an attention that needs that, and without their padding
        for a model whose router's loss would count it.
    multiple_of : int, default 1
        The size of a row is rounded up to this.
    position_start : int, optional
        Each document's first position. By default the model's own, which is 2 for RoBERTa's kind.
    too_long : {"raise", "keep_start", "keep_end", "split"}, default "raise"
        What happens to a document over `length`.
    fill_values : mapping, optional
        The pad value of each further field to pack beside the ids. One number for a sample is
        repeated over its tokens.

    Raises
    ------
    UnsupportedError
        The model would mix the samples, or cannot run yet. In a call: the samples have an input
        of the model that cannot be packed, such as `pixel_values`.
    FillValueError
        `pad_token_id` or, in a call, a token is not an integer.
    ShapeError
        An option is wrong. In a call: a document is over `length`, a sample's fields differ in
        length, or all samples are empty.

    Examples
    --------
    >>> collate = tensorfill.huggingface.PackingCollator(None)
    >>> batch = collate([{"input_ids": [5, 6]}, {"input_ids": [7]}])
    >>> batch["labels"], batch["position_ids"]
    (tensor([[-100,    6, -100]]), tensor([[0, 1, 0]]))
    """

    __module__ = "tensorfill.huggingface"

    @untraced
    def __init__(
        self,
        model: Any,
        *,
        pad_token_id: SupportsIndex = 0,
        length: SupportsIndex | None = None,
        multiple_of: SupportsIndex = 1,
        position_start: SupportsIndex | None = None,
        too_long: PackTooLong = "raise",
        fill_values: Mapping[str, Any] | None = None,
    ) -> None:
        self._pad_token_id = int(read_value(pad_token_id, INT64, "exact", "pad_token_id"))
        self._options = read_pack_options(length, multiple_of, 1, "best_fit", too_long)
        self._position_start = start = (
            None
            if position_start is None
            else read_count(position_start, "position_start", 0, 2**62)
        )
        check_mappings({} if fill_values is None else fill_values, None)
        self._fill_values = dict(fill_values or {})
        for name, value in self._fill_values.items():
            check_pad_value(value, None)
            if name in ("input_ids", *LABEL_NAMES, *BOUNDARIES):
                raise UnsupportedError(
                    f"fill_values names {name!r}, which the collator makes itself", "leave it out"
                )
        if model is None:
            self._recipe, self._traits = FLATTENING._replace(position_start=start or 0), Traits()
        else:
            self._recipe, self._traits = find_recipe(model, "loaded", start), traits_of(model)

    def _arguments(self) -> dict[str, Any]:
        return {
            "pad_token_id": self._pad_token_id,
            "length": self._options.length,
            "multiple_of": self._options.multiple_of,
            "position_start": self._position_start,
            "too_long": self._options.too_long,
            "fill_values": self._fill_values or None,
        }

    def __getstate__(self) -> dict[str, Any]:
        checked = {"recipe": self._recipe._asdict(), "traits": self._traits._asdict()}
        return self._arguments() | {"checked": checked}

    def __setstate__(self, state: dict[str, Any]) -> None:
        arguments = dict(state)
        checked = arguments.pop("checked", None)  # Format 2 had no check.
        PackingCollator.__init__(self, None, **arguments)
        if checked is not None:
            self._recipe, self._traits = Recipe(**checked["recipe"]), Traits(**checked["traits"])

    def __repr__(self) -> str:
        model = "None" if self._traits.inputs is None else "<checked model>"
        return call_text("PackingCollator", [model], self._arguments())

    @untraced_with("too_long", "fill_values")
    def __call__(self, samples: Any) -> ModelBatch:
        is_worker, rows = enter_worker(), self._pack(samples)
        if self._traits.counts_padding or (
            self._recipe.is_one_row and len(rows.fields["input_ids"]) > 1
        ):
            rows = in_one_row(rows, keeps_padding=not self._traits.counts_padding)
        return self._with_keywords(rows, is_worker)

    def _options_for(self, documents: Items) -> PackOptions:
        return self._options

    def _pack(self, samples: Any) -> Rows:
        columns = read_samples(samples, _ALL_FIELDS).columns or {"input_ids": []}
        if "input_ids" not in columns:
            raise ShapeError("the samples lack the field 'input_ids'", f"they have {list(columns)}")
        for name in columns.keys() - KNOWN_FIELDS:
            self._check_droppable(name, columns[name])
        start, pad_id = self._recipe.position_start, self._pad_token_id
        return pack_rows(columns, self._options_for, pad_id, start, self._fill_values, self._traits)

    def _check_droppable(self, name: Any, column: Any) -> None:
        """A model that lacks one of its inputs may still run, and learn something else."""
        inputs = self._traits.inputs
        if name in self._fill_values or is_absent(column):
            return
        if holds_sequences_of_numbers(column) if inputs is None else name in inputs:
            raise UnsupportedError(
                f"it {'may be' if inputs is None else 'is'} an input of the model, and packing "
                "would lose it",
                Advice("name it in fill_values if it has an element for each token", "fill_values"),
                "drop it from the samples",
                "use PaddingCollator",
                where=Where(field=(name,)),
            )

    def _with_keywords(self, rows: Rows, is_worker: bool) -> ModelBatch:
        destination, shape = torch_on_cpu(), rows.fields["input_ids"].shape
        fields = {name: destination.upload(each) for name, each in rows.fields.items()}
        fields |= packed_keywords(self._recipe, shape, rows.offsets, rows.longest, destination)
        return as_result(fields, is_worker)
