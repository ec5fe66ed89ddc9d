"""Collators that stand in for those of transformers. This module does not import transformers."""

from tensorfill._huggingface.packing_collator import PackingCollator
from tensorfill._huggingface.padding_collator import PaddingCollator

__all__ = ["PackingCollator", "PaddingCollator"]
