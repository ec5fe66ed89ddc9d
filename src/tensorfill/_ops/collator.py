"""A collate function that pads the fields of a list of samples."""

import sys
from collections.abc import Iterable, Mapping, Sequence, Sized
from typing import Any

from tensorfill._backends.cpu.runtime import default_to_one_thread
from tensorfill._errors import FillValueError, ShapeError, TensorfillError, UnsupportedError
from tensorfill._geometry.batch_layout import read_options
from tensorfill._geometry.shapes import MAX_RANK
from tensorfill._interop import find_destination, interop_module, is_instance
from tensorfill._interop.base import Destination
from tensorfill._ops.arguments import read_dtype
from tensorfill._ops.batch import Batch, index_mask
from tensorfill._ops.batch_elements import all_dtypes
from tensorfill._ops.batch_items import BatchItems
from tensorfill._ops.pad_batch import pad_batch, pad_items
from tensorfill._ops.shortcuts import shortcut
from tensorfill._values.formats import format_of
from tensorfill._values.rounding import check_cast

_LAYOUT_OPTIONS = ("axis", "side", "length", "max_length", "multiple_of", "too_long")
_STACKING = read_options(0, "right", None, None, 1, "raise")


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
        raise UnsupportedError(f"samples is a {type(samples).__name__}; give a list of dicts")
    samples = list(samples)
    for index, sample in enumerate(samples):
        if type(sample) is not dict and not isinstance(sample, Mapping):
            raise UnsupportedError(
                f"sample {index} is a {type(sample).__name__}; Collator takes dicts, "
                "and pad_batch takes lists and tensors"
            )
        if sample.keys() != samples[0].keys():
            field = min(set(sample) ^ set(samples[0]), key=str)
            has, lacks = (index, 0) if field in sample else (0, index)
            raise ShapeError(f"sample {lacks} lacks the field {field!r}, which sample {has} has")
    return {name: [sample[name] for sample in samples] for name in (samples[0] if samples else ())}


def _in_data_loader_worker() -> bool:
    loading = sys.modules.get("torch.utils.data")
    return loading is not None and loading.get_worker_info() is not None


class Collator:
    """Turns a list of dicts, or a mapping of columns, into a dict of tensors. It is picklable.

    Fields in `fill_values` are padded with their value, under `pad_batch`'s options. `masks` maps
    a new int64 field to the padded field that it describes. Other numeric fields are stacked,
    and the rest are passed on as lists.

    >>> collate = tensorfill.Collator({"ids": 0}, masks={"mask": "ids"})
    >>> batch = collate([{"ids": [5, 6], "label": 1}, {"ids": [7], "label": 0}])
    >>> {name: field.tolist() for name, field in batch.items()}
    {'ids': [[5, 6], [7, 0]], 'label': [1, 0], 'mask': [[1, 1], [1, 0]]}
    """

    __module__ = "tensorfill"

    def __init__(
        self,
        fill_values: Mapping[Any, Any],
        *,
        masks: Mapping[Any, Any] | None = None,
        **pad_batch_options: Any,
    ) -> None:
        if not isinstance(masks, Mapping | None):
            raise UnsupportedError("masks maps each mask to its field: {'attention_mask': 'ids'}")
        if not isinstance(fill_values, Mapping):
            raise UnsupportedError("fill_values maps each field to its pad value: {'input_ids': 0}")
        self._fill_values, self._masks = dict(fill_values), dict(masks or {})
        self._given_options = pad_batch_options
        defaults = {**(pad_batch.__kwdefaults__ or {}), "dtype": None}
        del defaults["out"]  # Every field of every batch would land in it.
        if unknown := pad_batch_options.keys() - defaults:
            raise UnsupportedError(
                f"Collator has no option {min(unknown)}; it has {list(defaults)}"
            )
        options: dict[str, Any] = defaults | pad_batch_options
        self._options = options
        self._layout = read_options(*(options[name] for name in _LAYOUT_OPTIONS))
        self._dtype = read_dtype(options["dtype"])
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

    @shortcut()
    def __call__(self, samples: Sequence[Mapping[Any, Any]] | Mapping[Any, Any]) -> dict[Any, Any]:
        columns = _columns(samples) or {name: [] for name in self._fill_values}
        if missing := [name for name in self._fill_values if name not in columns]:
            raise ShapeError(
                f"the samples lack the field {missing[0]!r}; they have {list(columns)}"
            )
        fields: dict[Any, BatchItems | None] = {}
        batches: dict[Any, Batch] = {}
        result: dict[Any, Any] = dict.fromkeys(columns)
        name = None
        try:
            for name, column in columns.items():
                if name in self._fill_values:
                    fields[name] = BatchItems(column, self._dtype)
                elif name not in self._masks:
                    fields[name] = _read_numeric(column)
            destination = self._destination([items.model for items in fields.values() if items])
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
            result[name] = index_mask(batches[field])
        return result

    def _destination(self, models: list[Any]) -> Destination:
        """One for all fields, so that a label beside a torch tensor becomes one too."""
        model = next((model for model in models if model is not None), None)
        options = self._options
        destination = find_destination(options["like"], options["device"], options["dtype"], model)
        if _in_data_loader_worker():
            default_to_one_thread()
            destination = interop_module("torch").for_data_loader(destination)
        return destination

    def _pad(self, name: Any, items: BatchItems, destination: Destination) -> Batch:
        value, cast = self._fill_values[name], self._options["cast"]
        return pad_items(items, value, self._dtype, self._layout, destination, cast)


def _as_list(column: Any) -> list[Any]:
    """Arrow's elements would be its own scalars."""
    return list(column.to_pylist() if hasattr(column, "to_pylist") else column)


def _with_axis(value: Any) -> Any:
    """With a leading axis of one, numbers and tensors stack alike."""
    return value[None] if is_instance(value, "torch", "Tensor") else [value]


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
    dtypes = all_dtypes(items, items.table.summary()[4])
    return items if dtypes and all(map(format_of, dtypes)) else None


def _stack(items: BatchItems, destination: Destination) -> Any:
    shapes = [items.table.shape(index)[1:] for index in range(len(items.table))]
    for index, shape in enumerate(shapes):
        if shape != shapes[0]:
            raise ShapeError(
                f"sample {index} has shape {shape} and sample 0 has {shapes[0]}, and there is no "
                "pad value for it; add one to fill_values, or name it in masks"
            )
    if items.model is None:  # Python's numbers are 64 bits wide, which JAX may not take.
        destination = destination.for_indices()
    batch = pad_items(items, 1, None, _STACKING, destination, "checked")
    return batch.values.reshape((len(shapes), *shapes[0]))
