"""The Batch class: a padded or packed tensor, and all that follows from where its items lie."""

from typing import Any, Generic, SupportsIndex, TypeVar

import numpy as np

from tensorfill._arguments.values import read_value
from tensorfill._batch.layout import Layout, Tables, as_state, as_tables, from_state
from tensorfill._batch.stored import as_tuples, from_format_1, from_tuples
from tensorfill._batch.tables import Table
from tensorfill._batch.tensors import select, split
from tensorfill._dispatch.kind import Destination
from tensorfill._dispatch.select import destination_of, find_destination, find_owner, host, owner_of
from tensorfill._errors import ShapeError
from tensorfill._frameworks.entry import traceable, traceable_record, untraced
from tensorfill._frameworks.moving import move_values, pin_values
from tensorfill._frameworks.pytrees import jax_pytree
from tensorfill._geometry.placement import Placement
from tensorfill._geometry.shapes import as_integer, as_size
from tensorfill._masks import of_batches
from tensorfill._masks.building import build_mask, build_positions, read_marks, read_window

Values = TypeVar("Values")


@jax_pytree
@traceable_record
class Batch(Generic[Values]):
    """What `pad_batch` and `pack_batch` return.

    Masks and positions come from the lengths, so an element that equals the pad value is safe.
    All members are of the kind of `values` and on its device.

    A batch is a JAX pytree, which is traced once for each shape. So inside `jax.jit` the members
    with an entry for each item have one for each that could fit, and the spare ones are empty.

    Attributes
    ----------
    values : tensor
        The items and their padding, with the axis of rows first.

    Examples
    --------
    >>> batch = tensorfill.pad_batch([[0, 4], [0]])
    >>> batch.values
    array([[0, 4],
           [0, 0]])
    >>> batch.mask("int8")
    array([[1, 1],
           [1, 0]], dtype=int8)
    """

    __module__ = "tensorfill"
    __slots__ = ("_destination", "_has_columns", "_layout", "_lengths", "_tables", "values")

    def __init__(
        self,
        values: Values,
        placement: Placement,
        has_columns: bool,
        destination: Destination | None,
        inner: Placement | None = None,
        count: int | None = None,
    ) -> None:
        """For items that are ragged inside, `placement` has their bounding boxes. `inner` then has
        their innermost sequences, with all the axes before those merged into one of rows.

        If `rows` gave a padded batch empty rows, each holds an empty item of `placement`, and
        `count` is the number of real ones.
        """
        self.values, self._has_columns, self._destination = values, has_columns, destination
        self._layout: Layout | None = placement, inner, count
        self._tables: Tables | None = None  # The layout, in a batch that JAX has rebuilt.
        self._lengths: Values | None = None

    def _read_layout(self) -> Layout:
        if self._layout is not None:
            return self._layout
        assert self._tables is not None
        layout = self._tables.read()
        if layout[0].is_on_host:  # A traced one must not outlive the transform that read it.
            self._layout = layout
        return layout

    @property
    def _placement(self) -> Placement:
        return (self._layout or self._read_layout())[0]

    def _destination_for(self, dtype: Any = None) -> Destination:
        """Where a member goes. For a NumPy batch, a framework's dtype asks for that framework."""
        destination = self._destination or destination_of(self.values)
        return find_destination(None, None, dtype) if destination is host() else destination

    def _columns(self, columns: list[Any], has_columns: bool) -> Any:
        placement, _, count = self._read_layout()
        zeros = placement.axes[0].lengths * 0
        filled = [zeros if isinstance(each, int) else each for each in columns]
        filled = filled if count is None else [each[:count] for each in filled]
        return of_batches.index_tensor(self._destination_for(), filled, has_columns)

    @property
    def lengths(self) -> Values:
        """Each item's size after truncation, in input order.

        For an item that is ragged inside it is the bounding box, which `unpad` also returns.

        Returns
        -------
        tensor
            int64, with a column for each axis if `axis` was a tuple.

        Examples
        --------
        >>> tensorfill.pad_batch([[1, 2, 3], [4]], max_length=2, too_long="keep_end").lengths
        array([2, 1])
        """
        return self._per_item("lengths") if self._lengths is None else self._lengths

    @property
    def rows(self) -> Values:
        """The row that each item is in. An empty item of a packed batch counts as in row 0.

        Returns
        -------
        tensor
            int64, in input order.

        Examples
        --------
        >>> tensorfill.pack_batch([[1, 2], [3, 4, 5], [6]], length=4).rows
        array([1, 0, 0])
        """
        return self._per_item("rows")  # type: ignore[no-any-return]

    @property
    def starts(self) -> Values:
        """Where each item starts in its row.

        Returns
        -------
        tensor
            int64, with a column for each axis if `axis` was a tuple.

        Examples
        --------
        >>> tensorfill.pack_batch([[1, 2], [3, 4, 5], [6]], length=4).starts
        array([0, 0, 3])
        """
        return self._per_item("starts")  # type: ignore[no-any-return]

    @property
    def sources(self) -> Values:
        """The number of the input item that each item came from.

        It is 0, 1, 2... unless packing cut one item into several.

        Returns
        -------
        tensor
            int64, in order.

        Examples
        --------
        >>> tensorfill.pack_batch([[1, 2, 3], [4]], length=2, too_long="split").sources
        array([0, 0, 1])
        """
        return self._per_item("sources")  # type: ignore[no-any-return]

    @traceable
    def _per_item(self, name: str) -> Any:
        shape, axes, packing = self._placement
        if name in ("lengths", "starts"):
            found = self._columns([getattr(each, name) for each in axes], self._has_columns)
            # A tracer's tensor has no values, so it must not outlive the trace.
            if name == "lengths" and not self._destination_for().kind.tracing.is_intercepted():
                self._lengths = found
            return found
        numbers = np.arange(shape[0]) if packing is None else getattr(packing, name)
        return self._columns([numbers], has_columns=False)

    @traceable
    def mask(self, dtype: Any = bool, *, keep: Any = 1, pad: Any = 0) -> Values:
        """Return `keep` over real elements and `pad` over padding.

        Parameters
        ----------
        dtype : dtype, default bool
            The mask's dtype.
        keep, pad : scalar, default 1 and 0
            The values over real elements and over padding.

        Returns
        -------
        tensor
            With the axis of rows and the ragged axes.

        Raises
        ------
        FillValueError
            The dtype cannot hold `keep` or `pad`.

        Examples
        --------
        >>> tensorfill.pad_batch([[1, 2], [3]]).mask("float32", keep=0, pad="-inf")
        array([[  0.,   0.],
               [  0., -inf]], dtype=float32)
        """
        destination = self._destination_for(dtype)
        marks = read_marks(destination, dtype, keep, pad)
        outer, inner, _ = self._layout or self._read_layout()
        boxes = outer.of_ragged_axes()
        placement = boxes if inner is None else inner.of_ragged_axes()
        return build_mask(destination, boxes.shape, placement, *marks)  # type: ignore[no-any-return]

    @traceable
    def positions(self, *, start: SupportsIndex = 0) -> Values:
        """Return `start`, ``start + 1``... over each item, and 0 over padding.

        Parameters
        ----------
        start : int, default 0
            An item's first position. RoBERTa's is 2.

        Returns
        -------
        tensor
            int64, of shape ``[rows, size]``.

        Raises
        ------
        ShapeError
            The batch has several ragged axes, or `start` is not an integer.

        Examples
        --------
        >>> tensorfill.pad_batch([[7, 8]], side="left", length=4).positions()
        array([[0, 0, 0, 1]])
        """
        destination = self._destination_for()
        placement = of_batches.along_one_axis(self._placement, "positions")
        dtype, first = destination.kind.dtype_for(np.dtype(np.int64)), as_integer(start, "start")
        if type(size := placement.shape[1]) is int:
            read_value(first + size, dtype, "checked", "the last position")
        return build_positions(destination, placement, read_value(first, dtype, "checked", "start"))  # type: ignore[no-any-return]

    @traceable
    def segment_ids(self) -> Values:
        """Return 1, 2... for the items of each row, left to right, and 0 over padding.

        Returns
        -------
        tensor
            int32, of shape ``[rows, size]``.

        Raises
        ------
        ShapeError
            The batch has several ragged axes.

        Examples
        --------
        >>> tensorfill.pack_batch([[7, 8], [9]], multiple_of=4).segment_ids()
        array([[1, 1, 2, 0]], dtype=int32)
        """
        placement = of_batches.along_one_axis(self._placement, "segment_ids")
        marks = of_batches.segment_numbers(placement), np.zeros((), np.int32)
        return build_mask(self._destination_for(), placement.shape, placement, *marks)  # type: ignore[no-any-return]

    @untraced
    def cu_seqlens(self) -> tuple[Values, int]:
        """Return the bounds of the sequences in the flattened rows, for variable-length attention.

        Each run of padding within a row is a sequence too, so every position is in one.

        Returns
        -------
        offsets : tensor
            int32, from 0 to the number of positions. No sequence is empty.
        longest : int
            The length of the longest sequence.

        Raises
        ------
        ShapeError
            The batch has several ragged axes, or 2**31 positions or more.

        Examples
        --------
        >>> tensorfill.pack_batch([[7, 8], [9]], multiple_of=4).cu_seqlens()
        (array([0, 2, 3, 4], dtype=int32), 2)
        """
        placement = of_batches.on_host(of_batches.along_one_axis(self._placement, "cu_seqlens"))
        offsets = of_batches.sequence_offsets(placement)
        return self._destination_for().upload(offsets), int(
            np.maximum.reduce(offsets[1:] - offsets[:-1], initial=0)
        )

    @traceable
    def attention_mask(
        self,
        dtype: Any = bool,
        *,
        causal: bool = True,
        window: SupportsIndex | None = None,
        keep: Any = 1,
        pad: Any = 0,
    ) -> Values:
        """Return the dense mask under which a query sees only keys of its own item.

        A padding position sees just itself, so no row of a softmax is empty.

        Parameters
        ----------
        dtype : dtype, default bool
            The mask's dtype.
        causal : bool, default True
            Whether later keys are hidden.
        window : int, optional
            Only keys with ``abs(query - key) < window`` are seen.
        keep, pad : scalar, default 1 and 0
            The values of visible and hidden keys. ``keep=0, pad=LOWEST`` gives an additive mask.

        Returns
        -------
        tensor
            Of shape ``[rows, 1, size, size]``.

        Raises
        ------
        ShapeError
            The batch has several ragged axes, `window` is below 1, or memory cannot hold the mask.
            That last error is a MemoryError too.
        FillValueError
            The dtype cannot hold `keep` or `pad`.

        Examples
        --------
        >>> tensorfill.pack_batch([[7, 8], [9]]).attention_mask("int8")[0, 0]
        array([[1, 0, 0],
               [1, 1, 0],
               [0, 0, 1]], dtype=int8)
        """
        destination = self._destination_for(dtype)
        placement = of_batches.along_one_axis(self._placement, "attention_mask")
        marks = read_marks(destination, dtype, keep, pad)
        return of_batches.attention_mask(destination, placement, causal, read_window(window), marks)  # type: ignore[no-any-return]

    @untraced
    def block_mask(
        self,
        *,
        causal: bool = True,
        window: SupportsIndex | None = None,
        block_size: SupportsIndex = 128,
    ) -> Any:
        """Return the rule of `attention_mask` as a BlockMask for torch's `flex_attention`.

        Parameters
        ----------
        causal, window : optional
            As for `attention_mask`.
        block_size : int, default 128
            The side of a block.

        Returns
        -------
        torch.nn.attention.flex_attention.BlockMask
            On the batch's device if that is torch's, and otherwise on the CPU.

        Raises
        ------
        ShapeError
            The batch has several ragged axes, or `window` or `block_size` is below 1.
        UnsupportedError
            Torch is not installed.

        Examples
        --------
        >>> tensorfill.pack_batch([[1] * 256, [2] * 128]).block_mask().to_dense()[0, 0]
        tensor([[1, 0, 0],
                [1, 1, 0],
                [0, 0, 1]], dtype=torch.int32)
        """
        placement = of_batches.along_one_axis(self._placement, "block_mask")
        side = as_size(block_size, "block_size", 1, of_batches.MAX_BLOCK_SIZE)
        return of_batches.block_mask(
            self._destination_for(), placement, causal, read_window(window), side
        )

    @untraced
    def unpad(self, values: Any = None) -> list[Any]:
        """Return a view of each item's real elements, in input order.

        Parameters
        ----------
        values : tensor, optional
            A model's output for this batch, with the same rows and ragged axes. By default the
            batch's own values.

        Returns
        -------
        list of tensors
            One for each item.

        Raises
        ------
        ShapeError
            `values` differs from the batch on one of those axes.

        Examples
        --------
        >>> batch = tensorfill.pad_batch([[1, 2], [3]], side="left")
        >>> batch.unpad(batch.values * 10)
        [array([10, 20]), array([30])]
        """
        values = self.values if values is None else values
        owner, placement = owner_of(values), of_batches.on_host(self._placement)
        shape, expected = owner.shape(values), placement.shape
        for axis in (0, *[each.axis + 1 for each in placement.axes]):
            if shape[axis : axis + 1] != (expected[axis],):
                raise ShapeError(
                    f"values has shape {shape}, and the batch {expected}",
                    f"axis {axis} must have the size {expected[axis]}",
                )
        if expected[0] == 0 and placement.item_count:  # Empty items are in no row.
            return [select(values, np.zeros(shape[:2], bool))] * placement.item_count
        return split(values, placement.batch_windows()[: self._read_layout()[2]])

    @untraced
    def to(self, device: Any, non_blocking: bool = False) -> "Batch[Any]":
        """Return the batch with its values, and so all its members, on another device.

        Accelerate and Lightning call this for a batch that a loader yields.

        Parameters
        ----------
        device : str or device
            As for `full`. So a device of torch makes a NumPy batch torch's.
        non_blocking : bool, default False
            As for torch's `Tensor.to`.

        Returns
        -------
        Batch
            It shares the values if they are there already, and keeps their gradient.

        Raises
        ------
        DeviceError
            The device is unknown or missing.
        UnsupportedError
            The device is another library's, and the values have a gradient or are traced.

        Examples
        --------
        >>> tensorfill.pad_batch([[1, 2], [3]]).to("meta").mask().device
        device(type='meta')
        """
        return self._with_values(*move_values(self.values, device, non_blocking))

    @untraced
    def pin_memory(self) -> "Batch[Values]":
        """Return the batch with its values in page-locked memory, which a GPU reads faster.

        A DataLoader with ``pin_memory=True`` calls this.

        Returns
        -------
        Batch
            Only a torch tensor on the CPU is pinned. Other values stay as they are.

        Raises
        ------
        DeviceError
            Torch has no accelerator to pin memory for.

        Examples
        --------
        >>> tensorfill.pad_batch([[1, 2], [3]]).pin_memory().lengths
        array([2, 1])
        """
        return self._with_values(pin_values(self.values), None)

    def _with_values(self, values: Any, destination: Destination | None) -> "Batch[Any]":
        placement, inner, count = self._read_layout()
        return Batch(values, placement, self._has_columns, destination, inner, count)

    def __repr__(self) -> str:
        if (owner := find_owner(self.values)) is None:  # JAX can map a pytree to anything.
            return f"<Batch of {self.values!r}>"
        return f"<Batch of shape {owner.shape(self.values)} and dtype {owner.dtype(self.values)}>"

    def _to_parts(self) -> tuple[Any, ...]:
        """The batch as tuples of tensors and literals, for compiled graphs."""
        placement, inner, count = self._read_layout()
        inner_parts = inner and (inner.shape, *as_tuples(inner))
        return self.values, *as_tuples(placement), self._has_columns, inner_parts, count

    @classmethod
    def _from_parts(cls, parts: tuple[Any, ...]) -> "Batch[Any]":
        values, axes, packing, has_columns, inner, count = parts
        placement = from_tuples(tuple(values.shape), axes, packing)
        return cls(values, placement, has_columns, None, inner and from_tuples(*inner), count)

    def _flatten(self) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """The leaves of the pytree, and what JAX compares to decide whether to trace again."""
        tables = [each for each in self._tables or as_tables(*self._read_layout()) if each]
        lines, outlines = zip(*tables, strict=True)
        return (self.values, *lines), (self._has_columns, *outlines)

    @classmethod
    def _unflatten(cls, static: tuple[Any, ...], leaves: tuple[Any, ...]) -> "Batch[Any]":
        outer, *inner = map(Table, leaves[1:], static[1:])
        batch = cls.__new__(cls)
        batch.values, batch._has_columns = leaves[0], static[0]
        batch._tables = Tables(outer, inner[0] if inner else None)
        batch._destination = batch._layout = batch._lengths = None
        return batch

    def __getstate__(self) -> dict[str, Any]:
        layout = as_state(*self._read_layout())
        return {"values": self.values, "has_columns": self._has_columns, **layout}

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, tuple):
            state = from_format_1(state[1])
        placement, inner, count = from_state(state)
        Batch.__init__(self, state["values"], placement, state["has_columns"], None, inner, count)
