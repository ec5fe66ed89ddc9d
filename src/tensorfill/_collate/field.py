"""How one field of the samples is collated, and its options merged with the collator's."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, Unpack, get_args

from tensorfill._arguments.values import check_pad_value, read_dtype
from tensorfill._batch import DEFAULT_PAD, PadKeywords, PadOptions, read_options
from tensorfill._errors import UnsupportedError, quote, read_choice
from tensorfill._frameworks.entry import untraced
from tensorfill._types import Cast, DType
from tensorfill._values.rounding import check_cast

Combine: TypeAlias = Literal["pad", "stack", "concatenate", "list"]

PAD_DEFAULTS: dict[str, Any] = {
    "axis": 0,
    "side": "right",
    "length": None,
    "max_length": None,
    "multiple_of": 1,
    "buckets": None,
    "too_long": "raise",
}
DEFAULTS = {**PAD_DEFAULTS, "like": None, "device": None, "cast": "checked", "dtype": None}
# A field that gives the first of a pair does not inherit the second, which could contradict it.
_RIVALS = (("length", "buckets"), ("buckets", "length"), ("like", "device"))


class FieldOptions(PadKeywords, total=False):
    like: Any
    device: Any


class CollatorOptions(FieldOptions, total=False):
    dtype: Any
    rows: int | Sequence[int] | None


def check_names(owner: str, options: Mapping[str, Any], *more: str) -> None:
    known = [*DEFAULTS, *more]
    if unknown := options.keys() - known:
        raise UnsupportedError(f"{owner} has no option {min(unknown)}", f"it has {known}")


def read_padding(options: Mapping[str, Any], rows: Any = None) -> PadOptions:
    given = [options.get(name, usual) for name, usual in PAD_DEFAULTS.items()]
    return read_options(*[*given, rows])


def call_text(name: str, arguments: list[str], options: Mapping[str, Any]) -> str:
    """A constructor's call, for `repr`. A tensor given as `like` is shortened."""
    named = [
        f"{key}={quote(value) if key == 'like' else repr(value)}" for key, value in options.items()
    ]
    return f"{name}({', '.join(arguments + named)})"


class Field:
    """How `Collator` treats one field. Its options override the collator's for that field.

    Parameters
    ----------
    fill_value : scalar or array-like, default 0
        The pad value. A stacked field needs one only for the collator's `rows`, and has no default.
    dtype : dtype, optional
        By default the collator's, and without that the one that the field's elements choose.
    combine : {"pad", "stack", "concatenate", "list"}, default "pad"
        Pad the samples' values, stack them along a new first axis, join them along their own
        first axis, or pass them on untouched as a list.
    optional : bool, default False
        Leave the field out if all samples lack it or hold None. One that is concatenated, or
        passed on as a list, may also be absent from only some.
    **pad_batch_options
        Any option of `pad_batch` but `out` and `rows`. Those that shape the padding need
        ``combine="pad"``.

    Raises
    ------
    ShapeError
        `combine` or an option is wrong.
    UnsupportedError
        An option is unknown, or would have no effect under `combine`.

    Examples
    --------
    >>> collate = tensorfill.Collator({"prompt": tensorfill.Field(side="left"), "answer": -100})
    >>> batch = collate([{"prompt": [1, 2], "answer": [3]}, {"prompt": [4], "answer": [5, 6]}])
    >>> batch["prompt"].tolist(), batch["answer"].tolist()
    ([[1, 2], [0, 4]], [[3, -100], [5, 6]])
    """

    __module__ = "tensorfill"

    @untraced
    def __init__(
        self,
        fill_value: Any = DEFAULT_PAD,
        dtype: Any = None,
        *,
        combine: Combine = "pad",
        optional: bool = False,
        **pad_batch_options: Unpack[FieldOptions],
    ) -> None:
        read_choice(combine, "combine", get_args(Combine))
        check_names("Field", pad_batch_options)
        options: dict[str, Any] = dict(pad_batch_options)
        if dtype is not None:
            read_dtype(dtype)
            options = {"dtype": dtype, **options}
        unused = {"pad": {}, "list": DEFAULTS}.get(combine, PAD_DEFAULTS)
        if idle := options.keys() & unused:
            raise UnsupportedError(f"{min(idle)} has no effect with combine={combine!r}", "drop it")
        check_cast(options.get("cast", "checked"))
        # Values for several axes can be judged only beside the collator's `axis`.
        if "axis" in options or not any(isinstance(x, tuple | list) for x in options.values()):
            read_padding(options)
        self._fill_value, self._combine, self._optional = fill_value, combine, bool(optional)
        self._options = options

    def _keywords(self) -> dict[str, Any]:
        """The arguments after the pad value that differ from the defaults."""
        combine = {} if self._combine == "pad" else {"combine": self._combine}
        return {**combine, **({"optional": True} if self._optional else {}), **self._options}

    def __repr__(self) -> str:
        is_shown = self._combine == "pad" or self._fill_value is not DEFAULT_PAD
        return call_text("Field", [repr(self._fill_value)] * is_shown, self._keywords())

    def __getstate__(self) -> dict[str, Any]:
        value = {} if self._fill_value is DEFAULT_PAD else {"fill_value": self._fill_value}
        return {**value, **self._keywords()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Field.__init__(self, **state)


class Rule(NamedTuple):
    """A field's options, read and complete."""

    combine: Combine | None  # None stacks numbers, and passes anything else on.
    fill_value: Any
    dtype: DType | None
    cast: Cast
    padding: PadOptions
    spelled_dtype: Any = None  # A framework's own dtype asks for that framework.
    like_and_device: tuple[Any, Any] | None = None  # If the field has its own.


# For a field that the collator does not name.
UNNAMED = Rule(None, None, None, "checked", read_padding({}))


def read_rule(field: Field, inherited: Mapping[str, Any]) -> Rule:
    own = field._options
    dropped = {second: None for first, second in _RIVALS if own.get(first) is not None}
    options = {**DEFAULTS, **inherited, **dropped, **own}
    spelled = None if field._combine == "list" else options["dtype"]
    dtype = None if spelled is None else read_dtype(spelled)
    is_padded = field._combine == "pad"
    if is_padded:
        check_pad_value(field._fill_value, dtype)
    padding = read_padding(options) if is_padded else UNNAMED.padding
    wanted = (options["like"], options["device"]) if own.keys() & {"like", "device"} else None
    return Rule(field._combine, field._fill_value, dtype, options["cast"], padding, spelled, wanted)
