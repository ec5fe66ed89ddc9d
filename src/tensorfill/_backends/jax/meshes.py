"""Operators on arrays that are sharded over a mesh with explicit axes.

There JAX never moves data unasked. It refuses a gather, an uneven slice, most reshapes and operands
whose shardings differ. These functions say what to move, and leave other arrays alone.
"""

import math
from collections.abc import Container, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from tensorfill._types import Shape, Tensor

# For each axis of an array, the mesh's axes that it is split over, or None.
Spec = tuple[Any, ...]


def spec_of(x: Tensor) -> Spec:
    """It is empty unless `x` is split over an explicit axis."""
    spec = tuple(jax.typeof(x).sharding.spec) if hasattr(jax, "typeof") else ()
    return (*spec, *[None] * (x.ndim - len(spec))) if any(spec) else ()


def _sharding(beside: Tensor, spec: Spec) -> Any:
    described = jax.typeof(beside) if isinstance(beside, jax.core.Tracer) else beside
    return jax.sharding.NamedSharding(described.sharding.mesh, jax.sharding.PartitionSpec(*spec))


def whole_along(x: Tensor, axes: Container[int]) -> Tensor:
    """`x`, with all of these axes on every device."""
    spec = spec_of(x)
    kept = tuple(None if axis in axes else each for axis, each in enumerate(spec))
    return x if kept == spec else jax.sharding.reshard(x, _sharding(x, kept))


def alike(parts: Sequence[Tensor], axis: int) -> Sequence[Tensor]:
    """Arrays that can be joined along an axis: each is sharded as the first sharded one is."""
    specs = list(map(spec_of, parts))
    if len(set(specs)) == 1:
        return parts
    leader, spec = next(pair for pair in zip(parts, specs, strict=True) if pair[1])
    sharding = _sharding(leader, (*spec[:axis], None, *spec[axis + 1 :]))
    return [jax.sharding.reshard(each, sharding) for each in parts]


def reshape(x: Tensor, shape: Shape) -> Tensor:
    """The first axis stays split if its new size allows that."""
    if not (spec := spec_of(x)):
        return jnp.reshape(x, shape)
    names = spec[0] if isinstance(spec[0], tuple) else filter(None, spec[:1])
    count = math.prod(jax.typeof(x).sharding.mesh.shape[name] for name in names)
    kept = spec[:1] if shape and shape[0] % count == 0 else ()
    return jnp.reshape(x, shape, out_sharding=_sharding(x, kept))
