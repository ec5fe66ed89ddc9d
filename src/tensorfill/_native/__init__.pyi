"""The C++ core, for host memory only. A `try_` function is a fast path: for input that it does not
take, mistakes included, it gives None or False, and the caller runs its general code."""

from collections.abc import Callable, Sequence
from typing import Any

from tensorfill._types import Array, DType, Shape, Widths

LARGE_BYTES: int
MAX_THREADS: int
PAGE_BYTES: int

def register_format(
    dtype: DType,
    kind: int,
    size: int,
    sign_bit: int,
    max_bits: int,
    mantissa_bits: int,
    min_exponent: int,
    nan_bits: int,
    infinity_bits: int,
    /,
) -> None: ...
def try_value(value: object, dtype: DType | None, cast: object, /) -> Array | None:
    """A number as a new 0-d array, a list of numbers as a vector, or an array of `dtype` itself."""

def try_shape(shape: object, itemsize: int, /) -> Shape | None:
    """From an int, or a list or tuple of them, if its bytes fit 63 bits."""

def try_widths(
    pad_width: object, shape: Shape, itemsize: int, crops: bool, /
) -> tuple[Widths, Shape] | None:
    """The widths and the padded shape, from an int, a pair or a pair for each axis."""

def try_pad(
    x: Array, pad_width: object, value: object, out: object, cast: object, /
) -> Array | None:
    """`pad` for a value that `try_value` takes, and an `out` that fits and is apart from both."""

def try_fill(target: object, value: object, mask: object, cast: object, /) -> bool:
    """`fill` for what `try_value` and `can_fill` take."""

def try_full(shape: object, value: object, dtype: object, cast: object, /) -> Array | None:
    """`full` in C order, for what `try_shape` and `try_value` take."""

def integer_range(integers: Array, /) -> tuple[int, int]:
    """The lowest and the highest of dense int64, or zeros if there are none."""

def convert(target: Array, source: Array | list[Any], cast: str, start: int, /) -> int:
    """Convert a vector's elements from `start` on; return the index of the first one left out."""

def empty(shape: Shape, dtype: DType, axes: Shape | None = None, /) -> Array:
    """`axes` give the memory order, outermost first. A large array comes from the block cache."""

def view_dlpack(
    capsule: object, find_dtype: Callable[[int, int, int], DType], /
) -> Array | None: ...
def prefer_huge_pages(address: int, size: int, /) -> None: ...
def simplify_walk(
    axes: list[tuple[int, int, int, int]], /
) -> tuple[tuple[int, int, int], list[tuple[int, int, int, int]]]:
    """From (size, target stride, value stride, mask stride) for each axis, give the three start
    offsets and the fewest axes that make the same walk, innermost first. See native/walk.h."""

def elements_collide(
    shape: Shape, strides: Shape, itemsize: int, value_shape: Shape, is_masked: bool, /
) -> bool:
    """Whether elements share memory and would not all get the same bytes."""

def can_fill(target: object, value: object, mask: object, /) -> bool:
    """Whether these are exact arrays that `fill` may take as they are: the value and the boolean
    mask, which may be None, broadcast to the target and lie apart from it, and none collide."""

def fill(target: Any, value: Array, mask: Array | None, /) -> bool:
    """False, with nothing written, for records, masked objects, or an unsuitable target."""

def fill_spans(
    target: Array, value: Array, axis: int, starts: Array, stops: Array, row_axis: int | None, /
) -> bool:
    """For the fields of a Spans record. False, with nothing written, for objects and records."""

def can_select(source: Array, value: object, mask: object, /) -> bool:
    """Whether the value is one item of the source's dtype, and the mask an exact array of booleans
    that broadcasts to the source."""

def select(target: Array, source: Array, value: Array, mask: Array, /) -> bool:
    """Write all of a new array: `value` where the mask selects, and `source` elsewhere. False,
    with nothing written, unless the value is one item of 1, 2, 4, 8 or 16 plain bytes."""

def fold_edges(target: Array, padded: Array, befores: Shape, sources: list[Array], /) -> None:
    """The gradient of `pad_edges`, for bfloat16, float32 or float64 in C order. For each axis,
    `sources` has the index that each place in its padding copies."""

def full(shape: Shape, value: Array, axes: Shape | None, /) -> Array | None:
    """None for objects."""

def pad_edges(
    source: Array, widths: Widths, copies: list[tuple[tuple[slice, slice], ...]], out: Array, /
) -> bool:
    """`copies` has `border_copies` for each axis. False, with nothing written, unless there are
    elements, they are bytes without fields, and `out` is in C order."""

def pad(source: Array, widths: object, value: Array, out: Array | None, /) -> Array | None:
    """None, with nothing written, unless `try_widths` takes the widths without crops, the
    elements are bytes without fields, `out` is in C order and `value` has the shape of the
    result's last axes."""

def write_items(
    out: Array, table: ItemTable, placement: Any, value: Array, cast: str, is_guess: bool, /
) -> bool:
    """Write a batch, converting numbers on the way. Return False, leaving garbage, if an element
    cannot be converted or `out` holds objects. The table must be current.

    `is_guess` says that the dtype was taken from a list's first number, so that a number which
    would have changed the dtype fails too.
    """

def write_marks(out: Array, marks: Array, placement: Any, pad: Array, /) -> bool:
    """Write a mask or positions. False, with nothing written, for objects."""

def pack_blocks(texels: Array, source: Array, /) -> None:
    """Write the source's 2x2 blocks to the start of contiguous texels of its item size."""

