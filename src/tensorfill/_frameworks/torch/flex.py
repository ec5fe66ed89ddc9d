"""The BlockMask of flex_attention. It is slow to import, so this loads on first use."""

import copy
from functools import partial
from typing import Any

import torch
from torch.nn.attention.flex_attention import BlockMask

from tensorfill._backends.torch.memory import real_device
from tensorfill._geometry.blocks import Blocks
from tensorfill._types import Device


class _MovableBlockMask(BlockMask):  # type: ignore[misc]
    """Torch's own `to` leaves the tensors that `mask_mod` reads on the old device."""

    def to(self, device: Any, non_blocking: bool = False) -> BlockMask:
        def move(part: Any) -> Any:
            if isinstance(part, partial):
                return partial(part.func, *map(move, part.args), **part.keywords)
            is_tensor = isinstance(part, torch.Tensor)
            return part.to(device, non_blocking=non_blocking) if is_tensor else part

        moved = copy.copy(self)
        for name, part in vars(self).items():
            setattr(moved, name, move(part))
        return moved


def block_mask(blocks: Blocks, device: Device) -> BlockMask:
    device = real_device(device)
    tables = [torch.from_numpy(each).to(device) for each in blocks.tables]
    lists = blocks.partial_by_query, blocks.full_by_query, blocks.partial_by_key, blocks.full_by_key
    size = tables[0].shape[1]
    return _MovableBlockMask(
        (size, size),
        *(torch.from_numpy(array).to(device) for pair in lists for array in pair),
        BLOCK_SIZE=(blocks.block_size, blocks.block_size),
        # A closure would not pickle, so the mask could not leave a DataLoader's worker.
        mask_mod=partial(blocks.rule, *tables),
    )
