"""The operator back end over jax.numpy.

A device here is an array to imitate, or None: JAX decides from it what sharding a result may have.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tensorfill import _native
from tensorfill._backends.jax import DTYPES
from tensorfill._backends.operators.backend import OperatorBackend
from tensorfill._dispatch.kind import Destination, Kind
from tensorfill._dispatch.tracing import Tracing
from tensorfill._errors import Advice, TargetError, UnsupportedError
from tensorfill._types import Array, Device, DType, Operand, Shape, Size, Tensor, Widths
from tensorfill._values.dtypes import as_dtype, family_of


def _is_tracer(x: Any) -> bool:
    return isinstance(x, jax.core.Tracer)


def _is_on_one_cpu(x: Tensor) -> bool:
    return not _is_tracer(x) and [each.platform for each in x.devices()] == ["cpu"]


def _shared_sharding(template: Tensor | None) -> Any:
    """The template's sharding if an array of any shape can have it, and otherwise None."""
    if template is None or _is_tracer(template) or not template.committed:
        return None
    return template.sharding if template.is_fully_replicated else None


def _allowed_dtype(wanted: DType) -> DType:
    return as_dtype(jax.dtypes.canonicalize_dtype(wanted))


def _own_dtype(dtype: DType) -> DType:
    name = family_of(dtype)
    if not (name in DTYPES and dtype.isnative and hasattr(jnp, name)):
        raise UnsupportedError(f"JAX has no {dtype}", "choose a numeric dtype")
    if (narrowed := _allowed_dtype(dtype)) != dtype:
        raise UnsupportedError(
            f"JAX would narrow {dtype} to {narrowed}",
            Advice(f"pass dtype='{narrowed}'", "dtype"),
            "enable jax_enable_x64",
        )
    return dtype


class JaxBackend(OperatorBackend):
    name = "jax"

    def shape(self, x: Tensor) -> Shape:
        return tuple(x.shape)

    def dtype(self, x: Tensor) -> DType:
        return as_dtype(x.dtype)

    def device(self, x: Tensor) -> Tensor:
        return x

    def to_numpy(self, x: Tensor) -> Array:
        if _is_tracer(x):
            raise UnsupportedError(
                "a traced JAX array has no values yet, and this argument needs them",
                "pass it as a static argument, or make the call outside jit",
            )
        return np.asarray(x)

    def full(self, shape: Shape, value: Operand, axes: Shape | None, device: Device) -> Tensor:
        constant = self.operators.operand(value, None)
        if device is None:
            return jnp.full(shape, constant)
        base = jnp.full_like(device, constant if value.ndim == 0 else 0, constant.dtype, shape)
        # The second array only lends its sharding.
        return base if value.ndim == 0 else jnp.where(jnp.ones_like(base, bool), constant, base)

    def upload(self, array: Array, device: Device) -> Tensor:
        _own_dtype(array.dtype)
        # A batch keeps its lengths, so under jit they must not become a tracer.
        with jax.ensure_compile_time_eval():
            return jax.device_put(array, _shared_sharding(device))

    def pad(self, source: Tensor, widths: Widths, value: Operand, out: Tensor | None) -> Tensor:
        if value.ndim or not widths:
            return super().pad(source, widths, value, out)
        return jax.lax.pad(
            source, self.operators.operand(value, None), [(*pair, 0) for pair in widths]
        )


class JaxTracing(Tracing):
    has_operators = holds_indices = True

    def is_traced(self, x: Tensor) -> bool:
        return _is_tracer(x)

    def is_host(self, device: Device) -> bool:
        is_cpu = jax.default_backend() == "cpu" if device is None else _is_on_one_cpu(device)
        # Under jit even an operator without inputs gives a tracer.
        return is_cpu and not _is_tracer(jax.lax.iota(np.int32, 1))

    def index_dtype(self) -> DType:
        return _allowed_dtype(np.dtype(np.int64))

    def namespace(self, device: Device) -> Any:
        return jnp

    def constant(self, value: Array, device: Device) -> Tensor:
        return jnp.asarray(value.copy(), _own_dtype(value.dtype))

    def move(self, x: Tensor, device: Device) -> Tensor:
        sharding = None if _is_tracer(x) else _shared_sharding(device)
        return x if sharding is None else jax.device_put(x, sharding)

    def arange(self, size: Size, device: Device) -> Tensor:
        return jax.lax.iota(self.index_dtype(), size)

    def astype(self, x: Tensor, dtype: DType) -> Tensor:
        return x.astype(_own_dtype(dtype))

    def expanded_copy(self, x: Tensor, shape: Shape) -> Tensor:
        return jnp.broadcast_to(x, shape)


class JaxKind(Kind):
    def host_view(self, x: Tensor) -> Array | None:
        """Outside jit, each operator would be compiled anew for each shape."""
        return np.asarray(x) if _is_on_one_cpu(x) else None

    def host_target(self, x: Tensor) -> Array | None:
        raise TargetError("a JAX array is immutable", "use full_like for a filled one")

    def destination(self, device: Any, template: Tensor | None) -> Destination:
        imitated = template if device is None else jax.device_put(False, jax.devices("cpu")[0])
        return Destination(self, imitated)

    def dtype_for(self, wanted: DType) -> DType:
        return _allowed_dtype(wanted)

    def defaults_for_full(
        self, fill_value: Any, dtype: DType | None, destination: Destination
    ) -> tuple[Destination, DType | None]:
        """A Python number gets the width that JAX allows, if that holds it exactly."""
        if dtype is None and type(fill_value) in (int, float):
            allowed = _allowed_dtype(np.dtype(type(fill_value)))
            if _native.try_value(fill_value, allowed, "exact") is not None:
                return destination, allowed
        return destination, dtype


_TRACING = JaxTracing()
KIND = JaxKind(JaxBackend(_TRACING), _TRACING)
