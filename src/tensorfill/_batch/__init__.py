"""Batches. Every call reads its items, routes them, plans a placement, converts, and writes.

This module is the entry for the collators and the samplers, which import nothing else from here.
"""

from tensorfill._batch.dtypes import choose_batch_dtype, has_number_dtype
from tensorfill._batch.empty_rows import bucket_of
from tensorfill._batch.items import Items, check_same_lengths
from tensorfill._batch.nesting import read_items
from tensorfill._batch.options import (
    BatchKeywords,
    PackOptions,
    PackTooLong,
    PadKeywords,
    PadOptions,
    read_options,
    read_pack_options,
)
from tensorfill._batch.pipeline import join_items, pack_items, pad_items, repack, stack_items
from tensorfill._batch.ragged import Ragged
from tensorfill._batch.reading import read_flat_items, read_rows_of
from tensorfill._batch.result import Batch
from tensorfill._batch.rows import plan_rows
from tensorfill._batch.writing import DEFAULT_PAD

__all__ = [
    "DEFAULT_PAD",
    "Batch",
    "BatchKeywords",
    "Items",
    "PackOptions",
    "PackTooLong",
    "PadKeywords",
    "PadOptions",
    "Ragged",
    "bucket_of",
    "check_same_lengths",
    "choose_batch_dtype",
    "has_number_dtype",
    "join_items",
    "pack_items",
    "pad_items",
    "plan_rows",
    "read_flat_items",
    "read_items",
    "read_options",
    "read_pack_options",
    "read_rows_of",
    "repack",
    "stack_items",
]
