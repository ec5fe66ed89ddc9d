"""Mistakes that other packing code has shipped. Each test is named for what must hold."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from support.packing import token_lengths
from support.strategies import same
from torch.nn import functional

from tensorfill import ShapeError, pack_batch, plan_packs

LENGTHS = [5, 0, 1, 7, 3, 0, 2, 4]
# Token 100 * d + i is the i-th of document d, counting from 1.
DOCUMENTS = [[100 * at + i for i in range(1, 1 + n)] for at, n in enumerate(LENGTHS, 1)]


@pytest.fixture(params=[{}, {"multiple_of": 8}, {"length": 9}, {"length": 12, "align": 4}], ids=str)
def options(request):
    return request.param


def labels_of(batch):
    """The recipe of docs/packing.md: no label where a position is 0, which covers the padding."""
    return np.where(batch.positions() == 0, -100, batch.values)


def features(options):
    """Random vectors for each document, and their batch, which is padded with a large value."""
    random = torch.Generator().manual_seed(0)
    items = [torch.randn(n, 4, generator=random, dtype=torch.float64) for n in LENGTHS]
    return items, pack_batch([item.requires_grad_() for item in items], 50.0, **options)


def attend(x, mask=None):
    return functional.scaled_dot_product_attention(x, x, x, mask, is_causal=mask is None)


def test_no_label_crosses_a_boundary(options):
    batch = pack_batch(DOCUMENTS, **options)
    inputs, targets = batch.values[:, :-1], labels_of(batch)[:, 1:]
    pairs = zip(inputs[targets != -100], targets[targets != -100], strict=True)
    assert sorted(pairs) == [pair for document in DOCUMENTS for pair in pairwise(document)]


def test_each_boundary_costs_the_loss_one_token(options):
    counted = (labels_of(pack_batch(DOCUMENTS, **options)) != -100).sum()
    assert counted == sum(LENGTHS) - np.count_nonzero(LENGTHS)


def test_a_row_without_padding_still_keeps_its_items_apart():
    batch = pack_batch([[1, 2], [3, 4]])
    assert batch.mask().all()
    assert same(batch.attention_mask(causal=False)[0, 0], np.kron(np.eye(2), np.ones((2, 2))) > 0)


def test_attention_does_not_cross_a_boundary(options):
    items, batch = features(options)
    outputs = attend(batch.values[:, None], batch.attention_mask())[:, 0]
    for packed, item in zip(batch.unpad(outputs), items, strict=True):
        torch.testing.assert_close(packed, attend(item[None])[0])


def test_a_recurrent_state_is_reset_by_offsets_and_by_segments(options):
    batch = pack_batch(DOCUMENTS, 9, **options)
    segments = batch.segment_ids()
    changes = np.flatnonzero(np.diff(segments, prepend=-1))
    for bounds in (batch.cu_seqlens()[0][:-1], changes):
        states = np.concatenate([run.cumsum() for run in np.split(batch.values.ravel(), bounds)])
        found = batch.unpad(states.reshape(segments.shape))
        assert [each.tolist() for each in found] == [np.cumsum(d).tolist() for d in DOCUMENTS]


def test_positions_can_start_at_two_as_robertas_do(options):
    batch = pack_batch(DOCUMENTS, **options)
    found = batch.unpad(batch.positions(start=2))
    assert [each.tolist() for each in found] == [list(range(2, 2 + n)) for n in LENGTHS]


def test_no_token_lies_past_the_last_offset(options):
    """A variable-length kernel leaves such tokens unwritten, which gives NaN gradients."""
    items, batch = features(options)
    tokens, (offsets, longest) = batch.values.flatten(0, 1), batch.cu_seqlens()
    outputs = torch.full_like(tokens, torch.nan)
    for start, stop in pairwise(offsets.tolist()):
        assert stop - start <= longest
        outputs[start:stop] = attend(tokens[None, start:stop])[0]
    gradients = torch.autograd.grad((outputs * tokens).sum(), items)
    assert outputs.isfinite().all()
    assert torch.cat(gradients).isfinite().all()


def test_no_sequence_is_empty(options):
    assert np.diff(pack_batch(DOCUMENTS, **options).cu_seqlens()[0]).min() > 0


def test_positions_are_padded_along_with_the_ids(options):
    batch = pack_batch(DOCUMENTS, **options)
    assert same(batch.positions(start=1), batch.values % 100)


def test_tokens_are_neither_cut_nor_split_unless_asked():
    with pytest.raises(ShapeError, match="item 0 has 5 elements"):
        pack_batch(DOCUMENTS, length=4)
    batch = pack_batch(DOCUMENTS, length=4, too_long="split")
    assert np.concatenate(batch.unpad()).tolist() == [each for ids in DOCUMENTS for each in ids]
    assert np.bincount(batch.sources, batch.lengths).tolist() == LENGTHS


@pytest.mark.parametrize("capacity", [2**k + 1 for k in (2, 6, 7, 11, 12, 18)])
def test_a_capacity_just_over_a_power_of_two_packs(capacity):
    lengths = token_lengths(2000) * (capacity - 1) // 4096 + 1
    assert len(plan_packs(lengths, capacity)) <= 1.02 * lengths.sum() / capacity + 1


def test_megatrons_two_kinds_of_offsets():
    batch = pack_batch([[1] * 3, [2] * 5], align=4, multiple_of=4)
    assert np.append(0, batch.lengths.cumsum()).tolist() == [0, 3, 8]
    assert np.append(batch.starts, batch.values.size).tolist() == [0, 4, 12]
    assert batch.cu_seqlens()[0].tolist() == [0, 3, 4, 9, 12]
