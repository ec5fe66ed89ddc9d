"""Exact constant fills and padding for tensors, at memory speed.

The stored value is right, or the call raises:

>>> tensorfill.pad_batch([[1, 2, 3], [4]], -100).values
array([[   1,    2,    3],
       [   4, -100, -100]])
"""

import importlib as _importlib
import typing as _typing

from tensorfill._backends.cpu.runtime import get_num_threads, release_memory, set_num_threads
from tensorfill._errors import (
    DeviceError,
    FillValueError,
    ShapeError,
    TargetError,
    TensorfillError,
    UnsupportedError,
)
from tensorfill._ops.batch import Batch, sequence_mask
from tensorfill._ops.fill import FillPlan, fill, prepare_fill
from tensorfill._ops.full import full, full_like, scalar
from tensorfill._ops.pad import pad
from tensorfill._ops.pad_batch import pad_batch
from tensorfill._ops.ragged import Ragged
from tensorfill._registry import devices, kernels
from tensorfill._values.symbols import HIGHEST, LOWEST

__all__ = [
    "HIGHEST",
    "LOWEST",
    "Batch",
    "BatchSampler",
    "Collator",
    "DeviceError",
    "FillPlan",
    "FillValueError",
    "Quantized",
    "Ragged",
    "ShapeError",
    "TargetError",
    "TensorfillError",
    "UnsupportedError",
    "devices",
    "fill",
    "full",
    "full_file",
    "full_lazy",
    "full_like",
    "get_num_threads",
    "gl",
    "kernels",
    "opencl",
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
_SUBMODULES = ("gl", "opencl", "paddle", "texture")
_HOMES = {
    "BatchSampler": "_ops.sampler",
    "Collator": "_ops.collator",
    "Quantized": "_values.quantized",
    "full_file": "_ops.file",
    "full_lazy": "_ops.lazy",
    "plan_packs": "_ops.pack_planning",
}

if _typing.TYPE_CHECKING:
    from tensorfill import gl, opencl, paddle, texture
    from tensorfill._ops.collator import Collator
    from tensorfill._ops.file import full_file
    from tensorfill._ops.lazy import full_lazy
    from tensorfill._ops.pack_planning import plan_packs
    from tensorfill._ops.sampler import BatchSampler
    from tensorfill._values.quantized import Quantized
else:

    def __getattr__(name):
        if name in _SUBMODULES:
            return _importlib.import_module(f"{__name__}.{name}")
        if name in _HOMES:
            found = getattr(_importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
            return globals().setdefault(name, found)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
