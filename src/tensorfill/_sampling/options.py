"""The options that the sampler and the stream share, and the planner that they choose."""

from collections.abc import Sequence
from typing import Any, NamedTuple, SupportsIndex

from tensorfill._arguments.integers import read_limit, read_size
from tensorfill._errors import ShapeError, Where, quote
from tensorfill._geometry.shapes import as_integer
from tensorfill._geometry.sizes import MAX_SIZE, longest_within, padded_size, read_buckets
from tensorfill._sampling.epochs import PackedBatches, PaddedBatches
from tensorfill._types import Array


class Options(NamedTuple):
    """Checked arguments, which `BatchSampler` documents."""

    max_tokens: int
    max_items: int | None = None
    multiple_of: int = 1
    buckets: tuple[int, ...] | None = None
    packed: bool = False
    shuffle: bool = True
    seed: int = 0
    rank: int = 0
    world_size: int = 1
    drop_last: bool = False

    @property
    def longest(self) -> int:
        """The longest item that a batch holds."""
        return longest_within(self.max_tokens, self.multiple_of, self.buckets)

    def planner(self, lengths: Array) -> PaddedBatches | PackedBatches:
        """Return the planner for lengths from 1 to `longest`."""
        max_items = self.max_items or MAX_SIZE
        if self.packed:
            return PackedBatches(lengths, self.longest, max_items)
        sizes = padded_size(lengths, self.multiple_of, self.buckets)
        return PaddedBatches(sizes, self.max_tokens, max_items)

    def too_long(self, length: int, where: Where) -> ShapeError:
        """Return the error for a length over `longest`."""
        if self.buckets is not None and length > self.buckets[-1]:
            return ShapeError(
                f"has length {quote(length)}, over the last of buckets, {self.buckets[-1]}",
                f"add a larger bucket, or cut the {where.name}",
                where=where,
            )
        size = padded_size(length, self.multiple_of, self.buckets)
        padded = "" if size == length else f", padded to {quote(size)}"
        return ShapeError(
            f"has length {quote(length)}{padded}, over max_tokens={self.max_tokens}",
            f"raise max_tokens, or cut the {where.name}",
            where=where,
        )

    def stored(self) -> dict[str, Any]:
        """Return the keywords of `read_options` as JSON holds them, the same on every rank."""
        fields = self._asdict() | {"buckets": self.buckets and list(self.buckets)}
        del fields["rank"]
        return fields

    def changed(self) -> dict[str, Any]:
        """Return the options that are not at their defaults."""
        defaults = self._field_defaults
        return {name: x for name, x in self._asdict().items() if x != defaults.get(name)}


def read_options(
    max_tokens: SupportsIndex,
    max_items: SupportsIndex | None,
    multiple_of: SupportsIndex,
    buckets: Sequence[int] | Array | None,
    packed: bool,
    shuffle: bool,
    seed: SupportsIndex,
    world_size: SupportsIndex,
    rank: SupportsIndex = 0,
    drop_last: bool = False,
) -> Options:
    options = Options(
        read_limit(max_tokens, "max_tokens"),
        None if max_items is None else read_limit(max_items, "max_items"),
        read_limit(multiple_of, "multiple_of"),
        read_buckets(buckets),
        bool(packed),
        bool(shuffle),
        as_integer(seed, "seed"),
        read_size(rank, "rank"),
        read_limit(world_size, "world_size"),
        bool(drop_last),
    )
    if not 0 <= options.rank < options.world_size:
        raise ShapeError(
            f"rank is {quote(options.rank)}",
            f"with world_size={options.world_size} it must be from 0 to {options.world_size - 1}",
        )
    if options.longest == 0:
        smallest = padded_size(1, options.multiple_of, options.buckets)
        raise ShapeError(
            f"max_tokens={options.max_tokens} holds no item: multiple_of and buckets pad even the "
            f"shortest to {smallest}"
        )
    return options


def read_epoch(epoch: SupportsIndex) -> int:
    number = read_size(epoch, "epoch")
    if number < 0:
        raise ShapeError(f"epoch is {quote(number)}", "it must be zero or more")
    return number