def unpack_blocks(target: Array, texels: Array, /) -> None: ...

class TensorReader:
    def __init__(
        self, types: tuple[type, ...], dtypes: dict[Any, DType], exchange_api: object, /
    ) -> None: ...
    def view(self, tensor: object, is_new: bool, /) -> Array | None:
        """An array over a tensor whose host bytes are its values. Its base is the tensor."""

    def outgrows_storage(self, tensor: object, /) -> bool: ...

class ItemTable:
    items: tuple[Any, ...]
    # The indices of the items that it could not read, or None if there are none.
    unread: list[int] | None
    # The largest size on each axis: () if no item has a rank, and None if their ranks differ.
    largest: Shape | None
    varying_axes: int  # Bit n is set if the sizes on axis n differ.
    dtypes: list[DType]  # Of the arrays and tensors that have elements.
    first_number_dtype: DType | None  # Of the first number in the first list.
    has_empty_items: bool
    # These three are of the tensors that the reader took.
    tensor_count: int
    has_gradients: bool
    has_opaque_tensors: bool

    def __init__(self, items: Sequence[object], reader: TensorReader | None, /) -> None: ...
    @staticmethod
    def from_runs(runs: Sequence[tuple[Any, ...]], axis: int, /) -> ItemTable:
        """Each of the runs starts with values, and its items' int64 starts and stops on `axis`."""

    def __len__(self) -> int: ...
    def shape(self, index: int, /) -> Shape:
        """() for an empty item that takes its rank from the others."""

    def is_current(self) -> bool:
        """False if an item has been resized since the table was made. Runs cannot tell."""

    def extents(self, axis: int, /) -> Array: ...
    def scan_lists(self) -> tuple[list[Any], list[int]]:
        """The numbers that decide the lists' dtype, and the lists that hold something else."""

    def may_overlap(self, array: Array, /) -> bool: ...

MAX_PACKED_ITEMS: int

def try_read_integers(numbers: list[Any] | tuple[Any, ...], target: Array, /) -> bool:
    """Copy Python ints to an int64 vector. False if one is of another type or over 64 bits."""

def plan_packs(
    lengths: Array, capacity: int, in_order: bool, max_items: int, items: Array, offsets: Array, /
) -> int | None:
    """Write `items` and `offsets` as native/packing.h says, and return the number of rows.
    None if a length is negative or over the capacity. The arrays are int64 vectors."""

def number_sequences(offsets: Array, start: int, shape: Shape, /) -> tuple[Array, Array]:
    """For each position, its int64 count from `start` in its sequence, and that sequence's int32
    number. The int32 `offsets` run from 0 to the size of `shape`."""

def plan_prefixes(
    tokens: Array, offsets: Array, capacity: int, order: Array, shared: Array, rows: Array, /
) -> int:
    """Write `order`, `shared` and `rows` as native/prefixes.h says, and return the number of rows.
    The arrays are int64 vectors, and no item is longer than `capacity`."""

def trace_prefixes(
    offsets: Array, order: Array, shared: Array, origins: Array, places: Array, nodes: Array, /
) -> None:
    """Write `places` and `nodes` as native/prefixes.h says. The arrays are int64 vectors, and
    `nodes` holds the depths, the parents and the ends, one after another."""

def try_join_lists(lists: object, /) -> tuple[list[Any], Array] | None:
    """The elements of exact lists or tuples end to end, and their int64 sizes. None for others."""

def try_survey_lists(items: object, depth: int, /) -> tuple[Shape, int, int, DType] | None:
    """The most parts on each axis, the counts of innermost lists and of numbers, and the first
    number's dtype. None unless each item is `depth` levels of exact lists or tuples."""

def try_write_lists(
    out: Array, items: object, list_count: int, value: Array, cast: str, is_guess: bool, /
) -> tuple[Array, Array, Array] | None:
    """Pad surveyed lists on the right. Return the items' boxes, with a row for each axis, and the
    innermost lists' rows and lengths. None if a number does not fit or the lists have changed."""

def try_all_ones(lists: object, lengths: Array, /) -> bool:
    """Whether these are exact lists or tuples of these lengths, in which all elements are 1."""

def try_columns(samples: object, /) -> dict[Any, list[Any]] | None:
    """The columns of a list of exact dicts that all have the same keys."""

def mapping_limit() -> int:
    """How many mappings a process may have."""

def mapped_tiles() -> int:
    """How many mappings the living results of map_tiles hold."""

def open_memory_file() -> int:
    """The descriptor of an unnamed file, which on Linux is in memory, or -1."""

def map_tiles(file: int, tile_bytes: int, shape: Shape, dtype: DType, /) -> Array | None:
    """A copy-on-write array that repeats the file's start, or zeros for -1. None on failure."""

def set_thread_limit(limit: int, follow_affinity: bool, /) -> None: ...
def thread_count() -> int: ...
def instruction_set() -> str: ...
def instruction_sets() -> list[str]: ...
def use_instruction_set(name: str, /) -> None: ...

STORES: tuple[str, ...]

def stores_for_fill(size: int, /) -> str:
    """The stores that a fill of this many contiguous bytes would now get."""

def force_stores(name: str, /, from_bytes: int = ...) -> None: ...
def unforce_stores() -> None: ...
def streaming_threshold() -> int: ...
def write_bare(array: Array, stores: str, /) -> None: ...
def set_cache_limit(size: int, /) -> None: ...
def cached_bytes() -> int: ...
def release_cache() -> None: ...
