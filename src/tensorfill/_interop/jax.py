"""JAX arrays, which are immutable: they can be read, and results can be made like them."""

from typing import Any

import jax
import numpy as np

from tensorfill._errors import TargetError, UnsupportedError
from tensorfill._geometry.regions import Region
from tensorfill._interop.base import HOST, Adapter, Destination
from tensorfill._types import Array, DType, Shape
from tensorfill._values.dtypes import NUMERIC_FAMILIES, as_dtype, family_of


def _check_dtype(dtype: DType) -> None:
    name = family_of(dtype)
    if (
        name not in NUMERIC_FAMILIES
        or not dtype.isnative
        or not hasattr(jax.numpy, name)
        or "float6_" in name
    ):
        raise UnsupportedError(f"JAX has no {dtype}; choose a numeric dtype")
    if (narrowed := jax.dtypes.canonicalize_dtype(dtype)) != dtype:
        raise UnsupportedError(
            f"JAX would narrow {dtype} to {narrowed}; pass dtype='{narrowed}', "
            "or enable jax_enable_x64"
        )


class JaxDestination(Destination):
    def __init__(self, sharding: Any) -> None:
        self._sharding = sharding  # None while tracing.

    def for_indices(self) -> Destination:
        return self if jax.dtypes.canonicalize_dtype(np.int64) == np.int64 else HOST

    def full(self, shape: Shape, value: Array, axes: Shape | None) -> Any:
        _check_dtype(value.dtype)
        devices = self._sharding.device_set if self._sharding else ()
        if len(devices) == 1 and next(iter(devices)).platform == "cpu":
            return super().full(shape, value, None)
        return jax.numpy.full(shape, value.copy(), value.dtype, device=self._sharding)

    def publish(self, array: Array) -> Any:
        _check_dtype(array.dtype)
        return jax.device_put(array, self._sharding)


class JaxAdapter(Adapter):
    name = "jax"

    def to_host(self, x: Any) -> Array:
        if isinstance(x, jax.core.Tracer):
            raise UnsupportedError("a traced JAX array has no values yet; call this outside jit")
        return np.asarray(x)

    def shape(self, x: Any) -> Shape:
        return tuple(x.shape)

    def dtype(self, x: Any) -> DType:
        return as_dtype(x.dtype)

    def strides(self, x: Any) -> None:
        return None

    def destination(self, x: Any, device: Any) -> Destination:
        if device is not None:
            return JaxDestination(jax.sharding.SingleDeviceSharding(jax.devices("cpu")[0]))
        return JaxDestination(None if isinstance(x, jax.core.Tracer) else x.sharding)

    def writable(self, x: Any) -> Region:
        raise TargetError("a JAX array is immutable; use full_like for a filled one")


ADAPTER = JaxAdapter()
