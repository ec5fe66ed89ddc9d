"""The C++ core. A `common_` or `_number` function takes the usual input quickly and declines the
rest, with None or False; the Python rule then decides, and words any error."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, overload

import numpy as np

from tensorfill._types import Array, DType, Shape, Widths

LARGE_BYTES: int
MAX_THREADS: int
MIN_BYTES_FOR_BORDERS: int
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
def register_spelling(spelling: str | type, dtype: DType, /) -> None: ...
def register_limit_type(kind: type, /) -> None: ...
def remember_value(value: object, dtype: DType | None, cast: str, item: Array, /) -> None:
    """The 0-d array that a Limit or an exact str gives. Nothing may write to it afterwards."""

def common_value(value: object, dtype: object, cast: object, /) -> Array | None:
    """A single number as a new 0-d array, or a list of several plain ones as a vector."""

def common_shape(shape: object, itemsize: int, /) -> Shape | None: ...
def register_torch(
    torch: object,
    numpy_dtypes: dict[Any, DType],
    torch_dtypes: dict[DType, Any],
    forward_ad_globals: dict[str, Any],
    increment_version: Callable[[tuple[Any]], None],
    recorders: tuple[Callable[[], object], ...],
    /,
) -> None: ...
def common_tensor_view(tensor: object, /) -> Array | None:
    """The memory of a plain torch tensor that autograd does not follow."""

def common_new_tensor(shape: Shape, dtype: DType, /) -> Array | None:
    """The memory of a new, small CPU tensor, which is its base."""

def convert(target: Array, source: Array | list[Any], cast: str, start: int, /) -> int:
    """Convert a vector's elements from `start` on; return the index of the first one declined."""

def empty(shape: Shape, dtype: DType, /) -> Array: ...
def transpose_in_place(array: Array, axes: Shape, /) -> None:
    """For an array that nobody else holds yet: unlike a view, it goes on owning its data."""

def view_storage(
    address: int,
    storage_bytes: int,
    item_offset: int,
    shape: Shape,
    item_strides: tuple[int, ...],
    dtype: DType,
    owner: object,
    /,
) -> Array | None: ...
def view_dlpack(
    capsule: object, find_dtype: Callable[[int, int, int], DType], /
) -> Array | None: ...
def prefer_huge_pages(address: int, size: int, /) -> None: ...
def simplify_walk(
    axes: list[tuple[int, int, int, int]], /
) -> tuple[tuple[int, int, int], list[tuple[int, int, int, int]]]:
    """From (size, target stride, value stride, mask stride) for each axis, give the three start
    offsets and the fewest axes that make the same walk, innermost first. See native/walk.h."""

def fill(target: Array, value: Array, mask: Array | None, /) -> bool:
    """False, with nothing written, for objects, records, another dtype or a read-only target."""

def full(shape: Shape, value: Array, /) -> Array | None:
    """None for objects."""

def pad(source: Array, widths: Widths, value: Array, out: Array, /) -> bool:
    """False unless `out` is C-ordered bytes and `value` has the shape of its last axes."""

def pad_batch(
    out: Array,
    table: ItemTable,
    rules: Sequence[tuple[int, int, int, bool]],
    value: Array,
    cast: str,
    /,
) -> list[int] | None:
    """The items that need the Python rule, whose slots are unspecified. None for objects."""

def shortcut(
    function: Callable[..., Any],
    kernel: Callable[..., Any] | None,
    under_hook: Callable[[Any], Any],
    names: tuple[str, ...],
    last_defaults: tuple[Any, ...],
    positional_only: int,
    positional: int,
    /,
) -> Callable[..., Any]:
    """While a frame evaluation hook is set, `under_hook(function)` is called in its place."""

# These take all the arguments of the public function of their name, in order.
def fill_number(*arguments: object) -> Any: ...
def full_number(*arguments: object) -> Any: ...
def full_like_number(*arguments: object) -> Any: ...
def pad_number(*arguments: object) -> Any: ...
def sequence_mask_number(*arguments: object) -> Any: ...
def mask_number(
    lengths: Array,
    length: int,
    dtype: object,
    side: int,
    keep: object,
    pad: object,
    is_tensor: bool,
    /,
) -> Any: ...
def common_layout(table: ItemTable, options: tuple[Any, ...], /) -> tuple[Any, ...] | None:
    """A BatchLayout's fields as plain tuples."""

