"""The BlockMask of flex_attention. It is slow to import, so this loads on first use."""

from functools import partial

import torch
from torch.nn.attention.flex_attention import BlockMask

from tensorfill._backends.torch.memory import real_device
from tensorfill._geometry.blocks import Blocks
from tensorfill._types import Device, Tensor


def _is_visible(
    starts: Tensor, stops: Tensor, row: Tensor, head: Tensor, query: Tensor, key: Tensor
) -> Tensor:
    return (key >= starts[row, query]) & (key < stops[row, query])


def block_mask(blocks: Blocks, device: Device) -> BlockMask:
    device = real_device(device)
    starts, stops = (torch.from_numpy(each).to(device) for each in (blocks.starts, blocks.stops))
    lists = blocks.partial_by_query, blocks.full_by_query, blocks.partial_by_key, blocks.full_by_key
    size = starts.shape[1]
    return BlockMask(
        (size, size),
        *(torch.from_numpy(array).to(device) for pair in lists for array in pair),
        BLOCK_SIZE=(blocks.block_size, blocks.block_size),
        # A closure would not pickle, so the mask could not leave a DataLoader's worker.
        mask_mod=partial(_is_visible, starts, stops),
    )
