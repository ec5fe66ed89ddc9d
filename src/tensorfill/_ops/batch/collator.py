"""A collate function that pads the fields of a list of samples."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from typing import Any, Unpack

import numpy as np

from tensorfill._backends import untraced
from tensorfill._backends.cpu.runtime import act_as_worker
from tensorfill._dispatch.backend import Destination
from tensorfill._dispatch.select import find_backend, find_destination, worker_count
from tensorfill._errors import FillValueError, ShapeError, TensorfillError, UnsupportedError, a_type
from tensorfill._geometry.shapes import MAX_RANK
from tensorfill._ops.arguments import read_dtype
from tensorfill._ops.batch.assembly import assemble
from tensorfill._ops.batch.elements import choose_batch_dtype
from tensorfill._ops.batch.items import BatchItems
from tensorfill._ops.batch.options import LayoutOptions, read_options
from tensorfill._ops.batch.placement import plan_padding
from tensorfill._ops.batch.result import Batch
from tensorfill._values.formats import format_of
from tensorfill._values.rounding import check_cast

_LAYOUT_DEFAULTS = {
    "axis": 0,
    "side": "right",
    "length": None,
    "max_length": None,
    "multiple_of": 1,
    "buckets": None,
    "too_long": "raise",
}
_DEFAULTS = {**_LAYOUT_DEFAULTS, "like": None, "device": None, "cast": "checked", "dtype": None}
_STACKING = read_options(*_LAYOUT_DEFAULTS.values())


class CollatorOptions(LayoutOptions, total=False):
    dtype: Any
    like: Any
    device: Any


def _columns(samples: Any) -> dict[Any, Any]:
    if isinstance(samples, Mapping):
        sizes = {
            name: len(column) if isinstance(column, Sized) else None
            for name, column in samples.items()
        }
        if len(set(sizes.values())) > 1 or None in sizes.values():
            raise ShapeError(f"a mapping must hold columns of one length, not {sizes}")
        return dict(samples)
    if not isinstance(samples, Iterable):
        raise UnsupportedError(f"samples is {a_type(samples)}; give a list of dicts")
    samples = list(samples)
    for index, sample in enumerate(samples):
        if type(sample) is not dict and not isinstance(sample, Mapping):
            raise UnsupportedError(
                f"sample {index} is {a_type(sample)}; Collator takes dicts, "
                "and pad_batch takes lists and tensors"
            )
        if sample.keys() != samples[0].keys():
            field = min(set(sample) ^ set(samples[0]), key=str)
            has, lacks = (index, 0) if field in sample else (0, index)
            raise ShapeError(f"sample {lacks} lacks the field {field!r}, which sample {has} has")
    return {name: [sample[name] for sample in samples] for name in (samples[0] if samples else ())}


class Collator:
    """Turns a list of dicts, or a mapping of columns, into a dict of tensors. It is picklable.

    Fields in `fill_values` are padded with their value, under `pad_batch`'s options. `masks` maps
    a new int64 field to the padded field that it describes. Other numeric fields are stacked,
    and the rest are passed on as lists.

    Parameters
    ----------
    fill_values : mapping
        The pad value of each field that is padded.
    masks : mapping, optional
        For each new mask, the padded field that it describes.
    **pad_batch_options
        Any option of `pad_batch` but `out`, and `dtype`.

    Raises
    ------
    FillValueError
        A pad value is None.
    ShapeError
        A mask describes no padded field, or an option is wrong.
    UnsupportedError
        An option is unknown.

    Examples
    --------
    >>> collate = tensorfill.Collator({"ids": 0}, masks={"mask": "ids"})
    >>> batch = collate([{"ids": [5, 6], "label": 1}, {"ids": [7], "label": 0}])
    >>> {name: field.tolist() for name, field in batch.items()}
    {'ids': [[5, 6], [7, 0]], 'label': [1, 0], 'mask': [[1, 1], [1, 0]]}
    """

    __module__ = "tensorfill"

    @untraced
    def __init__(
        self,
        fill_values: Mapping[Any, Any],
        *,
        masks: Mapping[Any, Any] | None = None,
        **pad_batch_options: Unpack[CollatorOptions],
    ) -> None:
        if not isinstance(masks, Mapping | None):
            raise UnsupportedError("masks maps each mask to its field: {'attention_mask': 'ids'}")
        if not isinstance(fill_values, Mapping):
            raise UnsupportedError("fill_values maps each field to its pad value: {'input_ids': 0}")
        self._fill_values, self._masks = dict(fill_values), dict(masks or {})
        self._given_options = pad_batch_options
        if unknown := pad_batch_options.keys() - _DEFAULTS:
            raise UnsupportedError(
                f"Collator has no option {min(unknown)}; it has {list(_DEFAULTS)}"
            )
        options: dict[str, Any] = _DEFAULTS | pad_batch_options
        self._options = options
        self._layout = read_options(*(options[name] for name in _LAYOUT_DEFAULTS))
        self._dtype = None if options["dtype"] is None else read_dtype(options["dtype"])
        check_cast(options["cast"])
        for name, value in self._fill_values.items():
            if value is None and not (self._dtype is not None and self._dtype.hasobject):
                raise FillValueError(f"the pad value of {name!r} is unset (None); give one")
        for name, field in self._masks.items():
            if field not in self._fill_values or name in self._fill_values:
                raise ShapeError(
                    f"mask {name!r} of {field!r} must describe a padded field and not be one; "
                    f"the padded fields are {list(self._fill_values)}"
                )

    def __getstate__(self) -> dict[str, Any]:
        return {"fill_values": self._fill_values, "masks": self._masks, **self._given_options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Collator.__init__(self, **state)

    @untraced
    def __call__(self, samples: Sequence[Mapping[Any, Any]] | Mapping[Any, Any]) -> dict[Any, Any]:
        columns = _columns(samples) or {name: [] for name in self._fill_values}
        if missing := [name for name in self._fill_values if name not in columns]:
            raise ShapeError(
                f"the samples lack the field {missing[0]!r}; they have {list(columns)}"
            )
        fields: dict[Any, BatchItems | None] = {}
        batches: dict[Any, Batch[Any]] = {}
        result: dict[Any, Any] = dict.fromkeys(columns)
        name = None
        try:
            for name, column in columns.items():
                if name in self._fill_values:
                    fields[name] = BatchItems(column, self._dtype)
                elif name not in self._masks:
                    fields[name] = _read_numeric(column)
            destination = self._destination(
                [each.template for each in fields.values() if each is not None]
            )
            for name, items in fields.items():
                if items is None:
                    result[name] = _as_list(columns[name])
                elif name in self._fill_values:
                    batches[name] = self._pad(name, items, destination)
                    result[name] = batches[name].values
                else:
                    result[name] = _stack(items, destination)
        except TensorfillError as error:
            raise type(error)(f"field {name!r}: {error}") from None
        for name, field in self._masks.items():
            result[name] = batches[field].mask(destination.backend._dtype_for(np.dtype(np.int64)))
        return result

    def _destination(self, templates: list[Any]) -> Destination:
        """One for all fields, so that a label beside a tensor becomes a tensor too."""
        template = next((each for each in templates if each is not None), None)
        options = self._options
        destination = find_destination(
            options["like"], options["device"], options["dtype"], template
        )
        if workers := worker_count():
            act_as_worker(workers)
            backend, device = destination
            if (shared := backend._device_in_worker(device)) is not device:
                return Destination(backend, shared)
        return destination

    def _pad(self, name: Any, items: BatchItems, destination: Destination) -> Batch[Any]:
        placement, value = plan_padding(items, self._layout), self._fill_values[name]
        values = assemble(items, placement, value, self._dtype, self._options["cast"], destination)
        return Batch(values, placement, self._layout.has_columns, destination)


def _as_list(column: Any) -> list[Any]:
    backend = find_backend(column)
    return list(column if backend is None else backend._rows(column))


def _with_axis(value: Any) -> Any:
    """With a leading axis of one, numbers and tensors stack alike."""
    backend = None if isinstance(value, np.ndarray) else find_backend(value)
    return value[None, ...] if backend is not None and backend._takes_symbolic_sizes else [value]


def _starts_with_text(value: Any) -> bool:
    for _ in range(MAX_RANK):
        if not (isinstance(value, list | tuple) and value):
            break
        value = value[0]
    return isinstance(value, str | bytes | bytearray | Mapping)


def _read_numeric(column: Any) -> BatchItems | None:
    """None unless the column holds numbers and nothing else."""
    column = _as_list(column)
    if any(map(_starts_with_text, column)):  # Such lists need not be rectangular.
        return None
    items = BatchItems(list(map(_with_axis, column)), None)
    try:
        dtype = choose_batch_dtype(items, None)
    except UnsupportedError:  # Numbers and text have no dtype in common.
        return None
    return items if dtype is not None and format_of(dtype) else None


def _stack(items: BatchItems, destination: Destination) -> Any:
    shapes = [items.table.shape(index)[1:] for index in range(len(items.table))]
    for index, shape in enumerate(shapes):
        if shape != shapes[0]:
            raise ShapeError(
                f"sample {index} has shape {shape} and sample 0 has {shapes[0]}, and there is no "
                "pad value for it; add one to fill_values, or name it in masks"
            )
    # Python's numbers are 64 bits wide, which JAX may not take.
    dtype = choose_batch_dtype(items, None)
    assert dtype is not None
    narrowed = destination.backend._dtype_for(dtype)
    placement = plan_padding(items, _STACKING)
    values = assemble(
        items, placement, 1, None if narrowed == dtype else narrowed, "checked", destination
    )
    return values.reshape((len(shapes), *shapes[0]))
