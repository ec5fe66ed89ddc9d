"""Torch tensors. The CPU's kernels write their host memory, and torch's operators do the rest:
other devices, autograd, tracers, lazy conjugates and subclasses."""

import sys
from typing import Any

from tensorfill._dispatch.primitives import PRIMITIVES
from tensorfill._dispatch.registry import Declaration, declare
from tensorfill._imports import is_instance

DTYPE_NAMES = (
    "bool",
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("float16", "bfloat16", "float32", "float64", "complex32", "complex64", "complex128"),
    *("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"),
)


def _is_symbolic_size(size: Any) -> bool:
    """Under jit.trace a size is a 0-d tensor."""
    if is_instance(size, "torch:Tensor"):
        torch = sys.modules["torch"]
        return bool(torch.jit.is_tracing() and size.ndim == 0 and size.dtype is torch.int64)
    return is_instance(size, "torch:SymInt")


declare(
    Declaration(
        "torch",
        f"{__name__}.kind:KIND",
        owns=lambda x: is_instance(x, "torch:Tensor"),
        primitives=tuple(PRIMITIVES),
        dtypes=DTYPE_NAMES,
        requires=("torch", "torch"),
        like="torch",
        device_names=("cuda", "mps", "xpu", "hpu", "mtia", "xla", "meta"),
        is_device=lambda device: is_instance(device, "torch:device"),
        is_dtype=lambda dtype: is_instance(dtype, "torch:dtype"),
        is_symbolic_size=_is_symbolic_size,
    )
)
