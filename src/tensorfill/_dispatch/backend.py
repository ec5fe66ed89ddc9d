"""The base class of every back end: how to describe its tensors, and its primitives."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tensorfill import _native
from tensorfill._dispatch import composite
from tensorfill._dispatch.items import Items, Runs
from tensorfill._errors import UnsupportedError
from tensorfill._geometry.borders import EdgeMode
from tensorfill._geometry.indices import HOST_SPACE, IndexSpace
from tensorfill._geometry.placement import Indices, Placement
from tensorfill._geometry.regions import Spans
from tensorfill._geometry.shapes import fortran_axes
from tensorfill._types import Array, DType, Operand, Shape, Tensor, Widths, Window

if TYPE_CHECKING:
    from tensorfill._backends.operators.backend import OperatorBackend

# Runs a prepared fill, given the events to wait for.
Launcher = Callable[[Any], Any]

# A mask on a device is not read back, so in these dtypes any byte but zero selects. PyOpenCL's
# comparisons give int8.
BYTE_MASKS = (np.dtype(np.bool), np.dtype(np.uint8), np.dtype(np.int8))


class Region(NamedTuple):
    """A tensor that may be written, as the back end whose kernels write it sees it."""

    backend: "Backend"
    memory: Tensor  # A NumPy array for the CPU, whichever framework owns the bytes.
    shape: Shape
    dtype: DType
    strides: Shape | None  # In bytes. None where elements cannot share memory.


class Destination(NamedTuple):
    """Where a result goes."""

    backend: "Backend"
    device: Any


class Backend:
    """One type of array, and the kernels that write it.

    A subclass sets `name`, and defines `owns`, `to_numpy` and the three primitives `allocate`,
    `fill` and `copy`. The other primitives are composed from those, and may be overridden with
    faster ones. Arguments are checked and values are rounded before a primitive is called.

    Attributes
    ----------
    name : str
        What `like=`, `register_kernel` and `kernels()` call it.
    dtypes : collection of dtypes, optional
        The dtypes that it can hold. Others raise UnsupportedError. None is all.

    Examples
    --------
    >>> class Box:
    ...     def __init__(self, array):
    ...         self.array, self.shape, self.dtype = array, array.shape, array.dtype
    >>> class Boxes(tensorfill.extend.Backend):
    ...     name = "box"
    ...     def owns(self, x): return isinstance(x, Box)
    ...     def to_numpy(self, x): return x.array
    ...     def view(self, x, window): return Box(x.array[window])
    ...     def allocate(self, shape, dtype, device): return Box(np.empty(shape, dtype))
    ...     def fill(self, target, value): target.array[...] = value
    ...     def copy(self, target, source): target.array[...] = source.array
    >>> with tensorfill.extend.register_backend(Boxes()):
    ...     tensorfill.pad(Box(np.array([1, 2])), 1, fill_value=9).array
    array([9, 1, 2, 9])
    """

    __module__ = "tensorfill.extend"

    name: str
    dtypes: Collection[Any] | None = None

    # What a tensor is.

    def owns(self, x: object) -> bool:
        """Return whether `x` is this back end's. The answer is remembered for its type."""
        raise NotImplementedError

    def shape(self, x: Tensor) -> Shape:
        """Return the shape of `x` as a tuple of Python ints. By default from ``x.shape``."""
        return tuple(map(int, x.shape))

    def dtype(self, x: Tensor) -> DType:
        """Return the dtype of `x` as NumPy's or ml_dtypes'. By default from ``x.dtype``."""
        dtype: DType = np.dtype(x.dtype)
        return dtype

    def device(self, x: Tensor) -> Any:
        """Return what `allocate` needs to put a result beside `x`. None is the default place."""
        return None

    def to_numpy(self, x: Tensor) -> Array:
        """Return `x` as a NumPy array. It is only read, so it may share the memory of `x`."""
        raise NotImplementedError

    def view(self, x: Tensor, window: Window) -> Tensor:
        """Return ``x[window]``, sharing its memory. `window` is a tuple of integers and slices."""
        return x[window]

    # The primitives. A `value` has the target's dtype and broadcasts to it. It is a NumPy array,
    # except that an operator back end gets its own tensor if that is traced or needs a gradient.

    def allocate(self, shape: Shape, dtype: DType, device: Any) -> Tensor:
        """Return a new tensor with any content."""
        raise NotImplementedError

    def fill(self, target: Tensor, value: Operand) -> None:
        """Write `value` over all of `target`, which may be a view.

        In every primitive of a back end of your own, `value` is a NumPy array of the target's dtype
        that broadcasts to it.
        """
        raise NotImplementedError

    def copy(self, target: Tensor, source: Tensor) -> None:
        """Write `source`, which broadcasts to `target`, over it. They share no element."""
        raise NotImplementedError

    def masked_fill(self, target: Tensor, value: Operand, mask: Operand) -> None:
        """Write `value` where `mask`, a NumPy array or one of this back end's, is not zero."""
        composite.masked_fill(self, target, value, mask)

    def fill_spans(self, target: Tensor, value: Operand, spans: Spans) -> None:
        """Write `value` over intervals along one axis. They do not overlap, and may be empty."""
        composite.fill_spans(self, target, value, spans)

    def fill_at(self, target: Tensor, value: Operand, indices: Indices, axis: int) -> None:
        """Write `value` at one or more indices of an axis. They may repeat or be negative."""
        composite.fill_at(self, target, value, indices, axis)

    def full(self, shape: Shape, value: Operand, axes: Shape | None, device: Any) -> Tensor:
        """Return a new tensor of `value`.

        `axes` is the preferred memory order, outermost first, or None for C order.
        """
        return composite.full(self, shape, value, axes, device)

    def upload(self, array: Array, device: Any) -> Tensor:
        """Return a tensor with the values of a NumPy array, whose memory it may keep."""
        return composite.full(self, array.shape, array, None, device)

    def pad(self, source: Tensor, widths: Widths, value: Operand, out: Tensor | None) -> Tensor:
        """Return `source` with `value` around it, in `out` or in a new tensor if that is None.

        `widths` has a (before, after) pair for each axis. `out` does not overlap `source`.
        """
        return composite.pad(self, source, widths, value, out)

    def pad_edges(
        self, source: Tensor, widths: Widths, mode: EdgeMode, out: Tensor | None
    ) -> Tensor:
        """As `pad`, but the padding is copied from `source` under one of NumPy's modes."""
        return composite.pad_edges(self, source, widths, mode, out)

    def pad_batch(
        self, items: Items, placement: Placement, value: Operand, out: Tensor | None
    ) -> Tensor:
        """Return a batch with the items where `placement` puts them, and `value` elsewhere.

        The items have the dtype of `value`. The batch is `out`, or a new tensor if that is None.
        """
        return composite.pad_batch(self, items, placement, value, out)

    def mask(
        self, shape: Shape, placement: Placement, keep: Operand, pad: Operand, device: Any
    ) -> Tensor:
        """Return a new tensor of `keep` over the items and `pad` elsewhere.

        `keep` is one element, or a vector with one for each item. `shape` is the placement's,
        except that the axis of rows may be split into several.
        """
        return composite.mark(self, shape, placement, keep, pad, device)

    def positions(self, placement: Placement, start: Array, device: Any) -> Tensor:
        """Return a new tensor that counts up from `start` over each item, and is 0 elsewhere."""
        shape, zero = placement.shape, np.zeros((), start.dtype)
        counting = np.arange(int(start), int(start) + shape[1], dtype=start.dtype)
        return composite.mark(self, shape, placement, counting[None], zero, device)

    # Hooks for the built-in back ends. The defaults suit tensors in some memory of their own.

    # The primitives that it has, which the registry sets.
    _primitives: Collection[str] = ()
    # False if a result that is like one of its tensors is a NumPy array.
    _has_own_result_type = True
    # True if it has no tensors in host memory, so that `device="cpu"` asks for NumPy.
    _is_remote = False
    # The dtypes in which one of its own tensors is a mask without a look at its values.
    _byte_masks: tuple[DType, ...] = BYTE_MASKS
    # Whether a size may be the symbol of a tracer.
    _takes_symbolic_sizes = False
    # Ends the error for padding one of its tensors into an `out` of another kind.
    _advice_on_out = "x is padded where it lives; give an out of the same kind, or copy x to NumPy"
    # Lets the native table of a batch read this back end's tensors.
    _tensor_reader: _native.TensorReader | None = None

    @property
    def _operators(self) -> "OperatorBackend":
        """Itself, for code that has met a tensor which only operators can read."""
        raise UnsupportedError(f"{self.name} tensors cannot be traced")

    def _strides(self, x: Tensor) -> Shape | None:
        """In any unit, for only their order counts. None for C order, or no order at all."""
        return None

    def _host_view(self, x: Tensor) -> Array | None:
        """`x` for the CPU's kernels to read, or None if this back end's kernels must do that."""
        return None

    def _check_readable(self, x: Tensor) -> None:
        """Raises if this back end's kernels cannot read `x`."""

    def _writable(self, x: Tensor) -> Region:
        """Raises TargetError if `x` cannot be written."""
        return Region(self, x, self.shape(x), self.dtype(x), None)

    def _before_host_write(self, x: Tensor) -> None:
        """Called before the CPU's kernels write the memory of `x`."""

    def _may_overlap(self, first: Tensor, second: Tensor) -> bool:
        return True

    def _is_intercepted(self) -> bool:
        """Whether a tracer or a transform must now see every operation on its tensors."""
        return False

    def _is_live(self, x: Tensor) -> bool:
        """Whether copying the values of `x` to the host would lose a gradient or a trace."""
        return False

    def _keeps_indices(self, x: Tensor) -> bool:
        """Whether integers in `x` are used where they are, and not read to the host."""
        return False

    def _is_own_value(self, value: Any) -> bool:
        """Whether a fill value is a symbol of its own, which its kernels take as it is."""
        return False

    def _try_fill(self, x: Tensor, value: Array, where: Any) -> bool:
        """The fast path of `tensorfill.fill`. `where` is as the caller gave it."""
        return False

    def _prepare_fill(self, x: Tensor, value: Array, compile_context: Any) -> Launcher | None:
        """Compile a fill ahead. None means that each run checks `x` again and calls `fill`."""
        if compile_context is not None:
            raise UnsupportedError(f"compile_context is for OpenCL arrays, not for {self.name}")
        return None

    def _read_device(self, device: Any, template: Tensor | None) -> Any:
        """This back end's form of a `device=` argument, for a result like `template`."""
        return None

    def _destination(self, device: Any) -> Destination:
        return Destination(self, device)

    def _read_dtype(self, spelling: Any) -> DType:
        """The NumPy dtype for one of the framework's own."""
        raise NotImplementedError

    def _dtype_for(self, wanted: DType) -> DType:
        """The dtype to use where tensorfill, not the caller, chose `wanted`."""
        return wanted

    def _defaults_for_full(
        self, fill_value: Any, dtype: DType | None, destination: Destination
    ) -> tuple[Destination, DType | None]:
        """Lets a back end give `full` a default dtype, or pass the call to another."""
        return destination, dtype

    def _has_own_layout(self, x: Tensor) -> bool:
        """Whether `x` is of a subclass that only its framework can imitate, as a DTensor is."""
        return False

    def _full_in_layout(self, x: Tensor, value: Operand) -> Tensor:
        raise NotImplementedError

    def _allocate_in_order(
        self, shape: Shape, dtype: DType, device: Any, axes: Shape | None
    ) -> Tensor:
        return self.allocate(shape, dtype, device)

    def _pad_sides(self, source: Tensor, widths: Widths, values: Any, out: Tensor | None) -> Tensor:
        """As `pad`, with a (before, after) pair of single values for each axis."""
        return composite.pad_sides(self, source, widths, values, out)

    def _padded_axes(self, x: Tensor) -> Shape | None:
        """The memory order of `x` once it is padded. Fortran order is kept, as by np.pad."""
        return fortran_axes(self.shape(x), self._strides(x))

    def _stage(self, shape: Shape, dtype: DType, device: Any, axes: Shape | None = None) -> Array:
        """Host memory that the CPU's kernels write, and that `upload` then takes."""
        return _native.empty(shape, dtype)

    def _device_in_worker(self, device: Any) -> Any:
        """Where a data loader's worker builds a result that is meant for `device`."""
        return device

    def _for_transport(self, batch: Any) -> Any:
        """A worker's dict or tuple of results, in the form that is cheapest to send."""
        return batch

    def _move(self, x: Tensor, device: Any) -> Tensor:
        """A result of this back end on `device`."""
        return x if device in (None, self.device(x)) else self.upload(self.to_numpy(x), device)

    def _convert(self, x: Tensor, dtype: DType, convert: Callable[[Array], Array]) -> Tensor:
        """`x` in another dtype. `convert` applies the cast rules on the host."""
        return self.upload(convert(self.to_numpy(x)), self.device(x))

    def _select(self, x: Tensor, chosen: Array) -> Tensor:
        """`x[chosen]`, for a boolean NumPy array over the leading axes."""
        return self.upload(self.to_numpy(x)[chosen], self.device(x))

    def _split(self, x: Tensor, windows: list[Window]) -> list[Tensor]:
        """A view for each window. The windows start with a row number."""
        return [self.view(x, window) for window in windows]

    def _device_of_batch(self, items: Items, first: Tensor) -> Any:
        """The device on which to place items, of which `first` is one of this back end's."""
        return self.device(first)

    def _share_a_device(self, items: Items) -> bool:
        """Whether its `pad_batch` can take these tensors where they are."""
        return True

    def _join(self, items: Items) -> list[Runs] | None:
        """Tensors that differ only along their first axis as one, if that is cheaper to convert."""
        return None

    def _runs(self, x: Tensor) -> list[Runs] | None:
        """The items of a ragged tensor as flat storage, or None to iterate over `_rows`."""
        return None

    def _levels(self, x: Tensor, depth: int) -> tuple[Tensor, list[Array]] | None:
        """Rows that are ragged inside, as flat values and at most `depth` levels of offsets."""
        return None

    def _rows(self, x: Tensor) -> Any:
        """The parts of `x` along its first axis."""
        return self._split(x, [(row,) for row in range(self.shape(x)[0])])

    def _block_mask(self, blocks: Any, device: Any) -> Any:
        """The framework's own form of a `_masks.intervals.Blocks` record."""
        raise NotImplementedError

    def _columns(self, x: Tensor) -> dict[Any, Any] | None:
        """The columns of a table by name, or None if `x` is not a table."""
        return None

    def _index_space(self, device: Any) -> IndexSpace:
        """Where the index arithmetic for a mask on `device` is done."""
        return HOST_SPACE
