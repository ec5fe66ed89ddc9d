"""The items of a batch as the `pad_batch` primitive receives them."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from tensorfill._errors import Advice, ShapeError
from tensorfill._geometry.placement import Indices
from tensorfill._native import ItemTable
from tensorfill._types import Array, Tensor, Window

# For an item whose inner lists differ in length.
RAGGED_INSIDE = Advice(
    "pad_batch pads the inner lists too, given axis=(0, 1, ...) counted from 0",
    "axis",
    otherwise="make the inner lists equally long",
)


class Runs(NamedTuple):
    """Items that lie in one tensor, each from its start to its stop along `axis`."""

    values: Tensor
    starts: Array
    stops: Array
    axis: int = 0


def check_unchanged(table: ItemTable) -> None:
    """Raise if an item has been resized since the table took its address and shape.

    This is the one defence against the caller's own code, such as a pad value's `__index__`.
    """
    if not table.is_current():
        raise changed_item()


def changed_item() -> ShapeError:
    return ShapeError("an item changed its shape or moved while the batch was being read")


class ItemSequence:
    """A sequence of tensors, which are either listed in `tensors` or are parts of `runs`."""

    def __init__(
        self,
        table: ItemTable,
        tensors: Sequence[Tensor],
        runs: Sequence[Runs],
        view: Callable[[Tensor, Window], Tensor],
        extents: Callable[[int], Indices],
    ) -> None:
        self.table = table  # The items' shapes, and the addresses of those on the host.
        self.tensors, self.runs, self._view = tensors, runs, view
        self.extents = extents  # Gives each item's size along an axis.

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, index: int) -> Tensor:
        if not self.runs or index >= len(self):
            return self.tensors[index]
        at = bisect_right(self._firsts, index) - 1
        (values, starts, stops, axis), index = self.runs[at], index - self._firsts[at]
        run = slice(int(starts[index]), int(stops[index]))
        return self._view(values, (*[slice(None)] * axis, run))

    @cached_property
    def _firsts(self) -> list[int]:
        """The number of the first item in each of the runs."""
        return list(accumulate([len(each.starts) for each in self.runs], initial=0))

    def first_tensor(self) -> Tensor:
        """A tensor that is on the items' device, without the work of making a view."""
        return self.runs[0].values if self.runs else self.tensors[0]
