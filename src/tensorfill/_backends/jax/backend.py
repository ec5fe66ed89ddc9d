"""The operator back end over jax.numpy.

A device here is an array to imitate, or None: JAX decides from it what sharding a result may have.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tensorfill import _native
from tensorfill._backends.jax import DTYPES, meshes
from tensorfill._backends.operators.backend import OperatorBackend
from tensorfill._dispatch.kind import Destination, Kind
from tensorfill._dispatch.owner import FILL_A_COPY
from tensorfill._dispatch.tracing import Tracing
from tensorfill._errors import Advice, TargetError, UnsupportedError
from tensorfill._types import Array, Device, DType, Operand, Shape, Size, Tensor, Widths, Window
from tensorfill._values.dtypes import as_dtype, family_of

_DOUBLES = (np.dtype(np.float64), np.dtype(np.complex128))
_FLUSHED = (np.dtype(np.float32), np.dtype(jnp.bfloat16), np.dtype(np.complex64))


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
            Advice(
                f"pass dtype='{narrowed}'", "dtype", otherwise=f"convert the input to {narrowed}"
            ),
            "enable jax_enable_x64",
        )
    return dtype


@jax.custom_jvp  # type: ignore[untyped-decorator]
def _widen(x: Tensor) -> Tensor:
    """The same values in double precision. XLA's own conversion makes zeros of subnormal ones."""
    if jnp.iscomplexobj(x):
        return jax.lax.complex(_widen(x.real), _widen(x.imag))
    format, bits = jnp.finfo(x.dtype), jax.lax.bitcast_convert_type(x, f"int{8 * x.dtype.itemsize}")
    steps = bits & jnp.iinfo(bits.dtype).max
    tiny = steps.astype(np.float64) * 2.0 ** (format.minexp - format.nmant)
    is_tiny = steps < 1 << format.nmant
    return jnp.where(is_tiny, jnp.where(bits < 0, -tiny, tiny), x.astype(np.float64))


_widen.defjvps(lambda tangent, result, _: tangent.astype(result.dtype))


class _Namespace:
    """jax.numpy, with a reshape that works under any mesh."""

    reshape = staticmethod(meshes.reshape)

    def __getattr__(self, name: str) -> Any:
        return getattr(jnp, name)


_NAMESPACE = _Namespace()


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

    def view(self, x: Tensor, window: Window) -> Tensor:
        sliced = [axis for axis, part in enumerate(window) if part != slice(None)]
        return meshes.whole_along(x, sliced)[window]

    def full(self, shape: Shape, value: Operand, axes: Shape | None, device: Device) -> Tensor:
        constant = self.operators.operand(value, None)
        if device is None:
            return jnp.full(shape, constant)
        # Given any shape, even its own, a traced template does not lend its sharding.
        resized = None if shape == device.shape else shape
        base = jnp.full_like(device, constant if value.ndim == 0 else 0, constant.dtype, resized)
        # The second array only lends its sharding.
        if value.ndim == 0:
            return base
        return self.operators.where(jnp.ones_like(base, bool), constant, base)

    def upload(self, array: Array, device: Device) -> Tensor:
        _own_dtype(array.dtype)
        # A batch keeps its lengths, so under jit they must not become a tracer.
        with jax.ensure_compile_time_eval():
            return jax.device_put(array, _shared_sharding(device))

    def pad(self, source: Tensor, widths: Widths, value: Operand, out: Tensor | None) -> Tensor:
        sizes = zip(source.shape, widths, strict=False)
        # A split axis stays split if its size is multiplied, as the parts then stay equal.
        source = meshes.whole_along(
            source, [at for at, (n, w) in enumerate(sizes) if n and sum(w) % n]
        )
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
        return _NAMESPACE

    def constant(self, value: Array, device: Device) -> Tensor:
        return jnp.asarray(value.copy(), _own_dtype(value.dtype))

    def move(self, x: Tensor, device: Device) -> Tensor:
        sharding = None if _is_tracer(x) else _shared_sharding(device)
        return x if sharding is None else jax.device_put(x, sharding)

    def arange(self, size: Size, device: Device) -> Tensor:
        return jax.lax.iota(self.index_dtype(), size)

    def astype(self, x: Tensor, dtype: DType) -> Tensor:
        is_widened = _own_dtype(dtype) in _DOUBLES and x.dtype in _FLUSHED
        return (_widen(x) if is_widened else x).astype(dtype)

    def where(self, condition: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
        with jax.numpy_rank_promotion("allow"):
            return jnp.where(condition, chosen, other)

    def take(self, x: Tensor, indices: Tensor, axis: int) -> Tensor:
        return jnp.take(meshes.whole_along(x, [axis]), indices, axis=axis)

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return jnp.concat(list(meshes.alike(parts, axis)), axis=axis)

    def expanded_copy(self, x: Tensor, shape: Shape) -> Tensor:
        return jnp.broadcast_to(x, shape)


class JaxKind(Kind):
    def host_view(self, x: Tensor) -> Array | None:
        """Outside jit, each operator would be compiled anew for each shape."""
        return np.asarray(x) if _is_on_one_cpu(x) else None

    def rows(self, x: Tensor) -> Iterable[Tensor]:
        return list(meshes.whole_along(x, [0]))  # One operator, and so one gradient, for many rows.

    def host_target(self, x: Tensor) -> Array | None:
        raise TargetError("a JAX array is immutable", FILL_A_COPY)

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
