"""Exact constant fills for tensors, and batches that do not change a model's result.

The result is right, or the call raises:

>>> tensorfill.pad_batch([[1, 2, 3], [4]], -100).values
array([[   1,    2,    3],
       [   4, -100, -100]])
"""

import typing as _typing

from tensorfill import _backends, _sources  # noqa: F401  (they declare what they own)
from tensorfill._batch.pack_batch import pack_batch
from tensorfill._batch.pad_batch import pad_batch
from tensorfill._batch.plan_packs import plan_packs
from tensorfill._batch.ragged import Ragged
from tensorfill._batch.result import Batch
from tensorfill._dispatch.registry import devices, kernels
from tensorfill._errors import (
    DeviceError,
    FillValueError,
    ShapeError,
    TargetError,
    TensorfillError,
    UnsupportedError,
)
from tensorfill._fill.fill import FillPlan, fill, prepare_fill
from tensorfill._fill.full import full, full_like, scalar
from tensorfill._fill.parts import fill_at, fill_band, fill_padding
from tensorfill._imports import load as _load
from tensorfill._masks.calls import causal_mask, sequence_mask
from tensorfill._pad.pad import pad
from tensorfill._runtime.settings import get_num_threads, release_memory, set_num_threads
from tensorfill._values.symbols import HIGHEST, LOWEST

__version__ = "0.3.0"

__all__ = [
    "HIGHEST",
    "LOWEST",
    "Batch",
    "BatchSampler",
    "BatchStream",
    "Collator",
    "DeviceError",
    "Field",
    "FillPlan",
    "FillValueError",
    "PrefixBatch",
    "Quantized",
    "Ragged",
    "ShapeError",
    "TargetError",
    "TensorfillError",
    "UnsupportedError",
    "causal_mask",
    "devices",
    "extend",
    "fill",
    "fill_at",
    "fill_band",
    "fill_padding",
    "full",
    "full_file",
    "full_lazy",
    "full_like",
    "get_num_threads",
    "gl",
    "huggingface",
    "kernels",
    "map_batches",
    "merge_prefixes",
    "opencl",
    "pack_batch",
    "pad",
    "pad_batch",
    "paddle",
    "plan_packs",
    "prepare_fill",
    "release_memory",
    "scalar",
    "sequence_mask",
    "set_num_threads",
    "texture",
]

# These load on first use, so that they cost other users no import time.
_LAZY = {
    "BatchSampler": "_sampling.sampler:BatchSampler",
    "BatchStream": "_sampling.stream:BatchStream",
    "Collator": "_collate.collator:Collator",
    "Field": "_collate.field:Field",
    "PrefixBatch": "_prefixes.result:PrefixBatch",
    "Quantized": "_values.quantized:Quantized",
    "full_file": "_large.file:full_file",
    "full_lazy": "_large.lazy:full_lazy",
    "map_batches": "_inference.map_batches:map_batches",
    "merge_prefixes": "_prefixes.merge_prefixes:merge_prefixes",
    **{name: name for name in ("extend", "gl", "huggingface", "opencl", "paddle", "texture")},
}

if _typing.TYPE_CHECKING:
    from tensorfill import extend, gl, huggingface, opencl, paddle, texture
    from tensorfill._collate.collator import Collator
    from tensorfill._collate.field import Field
    from tensorfill._inference.map_batches import map_batches
    from tensorfill._large.file import full_file
    from tensorfill._large.lazy import full_lazy
    from tensorfill._prefixes.merge_prefixes import merge_prefixes
    from tensorfill._prefixes.result import PrefixBatch
    from tensorfill._sampling.sampler import BatchSampler
    from tensorfill._sampling.stream import BatchStream
    from tensorfill._values.quantized import Quantized
else:

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals().setdefault(name, _load(f"{__name__}.{_LAZY[name]}"))

    def __dir__():
        return sorted({*globals(), *__all__})
