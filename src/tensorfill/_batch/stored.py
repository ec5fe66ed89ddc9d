"""A batch's placement as plain tuples, so that no pickle or graph names a private class."""

from typing import Any

from tensorfill._geometry.placement import AxisPlacement, Packing, Placement, gap_before


def as_tuples(placement: Placement) -> tuple[Any, Any]:
    _, axes, packing = placement
    return tuple([tuple(each) for each in axes]), None if packing is None else tuple(packing)


def from_tuples(shape: Any, axes: Any, packing: Any) -> Placement:
    # With dynamic shapes a compiler makes symbols even of an axis, and of the 0 for a column.
    placed = [
        AxisPlacement(int(axis), *[each if hasattr(each, "shape") else 0 for each in columns])
        for axis, *columns in axes
    ]
    return Placement(shape, tuple(placed), packing and Packing(*packing))


def from_format_1(slots: dict[str, Any]) -> dict[str, Any]:
    """Upgrade a format 1 pickle, which has lengths and a numbered side for each ragged axis."""
    (shape, rules), axes = slots["_plan"], []
    for column, (axis, _, side, _) in zip(slots["_columns"].T, rules, strict=True):
        lengths = column.copy()
        starts = gap_before(("right", "left", "center")[side], lengths, shape[axis + 1])
        axes.append((axis, lengths, starts, 0))
    has_columns, values = slots["_has_columns"], slots["values"]
    return {
        "values": values,
        "shape": shape,
        "axes": axes,
        "packing": None,
        "has_columns": has_columns,
    }
