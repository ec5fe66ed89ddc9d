"""merge_prefixes against a trie that is built by brute force, as a set of prefixes."""

import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.attention.flex_attention import create_block_mask, create_mask, flex_attention

import tensorfill
from tensorfill._geometry.blocks import bytes_of_blocks

PAD = -7
WINDOWS = st.none() | st.integers(1, 8)


@st.composite
def families(draw):
    """Items that each go on from some point of an earlier one."""
    items = []
    for _ in range(draw(st.integers(0, 10))):
        trunk = draw(st.sampled_from(items)) if items else []
        own = draw(st.lists(st.integers(0, 2), max_size=7))
        items.append(trunk[: draw(st.integers(0, len(trunk)))] + own)
    spare = draw(st.none() | st.integers(0, 10))
    length = None if spare is None else max([1, *map(len, items)]) + spare
    return items, {"length": length, "multiple_of": draw(st.sampled_from([1, 1, 4]))}


def prefixes_of(items):
    return {tuple(item[:end]) for item in items for end in range(1, len(item) + 1)}


def prefix_at_each_place(batch, items):
    """The prefix that ends at each place, or None for padding. No place serves two."""
    rows, size = batch.values.shape
    found = [None] * (rows * size)
    for item, places in zip(items, batch.places, strict=True):
        assert len(places) == len(item)
        assert len(set(places // size)) <= 1
        for depth, place in enumerate(places):
            assert found[place] in (None, tuple(item[: depth + 1]))
            found[place] = tuple(item[: depth + 1])
    return [found[row * size : (row + 1) * size] for row in range(rows)]


def brute_force_mask(batch, items, window):
    def sees(query, key):
        is_ancestor = query and key and query[: len(key)] == key
        return bool(is_ancestor) and (window is None or len(query) - len(key) < window)

    rows, size = batch.values.shape
    table = [[[sees(q, k) for k in row] for q in row] for row in prefix_at_each_place(batch, items)]
    return np.array(table, bool).reshape(rows, 1, size, size) | np.eye(size, dtype=bool)


@given(families())
def test_each_row_stores_each_of_its_prefixes_once(family):
    items, options = family
    batch = tensorfill.merge_prefixes(items, PAD, **options)
    rows = prefix_at_each_place(batch, items)
    assert batch.values.tolist() == [[x[-1] if x else PAD for x in row] for row in rows]
    assert batch.mask().tolist() == [[x is not None for x in row] for row in rows]
    positions = [[len(x) + 2 if x else 0 for x in row] for row in rows]
    assert batch.positions(start=3).tolist() == positions
    assert batch.positions().tolist() == [[max(x - 3, 0) for x in row] for row in positions]
    assert [each.tolist() for each in batch.unpad()] == items
    assert batch.lengths.tolist() == list(map(len, items))
    stored = [[x for x in row if x] for row in rows]
    for row, real in zip(rows, stored, strict=True):
        assert row[: len(real)] == real
        assert len(set(real)) == len(real) <= (options["length"] or len(row))
    total = sum(map(len, items))
    assert f"saves {total - sum(map(len, stored))} of {total} tokens" in repr(batch)
    size = options["length"] or len(prefixes_of(items))
    assert batch.values.shape[1] == size + -size % options["multiple_of"]
    assert all(stored) if options["length"] else len(rows) == 1


@given(families())
def test_one_row_is_depth_first_in_order_of_first_appearance(family):
    items, _ = family
    first_item = {
        x: at for at, item in reversed(list(enumerate(items))) for x in prefixes_of([item])
    }
    expected = sorted(first_item, key=lambda x: [first_item[x[: n + 1]] for n in range(len(x))])
    assert prefix_at_each_place(tensorfill.merge_prefixes(items), items) == [expected]


@given(families())
def test_a_branch_that_fits_a_row_is_in_one_row(family):
    items, options = family
    batch = tensorfill.merge_prefixes(items, **options)
    stored = [x for row in prefix_at_each_place(batch, items) for x in row]
    for prefix in prefixes_of(items):
        branch = [item for item in items if tuple(item[: len(prefix)]) == prefix]
        if len(prefixes_of(branch)) <= (options["length"] or np.inf):
            assert stored.count(prefix) == 1


def test_branches_of_one_system_prompt_share_it_within_each_row():
    system = [1] * 500
    items = [system + [q] * 100 + [a] * 50 for a in (2, 3, 4) for q in range(10, 18)]
    batch = tensorfill.merge_prefixes(items, length=1000)
    assert batch.values.shape == (4, 1000)
    assert batch.mask().all()


@given(families(), WINDOWS)
def test_dense_masks(family, window):
    items, options = family
    batch = tensorfill.merge_prefixes(items, **options)
    expected = brute_force_mask(batch, items, window)
    np.testing.assert_array_equal(batch.attention_mask(window=window), expected, strict=True)
    additive = batch.attention_mask("float16", window=window, keep=-0.0, pad=tensorfill.LOWEST)
    assert additive.tobytes() == np.where(expected, -0.0, -65504).astype("float16").tobytes()


@given(families(), WINDOWS)
def test_dense_masks_that_a_framework_computes(family, window):
    items, options = family
    expected = brute_force_mask(tensorfill.merge_prefixes(items, **options), items, window)
    batch = tensorfill.merge_prefixes(items, like="torch", **options)

    def masked(scores):  # Under vmap, torch's own operators must make the mask.
        return scores + batch.attention_mask(torch.float32, window=window, keep=2, pad=-3)

    found = torch.vmap(masked)(torch.zeros(1))[0]
    np.testing.assert_array_equal(found.numpy(), np.where(expected, 2, -3))


def chosen_blocks(mask):
    tables = []
    for name in ("kv", "full_kv", "q", "full_q"):
        counts, numbers = getattr(mask, f"{name}_num_blocks"), getattr(mask, f"{name}_indices")
        pairs = zip(counts.flatten().tolist(), numbers.flatten(0, 2).tolist(), strict=True)
        tables.append([row[:count] for count, row in pairs])
    return tables


@given(families().filter(lambda family: any(family[0])), WINDOWS, st.integers(1, 5))
def test_block_masks_are_those_of_create_block_mask(family, window, side):
    items, options = family
    batch = tensorfill.merge_prefixes(items, **options)
    dense = torch.from_numpy(brute_force_mask(batch, items, window))
    rows, _, size, _ = dense.shape
    expected = create_block_mask(
        lambda row, head, query, key: dense[row, 0, query, key], rows, 1, size, size, "cpu", side
    )
    found = batch.block_mask(window=window, block_size=side)
    assert found.shape == expected.shape
    assert chosen_blocks(found) == chosen_blocks(expected)
    assert torch.equal(create_mask(found.mask_mod, rows, 1, size, size, "cpu"), dense)


@pytest.mark.parametrize("seed", range(6))
def test_blocks_of_deep_tries_under_windows(seed):
    """Forks far up a long branch give blocks whose ancestors are seen, or missed, by one token."""
    random, items = np.random.default_rng(seed), [[]]
    for number in range(40):
        trunk = items[random.integers(len(items))]
        items.append(trunk[: random.integers(len(trunk) + 1)] + [number] * random.integers(1, 16))
    batch = tensorfill.merge_prefixes(items, length=160)
    for window in (1, 2, 3, 5, 9, 17):
        dense = batch.attention_mask(window=window)
        for side in (1, 2, 5, 16):
            blocks = dense.reshape(-1, 1, 160 // side, side, 160 // side, side).any((3, 5))
            found = batch.block_mask(window=window, block_size=side).to_dense()
            np.testing.assert_array_equal(found.numpy(), blocks)


def test_a_block_mask_takes_about_the_memory_that_its_guard_counts():
    batch = tensorfill.merge_prefixes([np.arange(16_000), np.arange(8_000) % 4_000])
    batch.block_mask()  # The first call imports, and finds the trie.
    tracemalloc.start()
    try:
        batch.block_mask(window=4096, block_size=16)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 1.3 * bytes_of_blocks(1, 20_000, 16)


@pytest.mark.release
@pytest.mark.slow
@pytest.mark.unsanitized
def test_compiled_flex_attention_gives_each_item_its_own_attention():
    """Only the compiled kernel skips blocks. The rows end inside one, and have padding."""
    prompts = [list(range(first, first + size)) for first, size in ((0, 270), (500, 40))]
    items = [prompt + [answer] * size for prompt in prompts for answer, size in ((1, 140), (2, 9))]
    batch, window = tensorfill.merge_prefixes(items, length=430), 260
    tables = torch.randn(3, 600, 16, generator=torch.Generator().manual_seed(0))

    def heads(ids, positions):
        return [(table[ids] + table[positions])[:, None] for table in tables]

    mask = batch.block_mask(window=window)
    assert mask.full_kv_num_blocks.any()
    found = torch.compile(flex_attention)(*heads(batch.values, batch.positions()), block_mask=mask)
    for item, own in zip(items, batch.unpad(found[:, 0]), strict=True):
        is_seen = tensorfill.causal_mask(len(item), window=window, like="torch")
        inputs = heads(np.array([item]), np.arange(len(item)))
        expected = torch.nn.functional.scaled_dot_product_attention(*inputs, is_seen)
        torch.testing.assert_close(own, expected[0, 0], atol=1e-4, rtol=0)
