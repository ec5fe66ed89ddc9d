"""The PrefixBatch class: rows that hold a trie of tokens, and all that follows from that trie."""

from typing import Any, Generic, SupportsIndex, TypeVar

from tensorfill._arguments.values import read_value
from tensorfill._batch import Batch, Ragged
from tensorfill._batch.tensors import cut, reshaped, take
from tensorfill._dispatch.select import owner_of
from tensorfill._errors import ShapeError
from tensorfill._frameworks.entry import untraced
from tensorfill._geometry.placement import ranges_of
from tensorfill._geometry.shapes import as_integer, as_size
from tensorfill._masks import of_batches
from tensorfill._masks.building import read_marks, read_window
from tensorfill._prefixes import masks
from tensorfill._prefixes.trie import Trie, trace, whole_lengths
from tensorfill._types import Array

Values = TypeVar("Values")
_SHORTER_ROWS = "give merge_prefixes a smaller length"


class PrefixBatch(Generic[Values]):
    """What `merge_prefixes` returns: the items' trie, laid out depth first in rows.

    A token at a fork is followed by a different one in each item, so a shifted row is no use as
    labels. Find an item's outputs through `places` or `unpad`. All members are of the kind of
    `values` and on its device.

    Examples
    --------
    >>> batch = tensorfill.merge_prefixes([[1, 2, 3], [1, 2, 4]])
    >>> batch
    <PrefixBatch of shape (1, 4) and dtype int64, which saves 2 of 6 tokens>
    """

    __module__ = "tensorfill"
    __slots__ = ("_order", "_places", "_stored", "_trie")

    def __init__(self, stored: Batch[Values], order: Array) -> None:
        # The items of `stored` are the tokens that each item adds to the trie.
        self._stored, self._order = stored, order
        self._trie: Trie | None = None
        self._places: Ragged | None = None

    def _traced(self) -> Trie:
        if self._trie is None:
            self._trie = trace(self._stored._placement, self._order)
        return self._trie

    def _indices(self, array: Array) -> Any:
        return of_batches.index_tensor(self._stored._destination_for(), [array], False)

    @property
    def values(self) -> Values:
        """The tokens that are stored, and the padding after them.

        Returns
        -------
        tensor
            Of shape ``[rows, size]``.

        Examples
        --------
        >>> tensorfill.merge_prefixes([[1, 2, 3], [1, 2, 4]], -1, multiple_of=5).values
        array([[ 1,  2,  3,  4, -1]])
        """
        return self._stored.values

    @property
    @untraced
    def lengths(self) -> Values:
        """Each item's whole length, with the tokens that it shares.

        Returns
        -------
        tensor
            int64, in input order.

        Examples
        --------
        >>> tensorfill.merge_prefixes([[1, 2, 3], [1, 2]]).lengths
        array([3, 2])
        """
        return self._indices(whole_lengths(self._stored._placement))  # type: ignore[no-any-return]

    @property
    @untraced
    def places(self) -> Ragged:
        """For each item, where its tokens lie in the flattened rows.

        Returns
        -------
        Ragged
            Of int64, in input order. ``values.reshape(-1)[places[i]]`` is item i.

        Examples
        --------
        >>> list(tensorfill.merge_prefixes([[7, 8, 9], [7, 5]]).places)
        [array([0, 1, 2]), array([0, 3])]
        """
        if (places := self._places) is None:
            places = Ragged(self._indices(self._traced().places), self._traced().offsets)
            # A tracer's tensor has no values, so it must not outlive the trace.
            if not self._stored._destination_for().kind.tracing.is_intercepted():
                self._places = places
        return places

    @untraced
    def mask(self, dtype: Any = bool, *, keep: Any = 1, pad: Any = 0) -> Values:
        """Return `keep` over tokens and `pad` over padding.

        Parameters
        ----------
        dtype : dtype, default bool
            The mask's dtype.
        keep, pad : scalar, default 1 and 0
            The values over tokens and over padding.

        Returns
        -------
        tensor
            Of shape ``[rows, size]``.

        Raises
        ------
        FillValueError
            The dtype cannot hold `keep` or `pad`.

        Examples
        --------
        >>> tensorfill.merge_prefixes([[7, 8], [7, 9]], length=4).mask("int8")
        array([[1, 1, 1, 0]], dtype=int8)
        """
        return self._stored.mask(dtype, keep=keep, pad=pad)

    @untraced
    def positions(self, *, start: SupportsIndex = 0) -> Values:
        """Return `start` plus each token's depth in the trie, and 0 over padding.

        Parameters
        ----------
        start : int, default 0
            The position of an item's first token.

        Returns
        -------
        tensor
            int64, of shape ``[rows, size]``.

        Raises
        ------
        ShapeError
            `start` is not an integer.
        FillValueError
            A position is too large for the dtype.

        Examples
        --------
        >>> tensorfill.merge_prefixes([[7, 8], [7, 9]], length=4).positions(start=2)
        array([[2, 3, 3, 0]])
        """
        first, depths = as_integer(start, "start"), self._traced().depths
        dtype = self._stored._destination_for().kind.dtype_for(depths.dtype)
        read_value(first, dtype, "checked", "start")
        read_value(first + int(depths.max(initial=0)), dtype, "checked", "the last position")
        if first:
            (_, size), ((_, stored, starts, _),), packing = self._stored._placement
            assert packing is not None
            depths = depths.copy()
            depths.reshape(-1)[ranges_of(packing.rows * size + starts, stored)] += first
        return self._indices(depths)  # type: ignore[no-any-return]

    @untraced
    def attention_mask(
        self,
        dtype: Any = bool,
        *,
        window: SupportsIndex | None = None,
        keep: Any = 1,
        pad: Any = 0,
    ) -> Values:
        """Return the dense mask under which a query sees only itself and its ancestors.

        A padding position sees just itself, so no row of a softmax is empty.

        Parameters
        ----------
        dtype : dtype, default bool
            The mask's dtype.
        window : int, optional
            Only keys whose position is less than `window` before the query's are seen.
        keep, pad : scalar, default 1 and 0
            The values of visible and hidden keys. ``keep=0, pad=LOWEST`` gives an additive mask.

        Returns
        -------
        tensor
            Of shape ``[rows, 1, size, size]``.

        Raises
        ------
        ShapeError
            `window` is below 1, or memory cannot hold the mask. That last error is a MemoryError
            too.
        FillValueError
            The dtype cannot hold `keep` or `pad`.

        Examples
        --------
        >>> tensorfill.merge_prefixes([[7, 8], [7, 9]]).attention_mask("int8")[0, 0]
        array([[1, 0, 0],
               [1, 1, 0],
               [1, 0, 1]], dtype=int8)
        """
        destination = self._stored._destination_for(dtype)
        marks, reach = read_marks(destination, dtype, keep, pad), read_window(window)
        rows, size = self._shape()
        return of_batches.dense_mask(  # type: ignore[no-any-return]
            destination,
            (rows, 1, size, size),
            marks[1],
            lambda: masks.dense_mask(destination, self._traced(), reach, marks),
            _SHORTER_ROWS,
            "use block_mask()",
        )

    @untraced
    def block_mask(
        self, *, window: SupportsIndex | None = None, block_size: SupportsIndex = 128
    ) -> Any:
        """Return the rule of `attention_mask` as a BlockMask for torch's `flex_attention`.

        Parameters
        ----------
        window : int, optional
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
            `window` or `block_size` is below 1, or memory cannot hold the tables of blocks.
        UnsupportedError
            Torch is not installed.

        Examples
        --------
        >>> items = [[1] * 128 + [answer] * 128 for answer in (2, 3)]
        >>> tensorfill.merge_prefixes(items).block_mask().to_dense()[0, 0]
        tensor([[1, 0, 0],
                [1, 1, 0],
                [1, 0, 1]], dtype=torch.int32)
        """
        side = as_size(block_size, "block_size", 1, of_batches.MAX_BLOCK_SIZE)
        destination, reach = self._stored._destination_for(), read_window(window)
        return of_batches.flex_mask(
            destination,
            self._shape(),
            side,
            lambda: masks.as_blocks(self._traced(), reach, side),
            "raise block_size",
            _SHORTER_ROWS,
        )

    @untraced
    def unpad(self, values: Any = None) -> list[Any]:
        """Return each item's whole sequence, in input order.

        Shared tokens are copied for every item that has them, and their gradients add up.

        Parameters
        ----------
        values : tensor, optional
            A model's output for this batch, of shape ``[rows, size, ...]``. By default the batch's
            own values.

        Returns
        -------
        list of tensors
            One for each item, of shape ``[length, ...]``.

        Raises
        ------
        ShapeError
            `values` differs from the batch on its first two axes.

        Examples
        --------
        >>> batch = tensorfill.merge_prefixes([[1, 2], [1, 3]])
        >>> batch.unpad(batch.values * 10)
        [array([10, 20]), array([10, 30])]
        """
        values = self.values if values is None else values
        shape, (rows, size) = owner_of(values).shape(values), self._shape()
        if shape[:2] != (rows, size):
            raise ShapeError(
                f"values has shape {shape}, and the batch {(rows, size)}",
                "its first two axes must be the batch's",
            )
        places, offsets, *_ = self._traced()
        gathered = take(reshaped(values, (rows * size, *shape[2:])), places, 0)
        return list(cut(gathered, offsets.tolist()))

    def to(self, device: Any, non_blocking: bool = False) -> "PrefixBatch[Any]":
        """Return the batch on another device, where its members are then made too.

        Parameters
        ----------
        device : str or device
            As for `full`. So a device of torch makes a NumPy batch torch's.
        non_blocking : bool, default False
            As for torch's `Tensor.to`.

        Returns
        -------
        PrefixBatch
            With the same trie.

        Raises
        ------
        DeviceError
            The device is unknown or missing.

        Examples
        --------
        >>> tensorfill.merge_prefixes([[1, 2]], like="torch").to("meta").positions().device
        device(type='meta')
        """
        return PrefixBatch(self._stored.to(device, non_blocking), self._order)

    def pin_memory(self) -> "PrefixBatch[Values]":
        """Return the batch with its values in pinned memory, as `Batch.pin_memory` does.

        A DataLoader with ``pin_memory=True`` calls this.

        Returns
        -------
        PrefixBatch
            With the same trie.

        Raises
        ------
        DeviceError
            Torch has no accelerator to pin memory for.

        Examples
        --------
        >>> tensorfill.merge_prefixes([[1, 2], [1, 3]]).pin_memory().values
        array([[1, 2, 3]])
        """
        return PrefixBatch(self._stored.pin_memory(), self._order)

    def _shape(self) -> tuple[int, ...]:
        return self._stored._placement.shape

    def __repr__(self) -> str:
        ((_, stored, _, shared),) = self._stored._placement.axes
        saved, dtype = int(shared.sum()), owner_of(self.values).dtype(self.values)
        return (
            f"<PrefixBatch of shape {self._shape()} and dtype {dtype}, "
            f"which saves {saved:,} of {saved + int(stored.sum()):,} tokens>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return PrefixBatch, (self._stored, self._order)
