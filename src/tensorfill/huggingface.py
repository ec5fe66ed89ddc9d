"""Batches for models of transformers. Importing this module imports neither it nor torch."""

from tensorfill._huggingface.inputs import model_inputs
from tensorfill._huggingface.packing_collator import PackingCollator
from tensorfill._huggingface.padding_collator import PaddingCollator
from tensorfill._huggingface.trainer import TokenBudgetMixin

__all__ = ["PackingCollator", "PaddingCollator", "TokenBudgetMixin", "model_inputs"]
