"""Packed batches against TRL, transformers, flex_attention and a pretrained model."""

import datasets
import numpy as np
import pytest
import torch
import transformers
from support.layouts import BLOCK_LISTS, check_members, packed_layout
from support.packing import token_lengths
from support.strategies import same
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from transformers import masking_utils
from trl.data_utils import pack_dataset

from tensorfill import LOWEST, pack_batch, pad_batch
from tensorfill._bench import epoch

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized]

MODEL = "distilbert/distilgpt2"
TEXTS = [
    "The quick brown fox jumps over the lazy dog, and then it runs back into the forest.",
    "Hello",
    "Return the number of items in a container.",
    "It was the best of times, it was the worst of times.",
    "One two three",
]


def documents(lengths):
    random = np.random.default_rng(0)
    return [random.integers(1, 50_000, length).tolist() for length in lengths]


@pytest.mark.parametrize(("strategy", "too_long"), [("bfd", "keep_start"), ("bfd_split", "split")])
@pytest.mark.parametrize("length", [4, 33, 100])
def test_rows_equal_trls(strategy, too_long, length):
    dataset = datasets.Dataset.from_dict({"ids": documents(token_lengths(400, length) // 16)})
    theirs = pack_dataset(dataset, length, strategy, {"batch_size": None})[:]
    batch = pack_batch(dataset.data["ids"], length=length, too_long=too_long)
    assert [row[row > 0].tolist() for row in batch.values] == theirs["ids"]
    assert [np.bincount(row)[1:].tolist() for row in batch.segment_ids()] == theirs["seq_lengths"]


@pytest.mark.parametrize("layout", ["right", "left", "packed"])
@pytest.mark.parametrize("causal", [True, False])
@pytest.mark.parametrize("window", [None, 1, 4])
def test_masks_equal_transformers_on_real_queries(layout, causal, window):
    items = documents([9, 3, 14, 1, 6, 6, 2])
    if window is None:
        rules = masking_utils.bidirectional_mask_function, masking_utils.causal_mask_function
    else:
        # Its window counts the query only if it is causal.
        rules = (
            masking_utils.sliding_window_bidirectional_mask_function(window - 1),
            masking_utils.sliding_window_causal_mask_function(window),
        )
    rule = rules[causal]
    if layout == "packed":
        batch = pack_batch(items, length=16, like="torch")
        found = masking_utils.find_packed_sequence_indices(batch.positions())
        rule = masking_utils.and_masks(rule, masking_utils.packed_sequence_mask_function(found))
    else:
        batch = pad_batch(items, side=layout, like="torch")
    (rows, size), is_real = batch.values.shape, batch.mask()
    given = {"mask_function": rule, "attention_mask": None if layout == "packed" else is_real}
    for theirs, ours in [
        (
            masking_utils.sdpa_mask(rows, size, size, allow_is_causal_skip=False, **given),
            batch.attention_mask(causal=causal, window=window),
        ),
        (
            masking_utils.eager_mask(rows, size, size, dtype=torch.float16, **given),
            batch.attention_mask("float16", causal=causal, window=window, keep=0, pad=LOWEST),
        ),
    ]:
        assert same(ours[:, 0][is_real].numpy(), theirs[:, 0][is_real].numpy())


@pytest.mark.filterwarnings("ignore:flex_attention called without torch.compile")
@pytest.mark.parametrize("rule", [{}, {"causal": False, "window": 300}], ids=str)
def test_flex_attention_takes_the_block_mask(rule):
    lengths = [500, 20, 130, 300, 128, 77]
    batch = pack_batch(documents(lengths), length=700, like="torch")
    ours, visible = batch.block_mask(**rule), packed_layout(lengths, 700).visible(**rule)
    visible = torch.from_numpy(visible)
    theirs = create_block_mask(lambda b, h, q, k: visible[b, h, q, k], 2, 1, 700, 700, "cpu")
    for name in BLOCK_LISTS:
        assert same(getattr(ours, name).numpy(), getattr(theirs, name).numpy()), name
    random = torch.Generator().manual_seed(0)
    inputs = [torch.randn(2, 2, 700, 16, generator=random) for _ in range(3)]
    expected = torch.nn.functional.scaled_dot_product_attention(*inputs, visible)
    # Only the compiled kernel reads the tables of blocks. Eager attention uses mask_mod alone.
    for attend in (flex_attention, torch.compile(flex_attention, dynamic=False)):
        torch.testing.assert_close(attend(*inputs, block_mask=ours), expected)


def test_a_packed_batchs_members_in_a_compiled_graph():
    def members(batch):
        masks = batch.mask(), batch.attention_mask(window=3), batch.segment_ids()
        return *masks, batch.positions(start=2), batch.lengths, batch.rows, batch.starts

    compiled = torch.compile(members, backend="aot_eager", fullgraph=True)
    for lengths in ([5, 2, 0, 3], [1, 6, 4, 4, 7]):
        batch = pack_batch(documents(lengths), length=8, like="torch")
        for traced, eager in zip(compiled(batch), members(batch), strict=True):
            assert same(traced.numpy(), eager.numpy())


def test_a_packed_batch_survives_a_round_trip_through_a_graphs_tensors():
    batch = pack_batch(documents([5, 2, 0, 3]), length=8, like="torch")
    values, ((axis, *columns),), packing, *rest = batch._to_parts()
    columns = [each if isinstance(each, int) else torch.tensor(each) for each in columns]
    parts = values, ((axis, *columns),), tuple(map(torch.tensor, packing)), *rest
    check_members(type(batch)._from_parts(parts), packed_layout([5, 2, 0, 3], 8))


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(MODEL)


@pytest.fixture(scope="module")
def model():
    return transformers.AutoModelForCausalLM.from_pretrained(MODEL).eval()


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@torch.no_grad()
def test_a_pretrained_model_gives_the_same_logits_packed_as_alone(model, tokenizer, attention):
    model.set_attn_implementation(attention)
    items = [torch.tensor(ids) for ids in tokenizer(TEXTS)["input_ids"]]
    alone = [model(item[None], labels=item[None]) for item in items]
    expected = torch.cat([output.logits[0] for output in alone])
    batch = pack_batch(items, tokenizer.eos_token_id, length=26)
    positions = batch.positions()
    labels = batch.values.masked_fill(positions == 0, -100)

    def run(**inputs):
        output = model(batch.values, position_ids=positions, labels=labels, **inputs)
        return torch.cat(batch.unpad(output.logits)), output.loss

    additive = batch.attention_mask(model.dtype, keep=0, pad=LOWEST)
    # One token alone predicts nothing, so its mean loss is NaN.
    total = sum(each.loss.nan_to_num() * (len(x) - 1) for each, x in zip(alone, items, strict=True))
    for inputs in ({"attention_mask": additive}, {"use_cache": False}):
        logits, loss = run(**inputs)
        torch.testing.assert_close(logits, expected, atol=1e-3, rtol=0)
        torch.testing.assert_close(loss, total / (len(expected) - len(items)), atol=1e-4, rtol=0)
    # A mask of the padding alone lets documents see each other, so the checks above can fail.
    assert (run(attention_mask=batch.mask())[0] - expected).abs().max() > 1


def test_the_epoch_benchmark_gives_every_way_the_same_work(tokenizer, monkeypatch):
    monkeypatch.setattr(epoch, "_docstrings", lambda: TEXTS * 4)
    config = transformers.GPT2Config(n_layer=1, n_head=1, n_embd=8, initializer_range=1.0)
    model = transformers.GPT2LMHeadModel(config)
    epochs = epoch.fine_tune(model, tokenizer, 16, 2, rounds=1)
    usual = epochs["defaults"]
    assert epochs["packed"].positions < usual.positions
    for each in epochs.values():
        assert sorted(each.labels) == sorted(usual.labels)
        assert len(each.labels) == each.tokens - 16
        assert each.steps <= usual.steps
        assert each.losses[1] != each.losses[0]