def pad_batch_number(
    table: ItemTable,
    options: tuple[Any, ...],
    number: object,
    dtype: DType | None,
    cast: object,
    stage: Callable[[Shape, DType], Array] | None,
    /,
) -> tuple[Array, Array, tuple[Any, ...]] | None:
    """The values, the lengths, and a BatchLayout's fields as plain tuples."""

def pack_blocks(texels: Array, source: Array, /) -> None:
    """Write the source's 2x2 blocks to the start of contiguous texels of its item size."""

def unpack_blocks(target: Array, texels: Array, /) -> None: ...

class ItemTable:
    @overload
    @staticmethod
    def from_sequence(
        items: Iterable[object], to_array: Callable[[Any, int], Array], /
    ) -> ItemTable:
        """`to_array(item, index)` is called for all but plain tensors and lists of numbers."""

    @overload
    @staticmethod
    def from_sequence(items: Iterable[object], to_array: None, /) -> ItemTable | None: ...
    @staticmethod
    def from_alike_tensors(items: Iterable[object], /) -> ItemTable | None:
        """If all are torch tensors of one dtype, device and non-zero rank, in autograd or not."""

    @staticmethod
    def from_runs(segments: list[tuple[Array, Array, Array]], axis: int, /) -> ItemTable:
        """Each segment is values, with the int64 starts and stops of its items along `axis`."""

    @staticmethod
    def from_corners(source: Array, shapes: Array, /) -> ItemTable:
        """Each item is the leading corner of `source` that has its row of `shapes` as shape."""

    def summary(self) -> tuple[int, int, Shape, Shape, tuple[DType, ...], DType | None]:
        """The count, the rank (-1 if they differ, 0 if there are only empty lists), the smallest
        and largest sizes, the arrays' dtypes, and the dtype of the first number in a list."""

    def __len__(self) -> int: ...
    def shape(self, index: int, /) -> Shape:
        """An empty list's is ()."""

    def has_placeholders(self) -> bool:
        """Whether from_alike_tensors met any whose values the CPU kernel cannot read."""

    def first_tensor(self) -> Any: ...
    def item(self, index: int, /) -> Array | Sequence[Any]: ...
    def scan_lists(self) -> tuple[list[DType], int | None, list[int]]:
        """The dtypes of listed numbers other than Python ints, the lowest of those ints, and the
        lists that hold something else."""

    def lengths(
        self, rules: tuple[tuple[int, int, int, bool], ...], /
    ) -> np.ndarray[Any, np.dtype[np.int64]]: ...
    def may_overlap(self, array: Array, /) -> bool: ...

MAX_PACKED_ITEMS: int

def try_read_integers(numbers: list[Any] | tuple[Any, ...], target: Array, /) -> bool:
    """Copy Python ints to an int64 vector. False if one is of another type or over 64 bits."""

def plan_packs(
    lengths: Array, capacity: int, in_order: bool, max_items: int, items: Array, offsets: Array, /
) -> int | None:
    """Write `items` and `offsets` as native/packing.h says, and return the number of rows.
    None if a length is negative or over the capacity. The arrays are int64 vectors."""

def mapping_limit() -> int:
    """How many mappings a process may have; 0 where tiles cannot be mapped."""

def mapped_tiles() -> int:
    """How many mappings the living results of map_tiles hold."""

def open_memory_file() -> int:
    """The descriptor of an unnamed file in memory, or -1."""

def map_tiles(file: int, tile_bytes: int, shape: Shape, dtype: DType, /) -> Array | None:
    """A copy-on-write array that repeats the file's start, or zeros for -1. None on failure."""

def set_thread_limit(limit: int, follow_affinity: bool, /) -> None: ...
def thread_count() -> int: ...
def instruction_set() -> str: ...
def instruction_sets() -> list[str]: ...
def use_instruction_set(name: str, /) -> None: ...
def stream_bare(array: Array, /) -> None: ...
def streaming_threshold() -> int: ...
def set_streaming_threshold(size: int, /) -> None:
    """0 restores the machine's own."""

def set_cache_limit(size: int, /) -> None: ...
def cached_bytes() -> int: ...
def release_cache() -> None: ...
