"""What the fields of one batch must agree on: their number of rows, and who follows a padding."""

from collections.abc import Sequence

from tensorfill._batch import Items, PadOptions, bucket_of
from tensorfill._collate.columns import Column
from tensorfill._errors import ShapeError, TensorfillError, in_field, path_text
from tensorfill._types import Shape


def row_count(columns: Sequence[Column], options: PadOptions) -> int:
    """Return the rows of all fields. With a number for each bucket, the longest field decides."""
    assert options.rows is not None
    if not isinstance(options.rows, tuple):
        return options.rows
    (buckets,), chosen = [each.buckets for each in options.axes if each.buckets], 0
    for column in columns:
        padding = column.rule.padding
        if column.items is not None and [x.buckets for x in padding.axes if x.buckets] == [buckets]:
            try:
                chosen = max(chosen, bucket_of(column.items, padding))
            except TensorfillError as error:
                in_field(error, column.path)
                raise
    return options.rows[chosen]


def check_unnamed(columns: Sequence[Column]) -> None:
    """Raise for a field that was stacked unasked, and may have an element for each token.

    Samples that differ in length cannot be stacked at all. This covers those that happen to agree.
    """
    for column in columns:
        items = column.items
        if column.rule.combine is not None or items is None or len(items.largest or ()) < 2:
            continue
        assert items.largest is not None
        for padded in columns:
            if padded.rule.combine == "pad" and _follows(items.largest[1:], padded):
                error = ShapeError(
                    f"it has the lengths of {path_text(padded.path)}, which is padded or cut to "
                    "another size, so it is unclear whether to pad it or to stack it",
                    "name it in fill_values, with a pad value or as Field(combine='stack')",
                    "if it is a mask, name it in masks",
                )
                in_field(error, column.path)
                raise error


def _follows(shape: Shape, padded: Column) -> bool:
    """Whether all samples of the field had these sizes on its ragged axes, and now lack them."""
    items, final = padded.items, padded.batch._placement.shape[1:]
    assert items is not None
    if items.symbolic or not items.largest:
        return False
    axes = sorted([each.axis % len(final) for each in padded.rule.padding.axes])
    # The other field may have the ragged axes alone, as a mask has, or all of them.
    candidates = [shape[: len(axes)]]
    if axes[-1] < len(shape) and axes != list(range(len(axes))):
        candidates.append(tuple([shape[axis] for axis in axes]))
    grown = tuple([final[axis] for axis in axes])
    return any(
        len(sizes) == len(axes) and sizes != grown and _all_have(items, axes, sizes)
        for sizes in candidates
    )


def _all_have(items: Items, axes: list[int], sizes: Shape) -> bool:
    depth = len(items.levels)
    return all(
        ((items.levels[axis] if axis < depth else items.extents(axis - depth)) == size).all()
        for axis, size in zip(axes, sizes, strict=True)
    )
