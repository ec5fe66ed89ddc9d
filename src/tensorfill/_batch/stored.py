"""A batch's placement as plain tuples, so that no pickle or graph names a private class."""

from typing import Any

from tensorfill._geometry.placement import AxisPlacement, Packing, Placement, gap_before


def as_tuples(placement: Placement) -> tuple[Any, Any]:
    _, axes, packing = placement
    return tuple([tuple(each) for each in axes]), None if packing is None else tuple(packing)


def from_tuples(shape: Any, axes: Any, packing: Any) -> Placement:
    placed = tuple([AxisPlacement(*each) for each in axes])
    return Placement(shape, placed, packing and Packing(*packing))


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
