"""Columns and tables of any library that exports Arrow."""

from typing import Any

from tensorfill._dispatch.items import Runs
from tensorfill._sources.arrow import columns
from tensorfill._sources.arrow.levels import as_axes
from tensorfill._sources.exports import HostExport
from tensorfill._types import Array


class ArrowBackend(HostExport):
    name = "arrow"

    def to_numpy(self, x: Any) -> Array:
        return columns.read_array(x)

    def _runs(self, x: Any) -> list[Runs] | None:
        segments = columns.read_segments(x)
        return None if segments is None else [Runs(*segment) for segment in segments]

    def _levels(self, x: Any, depth: int) -> tuple[Array, list[Array]] | None:
        if (found := columns.read_levels(x)) is None:
            return None
        values = as_axes(found[0], found[1][depth:])
        return None if values is None else (values, found[1][:depth])

    def _rows(self, x: Any) -> list[Any]:
        return columns.to_list(x)

    def _columns(self, x: Any) -> dict[Any, Any] | None:
        return columns.read_columns(x)


BACKEND = ArrowBackend()
