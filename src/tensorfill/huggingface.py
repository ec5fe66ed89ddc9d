"""Collators that stand in for those of transformers. This module does not import transformers."""

from tensorfill._ops.collate.packing_collator import PackingCollator
from tensorfill._ops.collate.padding_collator import PaddingCollator

__all__ = ["PackingCollator", "PaddingCollator"]
