"""A collate function that pads, stacks or joins each field of a list of samples."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Unpack, overload

from tensorfill._collate.agreement import check_unnamed, row_count
from tensorfill._collate.carried_masks import write_mask
from tensorfill._collate.columns import Column, DTypePolicy, holds_scalars
from tensorfill._collate.field import (
    DEFAULTS,
    UNNAMED,
    CollatorOptions,
    Field,
    Rule,
    call_text,
    check_names,
    read_padding,
    read_rule,
)
from tensorfill._collate.records import as_named_tuple
from tensorfill._collate.samples import (
    Samples,
    check_present,
    is_absent,
    read_samples,
)
from tensorfill._collate.workers import enter_worker, hand_over, in_worker
from tensorfill._dispatch.kind import Destination
from tensorfill._dispatch.select import find_destination, kind_of_dtype
from tensorfill._errors import (
    FieldPath,
    ShapeError,
    TensorfillError,
    UnsupportedError,
    in_field,
    path_text,
)
from tensorfill._frameworks.entry import untraced, untraced_with
from tensorfill._geometry.limits import MAX_RANK


class _Schema(NamedTuple):
    """The rules for the fields of one mapping or tuple, and for those nested in it."""

    rules: dict[Any, "Rule | _Schema"]
    masks: dict[Any, Any]
    optional: frozenset[Any]
    has_rows: bool


class _Node(NamedTuple):
    """One mapping or tuple of the batch, read and not yet written."""

    fields: dict[Any, "Column | _Node | None"]  # None keeps the position of a carried mask.
    schema: _Schema
    samples: Samples


def check_mappings(fill_values: object, masks: object) -> None:
    if not isinstance(masks, Mapping | None):
        raise UnsupportedError("masks maps each mask to its field: {'attention_mask': 'ids'}")
    if not isinstance(fill_values, Mapping):
        raise UnsupportedError("fill_values maps each field to its pad value: {'input_ids': 0}")


def _copied(tree: Mapping[Any, Any], argument: str, depth: int = 0) -> dict[Any, Any]:
    if depth == MAX_RANK:
        raise ShapeError(f"{argument} is nested over {MAX_RANK} levels deep, or holds itself")
    return {
        name: _copied(each, argument, depth + 1) if isinstance(each, Mapping) else each
        for name, each in tree.items()
    }


def _read_schema(
    fill_values: dict[Any, Any], masks: dict[Any, Any], options: Mapping[str, Any], path: FieldPath
) -> _Schema:
    rules: dict[Any, Rule | _Schema] = {}
    masks, optional = dict(masks), set()
    for name, given in fill_values.items():
        if isinstance(given, dict):
            inner_masks = masks.pop(name) if isinstance(masks.get(name), dict) else {}
            rules[name] = _read_schema(given, inner_masks, options, (*path, name))
            continue
        field = given if isinstance(given, Field) else Field(given)
        try:
            rules[name] = read_rule(field, options)
        except TensorfillError as error:
            in_field(error, (*path, name))
            raise
        if field._optional:
            optional.add(name)
    padded = [
        name for name, rule in rules.items() if isinstance(rule, Rule) and rule.combine == "pad"
    ]
    for name, described in masks.items():
        if described not in padded or name in rules:
            raise ShapeError(
                f"mask {path_text((*path, name))} of {described!r} must describe a padded field "
                "and not be one",
                f"the padded fields are {padded}",
            )
    optional |= {name for name, described in masks.items() if described in optional}
    return _Schema(rules, masks, frozenset(optional), options.get("rows") is not None)


def _read_node(samples: Samples, schema: _Schema, path: FieldPath, found: list[Column]) -> _Node:
    """Read every column, and add it to `found`."""
    rules, masks, optional, has_rows = schema
    if samples.named_tuple is not None and any(type(name) is int for name in rules):
        samples = samples._replace(columns=dict(enumerate(samples.columns.values())))
    columns = samples.columns or {name: [] for name in rules if name not in optional}
    for name in rules:
        if name not in columns and name not in optional:
            raise ShapeError(
                f"the samples lack the field {path_text((*path, name))}",
                f"they have {list(columns)}",
            )
    fields: dict[Any, Column | _Node | None] = {}
    for name, given in columns.items():
        rule, where = rules.get(name, UNNAMED), (*path, name)
        if name in masks:
            fields[name] = None
        elif isinstance(rule, _Schema):
            fields[name] = _read_node(read_samples(given, rule.optional, where), rule, where, found)
        elif name not in optional or not is_absent(given):
            if name in optional and rule.combine not in ("list", "concatenate"):
                check_present(given, where)
            try:
                # A number has no axis to pad, so its pad value is meant for the empty rows.
                if has_rows and rule.combine == "pad" and holds_scalars(given):
                    rule = rule._replace(combine="stack", padding=UNNAMED.padding)
                column = fields[name] = Column(given, rule, where, name in optional)
            except TensorfillError as error:
                in_field(error, where)
                raise
            found.append(column)
    return _Node(fields, schema, samples)


def _write_node(
    node: _Node, destinations: dict[Column, Destination], policy: DTypePolicy | None
) -> Any:
    result: dict[Any, Any] = {}
    for name, field in node.fields.items():
        if isinstance(field, Column):
            try:
                result[name] = field.write(destinations[field], policy)
            except TensorfillError as error:
                in_field(error, field.path)
                raise
        else:
            result[name] = None if field is None else _write_node(field, destinations, policy)
    for name, described in node.schema.masks.items():
        if not isinstance(field := node.fields.get(described), Column):
            result.pop(name, None)
            continue
        try:
            result[name] = write_mask(field, node.samples.columns.get(name), destinations[field])
        except TensorfillError as error:
            in_field(error, (*field.path[:-1], name))
            raise
    if (kind := node.samples.named_tuple) is not None:
        if 0 in node.samples.columns:  # The caller named the fields by position.
            names = dict(enumerate(kind._fields))
            result = {names.get(name, name): each for name, each in result.items()}
        return as_named_tuple(kind, result)
    return tuple(result.values()) if node.samples.is_tuple else result


class Collator:
    """Turns samples into a batch of tensors, as a DataLoader's `collate_fn`. It is picklable.

    It takes a list of mappings, dataclasses or tuples, a mapping of columns, or a table of pandas
    or of any library that exports Arrow. The batch is a dict, or for tuples a tuple with the new
    masks last. A named tuple's fields go by name, and it comes back as one.

    Fields that `fill_values` does not name are stacked if they hold numbers, and are otherwise
    passed on as lists. All tensors are of one kind: that of `like`, or of the first tensor.

    Parameters
    ----------
    fill_values : mapping
        For a field's name or position: its pad value, a `Field`, or such a mapping for the fields
        that are nested in it.
    masks : mapping, optional
        For each int64 mask, the padded field that it describes. It nests as `fill_values` does.
        Where the samples carry a field of the mask's name and lengths, its zeros stay zeros.
    **pad_batch_options
        `dtype`, and any option of `pad_batch` but `out`. They apply to the named fields. `rows`
        holds for all, so a stacked field then needs a pad value.

    Raises
    ------
    FillValueError
        A pad value is None. In a call: a dtype cannot hold an element or a pad value.
    ShapeError
        A mask describes no padded field, or an option is wrong. In a call: the samples differ in
        their fields, or in a shape that is not padded, or an unnamed field has the lengths of a
        padded one that changed size. The message names the field and the sample.
    UnsupportedError
        An option is unknown. In a call: the samples are not of the forms above.

    Examples
    --------
    >>> collate = tensorfill.Collator({"ids": 0}, masks={"mask": "ids"})
    >>> batch = collate([{"ids": [5, 6], "label": 1}, {"ids": [7], "label": 0}])
    >>> {name: field.tolist() for name, field in batch.items()}
    {'ids': [[5, 6], [7, 0]], 'label': [1, 0], 'mask': [[1, 1], [1, 0]]}
    >>> tensorfill.Collator({0: -1})([([5, 6], 0.5), ([7], 1.0)])
    (array([[ 5,  6],
           [ 7, -1]]), array([0.5, 1. ]))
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
        check_mappings(fill_values, masks)
        check_names("Collator", pad_batch_options, "rows")
        self._fill_values, self._masks = (
            _copied(fill_values, "fill_values"),
            _copied(masks or {}, "masks"),
        )
        self._options: dict[str, Any] = dict(pad_batch_options)
        # The options must be right even if no field has them.
        shared = dict(self._options)
        rows = shared.pop("rows", None)
        read_rule(Field(**shared), {})
        self._with_rows = None if rows is None else read_padding(shared, rows)
        self._schema = _read_schema(self._fill_values, self._masks, self._options, ())

    def __repr__(self) -> str:
        masks = {"masks": self._masks} if self._masks else {}
        return call_text("Collator", [repr(self._fill_values)], masks | self._options)

    def __getstate__(self) -> dict[str, Any]:
        return {"fill_values": self._fill_values, "masks": self._masks, **self._options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Collator.__init__(self, **state)

    @overload
    def __call__(
        self, samples: Sequence[Mapping[Any, Any]] | Mapping[Any, Any]
    ) -> dict[Any, Any]: ...
    @overload
    def __call__(self, samples: Iterable[tuple[Any, ...]]) -> tuple[Any, ...]: ...
    @overload
    def __call__(self, samples: Any) -> Any: ...
    @untraced_with(*DEFAULTS, "rows")
    def __call__(self, samples: Any) -> Any:
        return hand_over(*self._collate(read_samples(samples, self._schema.optional)))

    def _collate(
        self, samples: Samples, policy: DTypePolicy | None = None
    ) -> tuple[Any, Destination, bool]:
        """Return the batch, its tensors' destination, and whether this process is a worker."""
        is_worker = enter_worker()
        columns: list[Column] = []
        node = _read_node(samples, self._schema, (), columns)
        if samples.may_be_uneven and len(set(map(len, columns))) > 1:
            sizes = ", ".join(f"{path_text(each.path)}: {len(each)}" for each in columns)
            raise ShapeError(f"a mapping must hold columns of one length, not {{{sizes}}}")
        if self._with_rows is not None:
            _add_rows(columns, row_count(columns, self._with_rows))
        # One destination serves all fields, so that a label beside a tensor becomes a tensor too.
        template, dtype = None, self._options.get("dtype")
        for each in columns:
            if template is None and each.items is not None and each.rule.like_and_device is None:
                template = each.items.template
            spelled = each.rule.spelled_dtype
            if spelled is not None and each.rule.like_and_device is None and kind_of_dtype(spelled):
                dtype = spelled
        common = find_destination(
            self._options.get("like"), self._options.get("device"), dtype, template
        )
        destinations = {}
        for each in columns:
            own = common if each.rule.like_and_device is None else _own_destination(each, template)
            destinations[each] = in_worker(own) if is_worker else own
        batch = _write_node(node, destinations, policy)
        check_unnamed(columns)
        return batch, common, is_worker


def _add_rows(columns: list[Column], rows: int) -> None:
    for column in columns:
        try:
            column.add_rows(rows)
        except TensorfillError as error:
            in_field(error, column.path)
            raise


def _own_destination(column: Column, template: Any) -> Destination:
    assert column.rule.like_and_device is not None
    assert column.items is not None
    own = column.items.template
    try:
        return find_destination(
            *column.rule.like_and_device,
            column.rule.spelled_dtype,
            template if own is None else own,
        )
    except TensorfillError as error:
        in_field(error, column.path)
        raise
