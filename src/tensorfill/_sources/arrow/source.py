"""Columns and tables of any library that exports Arrow."""

from typing import Any

from tensorfill._dispatch.items import Runs
from tensorfill._dispatch.owner import Source
from tensorfill._sources.arrow import columns
from tensorfill._sources.arrow.levels import as_axes
from tensorfill._sources.arrow.libraries import opened
from tensorfill._types import Array


class ArrowSource(Source):
    name = "arrow"

    def to_numpy(self, x: Any) -> Array:
        return columns.read_array(x)

    def opened(self, x: Any) -> Any:
        return opened(x)

    def indexable(self, x: Any) -> Array:
        """A table's own indexing picks columns, and that of pandas goes by labels."""
        return self.to_numpy(x)

    def template(self, x: Any) -> Array:
        return columns.read_template(opened(x))

    def numbers(self, x: Any) -> Array | None:
        return columns.read_numbers(x)

    def runs(self, x: Any) -> list[Runs] | list[Array] | None:
        return columns.read_runs(x)

    def null_rows(self, x: Any) -> Array:
        found = columns.read_nulls(x)
        return super().null_rows(x) if found is None else found

    def levels(self, x: Any, depth: int) -> tuple[Array, list[Array]] | None:
        if (found := columns.read_levels(x)) is None:
            return None
        values = as_axes(found[0], found[1][depth:])
        return None if values is None else (values, found[1][:depth])

    def rows(self, x: Any) -> list[Any]:
        return columns.to_list(x)

    def columns(self, x: Any) -> dict[Any, Any] | None:
        return columns.read_columns(x)


ARROW = ArrowSource()
