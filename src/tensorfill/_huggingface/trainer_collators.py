"""The collators that TokenBudgetMixin makes, and what it must know of one that it is given."""

from typing import Any

from tensorfill._batch import Items, PackOptions, plan_rows
from tensorfill._collate.workers import enter_worker
from tensorfill._errors import TensorfillError, UnsupportedError, a_type, advise
from tensorfill._frameworks.entry import untraced
from tensorfill._huggingface import models
from tensorfill._huggingface.inputs import find_recipe
from tensorfill._huggingface.labels import IGNORED_LABEL
from tensorfill._huggingface.models import Model
from tensorfill._huggingface.packed_rows import in_one_row, one_above_another
from tensorfill._huggingface.packing_collator import PackingCollator, traits_of
from tensorfill._huggingface.padded_rules import has_targets
from tensorfill._huggingface.padding_collator import PaddingCollator
from tensorfill._huggingface.result import ModelBatch
from tensorfill._imports import is_instance


class _SpecialIds:
    """Stands in for a tokenizer that is missing or has no pad token."""

    padding_side = "right"

    def __init__(self, model: Model, tokenizer: Any) -> None:
        for name in ("pad_token_id", "bos_token_id", "eos_token_id"):
            setattr(self, name, getattr(tokenizer, name, models.setting(model, name)))
        if getattr(self, "pad_token_id") is None:  # noqa: B009
            # The mask hides the padding, so any id will do, and it says nothing of the samples.
            self.pad_token_id = self.eos_token_id = models.setting(model, "pad_token_id", 0)

    def save_pretrained(self, folder: str) -> None:
        """Trainer saves a collator's tokenizer, and this one has nothing to save."""


def padding_collator(model: Model, processor: Any, generates: bool = False) -> PaddingCollator:
    tokenizer = getattr(processor, "tokenizer", processor)
    if processor is None or getattr(tokenizer, "pad_token_id", 0) is None:
        processor = _SpecialIds(model, tokenizer)
    # Padding on the right changes no sample's positions. Generating needs it on the other side,
    # and so does a model that reads its answer from the end of the row.
    is_left = generates or models.setting(model, "summary_type") == "last"
    # The collator goes to every worker, so it holds the model only if it has a use for it.
    is_needed = is_left or models.is_encoder_decoder(model) or has_targets(model)
    return PaddingCollator(
        processor,
        model=model if is_needed else None,
        labels_from_inputs=models.predicts_next_tokens(model),
        side="left" if is_left else "right",
    )


class BudgetPacker(PackingCollator):
    """Packs for training, in rows that are no longer than they need be."""

    def __init__(
        self, model: Model, given: PackingCollator, max_tokens: int, has_router: bool
    ) -> None:
        super().__init__(None, **given._arguments())
        self._recipe = find_recipe(model, "packed", self._position_start)
        traits = traits_of(model)
        self._traits = traits._replace(counts_padding=traits.counts_padding or has_router)
        self._max_tokens = max_tokens
        # A dense mask costs the square of a row's size. Other attentions skip the hidden pairs.
        is_dense = not any(each in models.attention_of(model) for each in ("flash", "flex"))
        is_one_row = self._recipe.is_one_row or self._traits.counts_padding
        self.has_short_rows = is_dense and not is_one_row and self._options.length is None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def _options_for(self, documents: Items) -> PackOptions:
        if not self.has_short_rows:
            return self._options
        lengths = documents.extents(0)
        size, total = int(lengths.max()), int(lengths.sum())
        # Short rows can leave so much padding that the batch is over the budget.
        while (
            size < total
            and (len(plan_rows(lengths, size, "best_fit")[1]) - 1) * size > self._max_tokens
        ):
            size += -(-size // 8)
        return self._options._replace(length=min(size, total))

    @untraced
    def with_a_row_each(self, samples: list[Any]) -> ModelBatch:
        """Collate for evaluation, where each row of the outputs must be one sample's."""
        parts = [in_one_row(self._pack([sample]), keeps_padding=False) for sample in samples]
        pad_values = {"input_ids": self._pad_token_id, "labels": IGNORED_LABEL, **self._fill_values}
        return self._with_keywords(one_above_another(parts, pad_values), enter_worker())

    @property
    def takes_several_rows(self) -> bool:
        return not (self._recipe.is_one_row or self._traits.counts_padding)


def packing_collator(model: Model, given: Any, max_tokens: int, has_router: bool) -> BudgetPacker:
    if given is None:
        given = PackingCollator(None, pad_token_id=models.setting(model, "pad_token_id", 0))
    try:
        return BudgetPacker(model, given, max_tokens, has_router)
    except TensorfillError as error:
        advise(error, *(["use packed=False"] if error.__cause__ is None else error.advice[:1]))
        raise


def check_suits(collator: Any, packed: bool) -> None:
    """A collator that pads would overrun a packed budget, and one that packs needs the check."""
    packs = isinstance(collator, PackingCollator) or getattr(collator, "padding_free", False)
    packs = packs or is_instance(collator, "transformers:DataCollatorWithFlattening")
    if packed and not isinstance(collator, PackingCollator):
        raise UnsupportedError(
            f"packed=True needs a PackingCollator, and data_collator is {a_type(collator)}",
            "leave data_collator out",
            "use packed=False",
        )
    if packs and not packed:
        raise UnsupportedError(
            f"data_collator is {a_type(collator)}, which packs samples",
            "leave it out and give packed=True, which checks the model first",
        )


def size_options(collator: Any) -> tuple[dict[str, Any], int | None]:
    """Return how the collator rounds a batch's size, for the sampler, and where it cuts samples."""
    if isinstance(collator, PackingCollator):
        options = collator._options
        is_cut = options.too_long in ("keep_start", "keep_end")
        return {"multiple_of": options.multiple_of}, options.length if is_cut else None
    given = getattr(collator, "_options", {})
    multiple = given.get("multiple_of") or getattr(collator, "pad_to_multiple_of", None) or 1
    buckets = given.get("buckets") if given.get("length") is None else [given["length"]]
    limits = [given.get("max_length"), None if buckets is None else buckets[-1]]
    is_cut = given.get("too_long", "raise") != "raise"
    limit = min((each for each in limits if each is not None), default=None) if is_cut else None
    return {"multiple_of": multiple, "buckets": buckets}, limit


def is_ours(collator: Any) -> bool:
    return isinstance(collator, PaddingCollator | PackingCollator)


def named_fields(collator: Any) -> list[Any]:
    """Return the fields that one of our collators was told of."""
    return [*getattr(collator, "_fill_values", ()), *getattr(collator, "_masks", ())]
