"""Where a batch's items lie, and the forms in which that crosses to a compiler or a process."""

from typing import Any, NamedTuple

from tensorfill._batch.stored import as_tuples, from_tuples
from tensorfill._batch.tables import Table, as_table, from_table
from tensorfill._geometry.placement import Placement
from tensorfill._masks.of_batches import on_host
from tensorfill._types import Shape

# The placement, the inner placement and the count, as a Batch holds them.
Layout = tuple[Placement, Placement | None, int | None]


class Tables(NamedTuple):
    """A layout that JAX has rebuilt. It is read only when needed, as that waits for the device."""

    outer: Table
    inner: Table | None

    def read(self) -> Layout:
        placement, count = from_table(self.outer)
        return placement, self.inner and from_table(self.inner)[0], count


def as_tables(placement: Placement, inner: Placement | None, count: int | None) -> Tables:
    placement, inner = on_host(placement), inner and on_host(inner)
    rows, size = placement.shape[:2]
    count = placement.item_count if count is None else count
    return Tables(
        as_table(placement, count, rows if placement.packing is None else rows * size),
        inner and as_table(inner, inner.item_count, inner.shape[0]),
    )


def as_state(placement: Placement, inner: Placement | None, count: int | None) -> dict[str, Any]:
    """For a pickle."""
    placement, inner = on_host(placement), inner and on_host(inner)
    axes, packing = as_tuples(placement)
    state = {"shape": placement.shape, "axes": axes, "packing": packing}
    counted = {} if count is None else {"count": count}
    return {**state, "inner": inner and (inner.shape, *as_tuples(inner)), **counted}


def from_state(state: dict[str, Any]) -> Layout:
    shape: Shape = state["shape"]
    inner = from_tuples(*state["inner"]) if state.get("inner") else None
    return from_tuples(shape, state["axes"], state["packing"]), inner, state.get("count")
