"""Which keys each query sees. Under every rule here that is one interval, so no pair is visited."""

from tensorfill._geometry.indices import IndexSpace, locate
from tensorfill._geometry.placement import Indices, Placement
from tensorfill._types import Size

# A window this wide hides nothing in any mask that fits in memory. Below it, sums fit int32.
MAX_WINDOW = 2**30


def causal_intervals(
    queries: Size, keys: Size, window: int | None, space: IndexSpace
) -> tuple[Indices, Indices]:
    """Return each query's first key and the one past its last. The last query is the last key."""
    stops = space.arange(queries) + (keys - queries + 1)
    return 0 if window is None else space.xp.clip(stops - window, 0, keys), stops


def item_intervals(
    placement: Placement, is_causal: bool, window: int | None, space: IndexSpace
) -> tuple[Indices, Indices]:
    """Return the bounds of the keys that each position sees. Padding sees only itself."""
    xp, (axis,) = space.xp, placement.axes
    found = locate(placement, space, [axis.starts + axis.lengths])
    (own,), (first,), (end,) = found.positions, found.starts, found.columns
    starts = own * 0 if isinstance(first, int) else first
    stops = own + 1 if is_causal else end
    if window is not None:
        starts, stops = xp.maximum(starts, own - (window - 1)), xp.minimum(stops, own + window)
    return xp.where(found.is_real, starts, own), xp.where(found.is_real, stops, own + 1)
