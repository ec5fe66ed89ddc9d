"""One adapter for each kind of tensor. A framework is looked at only once the caller has
imported it, or has asked for it by name."""

import importlib
import sys
from functools import cache, lru_cache
from typing import Any

import numpy as np

import tensorfill._backends  # noqa: F401  (declares the kernels)
from tensorfill._errors import (
    DeviceError,
    TensorfillError,
    UnsupportedError,
    import_optional,
    quote,
)
from tensorfill._interop.base import HOST, Adapter, Destination
from tensorfill._interop.host import ARRAY_LIKE, BUFFER, DLPACK, MASKED, NUMPY
from tensorfill._types import Array
from tensorfill._values.dtypes import is_torch_dtype

# The adapter of each kind is ADAPTER in the module of that name, beside this file.
# kind: the module and name of its tensor type
_TENSOR_TYPES = {
    "torch": ("torch", "Tensor"),
    "jax": ("jax", "Array"),
    "opencl": ("pyopencl.array", "Array"),
    "dask": ("dask.array", "Array"),
    "gl": ("tensorfill._backends.gl.tensor", "Texture"),
}
# Kinds that `like` may name: the module that they need, and what to install for it.
_NAMED_KINDS = {
    "torch": ("torch", "torch"),
    "dask": ("dask.array", "tensorfill[dask]"),
}
# Kinds that `device` chooses: the module and name of their own device type, and what to install.
_DEVICE_KINDS = {
    "opencl": ("pyopencl", "CommandQueue", "tensorfill[opencl]"),
    "gl": ("moderngl", "Context", "tensorfill[gl]"),
}
_TORCH_DEVICES = ("cuda", "mps", "xpu", "hpu", "mtia", "xla", "meta")
_NEVER_TENSORS = {list, tuple, int, float, bool, complex, str, type(None)}


@cache
def interop_module(name: str) -> Any:
    """The module beside this file for a framework. Importing it imports the framework."""
    return importlib.import_module(f"{__name__}.{name}")


def _adapter(kind: str) -> Adapter:
    adapter: Adapter = interop_module(kind).ADAPTER
    return adapter


def _load(kind: str, module: str, install: str, error: type[TensorfillError]) -> Adapter:
    if sys.modules.get(module) is None:
        import_optional(module, install, error)
    return _adapter(kind)


def is_instance(value: object, module: str, name: str) -> bool:
    """isinstance for a framework's type, without importing the framework."""
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and isinstance(value, kind)


@lru_cache(maxsize=256)
def _remembered(kind: type) -> list[Adapter]:
    return []


def _identify(x: Any) -> Adapter | None:
    if isinstance(x, np.ndarray):
        return MASKED if is_instance(x, "numpy.ma", "MaskedArray") else NUMPY
    if isinstance(x, np.generic):
        return ARRAY_LIKE
    for kind, (module, name) in _TENSOR_TYPES.items():
        if is_instance(x, module, name):
            return _adapter(kind)
    return next((adapter for adapter in (BUFFER, DLPACK, ARRAY_LIKE) if adapter.accepts(x)), None)


def find_adapter(x: Any) -> Adapter | None:
    kind: type = type(x)
    if kind is np.ndarray:
        return NUMPY
    if kind in _NEVER_TENSORS:
        return None
    known = _remembered(kind)
    if not known and (adapter := _identify(x)) is not None:
        known.append(adapter)
    return known[0] if known else None


def adapter_for(x: Any) -> Adapter:
    adapter = find_adapter(x)
    if adapter is None:
        raise UnsupportedError(
            f"a {type(x).__name__} is not a tensor; give a NumPy, torch or PyOpenCL array, "
            "a texture, a buffer or a DLPack export"
        )
    return adapter


def read_tensor(x: Any) -> Array | None:
    """The values of a tensor of any kind, or None for anything else."""
    adapter = find_adapter(x)
    return None if adapter is None else adapter.to_host(x)


def _device_adapter(device: Any) -> Adapter | None:
    """The kind of result that a device implies. None for the CPU, which implies none."""
    prefix = device.partition(":")[0] if isinstance(device, str) else None
    if device is None or prefix == "cpu":
        return None
    for kind, (module, name, install) in _DEVICE_KINDS.items():
        if prefix == kind or is_instance(device, module, name):
            return _load(kind, module, install, DeviceError)
    if prefix in _TORCH_DEVICES or is_instance(device, "torch", "device"):
        return _load("torch", *_NAMED_KINDS["torch"], DeviceError)
    names = ", ".join(map(repr, ("cpu", *_DEVICE_KINDS)))
    raise DeviceError(f"device {quote(device)} is unknown; give {names} or a torch device")


def _like_adapter(like: Any) -> Adapter:
    if not isinstance(like, str):
        return adapter_for(like)
    if like == "numpy":
        return NUMPY
    if like not in _NAMED_KINDS:
        names = ", ".join(map(repr, ("numpy", *_NAMED_KINDS)))
        raise UnsupportedError(f"like is {quote(like)}; give a tensor, or one of {names}")
    return _load(like, *_NAMED_KINDS[like], UnsupportedError)


def find_destination(like: Any, device: Any, dtype: Any = None, source: Any = None) -> Destination:
    """Where a result goes: `like` and `device` decide, then a torch dtype, then the input."""
    if like is device is source is None and (dtype is None or not is_torch_dtype(dtype)):
        return HOST
    if like is device is dtype is None and (adapter := find_adapter(source)) is not None:
        return adapter.destination(source, None)
    model = source if like is None else None if isinstance(like, str) else like
    model_adapter = find_adapter(model)
    by_device = _device_adapter(device)
    if like is not None:
        adapter = _like_adapter(like)
        if by_device not in (None, adapter):
            raise UnsupportedError(
                f"like asks for a {adapter.name} result, which cannot be on device "
                f"{quote(device)}; leave one of them out"
            )
    elif by_device is not None:
        adapter = by_device
    else:
        adapter = _adapter("torch") if is_torch_dtype(dtype) else model_adapter or NUMPY
    if device is not None and by_device is None and adapter.name in _DEVICE_KINDS:
        return HOST
    return adapter.destination(model if model_adapter is adapter else None, device)
