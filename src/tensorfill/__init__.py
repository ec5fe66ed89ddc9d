"""Exact constant fills and padding for tensors, at memory speed.

The stored value is right, or the call raises:

>>> tensorfill.pad_batch([[1, 2, 3], [4]], -100).values
array([[   1,    2,    3],
       [   4, -100, -100]])
"""

import typing as _typing

from tensorfill import _backends  # noqa: F401  (declares the back ends)
from tensorfill._backends.cpu.runtime import get_num_threads, release_memory, set_num_threads
from tensorfill._dispatch.registry import devices, kernels
from tensorfill._errors import (
    DeviceError,
    FillValueError,
    ShapeError,
    TargetError,
    TensorfillError,
    UnsupportedError,
)
from tensorfill._imports import load as _load
from tensorfill._ops.batch.pack_planning import plan_packs
from tensorfill._ops.batch.padding import pad_batch
from tensorfill._ops.batch.result import Batch
from tensorfill._ops.fill import FillPlan, fill, prepare_fill
from tensorfill._ops.fill_parts import fill_at, fill_band, fill_padding
from tensorfill._ops.full import full, full_like, scalar
from tensorfill._ops.masks import causal_mask, sequence_mask
from tensorfill._ops.pad import pad
from tensorfill._ops.ragged import Ragged
from tensorfill._values.symbols import HIGHEST, LOWEST

__version__ = "0.2.0"

__all__ = [
    "HIGHEST",
    "LOWEST",
    "Batch",
    "BatchSampler",
    "Collator",
    "DeviceError",
    "Field",
    "FillPlan",
    "FillValueError",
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
    "BatchSampler": "_ops.batch.sampler:BatchSampler",
    "Collator": "_ops.collate.collator:Collator",
    "Field": "_ops.collate.field:Field",
    "Quantized": "_values.quantized:Quantized",
    "full_file": "_ops.file:full_file",
    "full_lazy": "_ops.lazy:full_lazy",
    "pack_batch": "_ops.batch.packing:pack_batch",
    **{name: name for name in ("extend", "gl", "huggingface", "opencl", "paddle", "texture")},
}

if _typing.TYPE_CHECKING:
    from tensorfill import extend, gl, huggingface, opencl, paddle, texture
    from tensorfill._ops.batch.packing import pack_batch
    from tensorfill._ops.batch.sampler import BatchSampler
    from tensorfill._ops.collate.collator import Collator
    from tensorfill._ops.collate.field import Field
    from tensorfill._ops.file import full_file
    from tensorfill._ops.lazy import full_lazy
    from tensorfill._values.quantized import Quantized
else:

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals().setdefault(name, _load(f"{__name__}.{_LAZY[name]}"))

    def __dir__():
        return sorted({*globals(), *__all__})
