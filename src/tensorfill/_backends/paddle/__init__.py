"""Paddle tensors. The CPU's kernels write their host memory, and Paddle's operators do the rest:
other places, and tensors that need a gradient."""

import sys
from typing import Any

from tensorfill._dispatch.primitives import PRIMITIVES
from tensorfill._dispatch.registry import Declaration, declare
from tensorfill._imports import is_instance

# Paddle names the wider unsigned integers too, but cannot make them: its "uint16" is bfloat16.
DTYPE_NAMES = (
    *("bool", "uint8", "int8", "int16", "int32", "int64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
    *("float8_e4m3fn", "float8_e5m2"),
)
_CORE = "paddle.base.libpaddle"


def _is_any(x: Any, *paths: str) -> bool:
    return any(is_instance(x, path) for path in paths)


def _is_dtype(dtype: Any) -> bool:
    """Paddle has two enums, DataType and the older VarType."""
    core = sys.modules.get(_CORE)
    return core is not None and isinstance(dtype, (core.DataType, core.VarDesc.VarType))


declare(
    Declaration(
        "paddle",
        f"{__name__}.kind:KIND",
        # A static graph's values are owned so that they are refused with a reason.
        owns=lambda x: _is_any(x, "paddle:Tensor", "paddle.pir:Value"),
        primitives=tuple(PRIMITIVES),
        dtypes=DTYPE_NAMES,
        requires=("paddle", "tensorfill[paddle]"),
        like="paddle",
        device_names=("gpu",),
        is_device=lambda device: _is_any(device, f"{_CORE}:Place", "paddle.device:Device"),
        is_dtype=_is_dtype,
    )
)
declare(
    Declaration(
        "paddle_lod",
        f"{__name__}.kind:LOD_SOURCE",
        owns=lambda x: is_instance(x, f"{_CORE}:DenseTensor"),
    )
)
