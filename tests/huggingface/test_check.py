"""Every way of batching gives a model's outputs for each sample alone, or is refused."""

import copy
import gc
import pickle
import random
import weakref
from unittest import mock

import peft
import pytest
import torch
import transformers
from support.family_sweep import EQUAL, REFUSED, is_right_unchecked, verdicts
from support.models import WINDOW, documents, loss_alone, outputs_alone, tiny

from tensorfill import ShapeError, UnsupportedError, merge_prefixes, pack_batch, pad_batch
from tensorfill.huggingface import PackingCollator, model_inputs

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized, pytest.mark.usefixtures("one_thread")]

SAMPLES = [{"input_ids": ids} for ids in documents()]
PACKED = {"one row", "rows", "collator", "prefixes"}
# For each family and head, the ways of batching that it must refuse.
FAMILIES = {
    ("llama", "ForCausalLM"): set(),
    ("gpt2", "ForCausalLM"): set(),  # Learned positions.
    ("mistral", "ForCausalLM"): set(),  # One window.
    ("gemma2", "ForCausalLM"): set(),  # Layers with and without a window.
    ("mixtral", "ForCausalLM"): set(),  # Experts.
    ("roberta", "ForCausalLM"): set(),  # Positions start at 2.
    ("bloom", "ForCausalLM"): PACKED,  # It takes no positions.
    ("mamba", "ForCausalLM"): PACKED,  # Its state runs on.
    ("bart", "ForCausalLM"): PACKED | {"left"},  # It counts positions from the row's start.
    ("bert", "ForMaskedLM"): {"prefixes"},
    ("distilbert", ""): {"prefixes"},
    ("modernbert", ""): {"prefixes"},  # An encoder with a window.
}


def assert_refuses_only(model, refused):
    found = verdicts(model)
    assert found == {way: REFUSED if way in refused else EQUAL for way in found}


@pytest.mark.parametrize(("family", "head"), FAMILIES)
@pytest.mark.parametrize(("attention", "dtype"), [(None, "float32"), ("eager", "bfloat16")])
def test_a_dozen_families(family, head, attention, dtype):
    model = tiny(family, head, attention).to(getattr(torch, dtype))
    assert_refuses_only(model, FAMILIES[family, head])


@pytest.mark.parametrize("family", ["bloom", "mamba"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_faint_leak_is_seen(family, dtype):
    model = tiny(family, initializer_range=0.002).to(dtype)
    with pytest.raises(UnsupportedError, match=r"see each other; pad them.*PaddingCollator"):
        PackingCollator(model)


def test_the_oracle_sees_a_model_that_mixes():
    assert is_right_unchecked(tiny("llama"))
    assert not is_right_unchecked(tiny("bloom"))


def test_a_window_in_the_config_that_the_model_does_not_use():
    assert_refuses_only(tiny("llama", sliding_window=WINDOW), set())


def test_autocast_is_no_false_alarm():
    model = tiny("llama")
    forward = torch.autocast("cpu", torch.bfloat16)(model.forward)
    model.forward = lambda **inputs: (forward(**inputs).logits.float(),)
    assert "position_ids" in model_inputs(model, pack_batch(documents()))


def test_adapters():
    lora = peft.LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False)
    assert_refuses_only(peft.get_peft_model(tiny("llama"), lora).eval(), set())
    for kind in (peft.PromptTuningConfig, peft.PrefixTuningConfig):
        model = peft.get_peft_model(
            tiny("llama"), kind(task_type="CAUSAL_LM", num_virtual_tokens=3)
        )
        with pytest.raises(UnsupportedError, match="pad them"):
            PackingCollator(model)


def test_a_vision_language_model_on_text():
    rope = {"rope_type": "default", "mrope_section": [4, 2, 2], "rope_theta": 100.0}
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "vocab_size": 128}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2}
    config = transformers.Qwen2VLConfig(
        text_config={**sizes, **heads, "rope_parameters": rope, "initializer_range": 0.2},
        vision_config={"depth": 1, "embed_dim": 16, "hidden_size": 32, "num_heads": 2},
    )
    model = transformers.Qwen2VLForConditionalGeneration(config).eval()
    assert_refuses_only(model, set())
    with pytest.raises(UnsupportedError, match="field 'pixel_values': it is an input of the model"):
        PackingCollator(model)([SAMPLES[0] | {"pixel_values": torch.ones(4, 12)}])


@pytest.mark.parametrize(
    ("family", "head", "reason"),
    [
        ("t5", "ForSeq2SeqLM", "an encoder and a decoder"),
        ("llama", "ForSequenceClassification", "one output for each token"),
    ],
)
def test_models_without_an_output_for_each_input_token(family, head, reason):
    with pytest.raises(UnsupportedError, match=reason):
        PackingCollator(tiny(family, head))


@pytest.mark.parametrize("family", ["llama", "bert"])
def test_labels_that_are_not_shifted_keep_the_first(family):
    model = tiny(family, "ForTokenClassification")
    samples = [each | {"labels": [x % 2 for x in each["input_ids"]]} for each in SAMPLES]
    losses = [
        model(**{name: torch.tensor([x]) for name, x in each.items()}).loss for each in samples
    ]
    weights = torch.tensor([len(each["labels"]) for each in samples])
    expected = (torch.stack(losses) * weights).sum() / weights.sum()
    torch.testing.assert_close(model(**PackingCollator(model, length=24)(samples)).loss, expected)


def test_the_check_leaves_the_model_alone_and_is_remembered():
    model = tiny("mistral", attention_dropout=0.5).to(torch.bfloat16).train()
    model.lm_head.eval()
    model(input_ids=torch.tensor([[5, 6]])).logits.sum().backward()

    def state():
        tensors = [x.clone() for each in model.parameters() for x in (each, each.grad)]
        modes = [each.training for each in model.modules()]
        return [*tensors, torch.get_rng_state()], (modes, model.config.to_dict(), random.getstate())

    before, calls = state(), []
    hook = model.register_forward_pre_hook(lambda *_: calls.append(1))
    collate = PackingCollator(model)
    after, count = state(), len(calls)
    assert all(map(torch.equal, before[0], after[0]))
    assert before[1] == after[1]
    assert count <= 10
    PackingCollator(model, length=8), model_inputs(model, pack_batch(documents()))
    model_inputs(model, pad_batch(documents(), side="left"))
    assert len(calls) == count
    model.set_attn_implementation("eager")
    PackingCollator(model)
    assert len(calls) > count

    hook.remove()
    reference = weakref.ref(model)
    model = None
    gc.collect()
    assert reference() is None
    stored = pickle.dumps(collate)
    assert b"tensorfill._" not in stored
    torch.testing.assert_close(pickle.loads(stored)(SAMPLES), collate(SAMPLES))


def test_a_model_that_cannot_run_yet():
    model = tiny("llama")
    with pytest.raises(UnsupportedError, match=r"cannot run yet.*load its weights"):
        PackingCollator(copy.deepcopy(model).to("meta"))
    with mock.patch.object(model.model, "forward", side_effect=RuntimeError("needs a GPU")):  # noqa: SIM117
        with pytest.raises(UnsupportedError, match=r"cannot run yet.*needs a GPU.*its device"):
            PackingCollator(model)
    assert PackingCollator(model)(SAMPLES)["input_ids"].shape[0] == 1
    with pytest.raises(UnsupportedError, match="model is a str"):
        PackingCollator("gpt2")
    with pytest.raises(TypeError, match="model"):
        PackingCollator()


def test_a_position_start_is_checked_too():
    assert PackingCollator(tiny("roberta"))(SAMPLES)["position_ids"][0, 0] == 2
    with pytest.raises(UnsupportedError, match="leave position_start out"):
        PackingCollator(tiny("gpt2"), position_start=2)


def test_padding_longer_than_the_models_positions():
    model = tiny("gpt2", n_positions=24)
    batch = PackingCollator(model, length=120)(SAMPLES)
    torch.testing.assert_close(model(**batch).loss, loss_alone(model, SAMPLES))
    assert model(**model_inputs(model, pack_batch(documents(), length=120))).logits.shape[1] == 120


def test_a_routers_loss_sees_no_padding():
    model = tiny("mixtral", output_router_logits=True)
    padded, exact = (PackingCollator(model, length=size)(SAMPLES) for size in (64, None))
    assert padded["input_ids"].shape == exact["input_ids"].shape
    torch.testing.assert_close(model(**padded).aux_loss, model(**exact).aux_loss)


@pytest.mark.parametrize("family", ["llama", "gemma2"])
def test_shared_prefixes_have_the_gradient_of_the_items_alone(family):
    model, (prompt, *answers) = tiny(family), documents()
    items = [prompt + answer for answer in answers]
    batch = merge_prefixes(items, like="torch", length=40)
    shared = batch.unpad(model(**model_inputs(model, batch)).logits)
    gradients = [
        torch.autograd.grad(sum(x.log_softmax(-1)[:, 7].sum() for x in each), model.parameters())
        for each in (shared, outputs_alone(model, items))
    ]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-3)


def test_a_window_that_no_mask_can_hold_refuses_long_rows_of_prefixes():
    model = tiny("gpt_neo", attention_types=[[["global", "local"], 1]], window_size=30)
    with pytest.raises(UnsupportedError, match=r"window_size of 30.*length=30"):
        model_inputs(model, merge_prefixes(documents()))


def test_model_inputs_takes_any_kind_of_integers_and_nothing_else():
    model = tiny("llama")
    for make in (pad_batch, pack_batch, merge_prefixes):
        inputs = model_inputs(model, make(documents(), dtype="uint16"))
        assert inputs["input_ids"].dtype is torch.int64
        torch.testing.assert_close(inputs, model_inputs(model, make(documents(), like="torch")))
    with pytest.raises(UnsupportedError, match="give token ids"):
        model_inputs(model, pad_batch([[0.5]]))
    with pytest.raises(ShapeError, match="flat lists of ids"):
        model_inputs(model, pad_batch([[[1]]]))
    with pytest.raises(UnsupportedError, match="batch is a list"):
        model_inputs(model, [[1]])


def _attend(q, k, v, causal=False, softmax_scale=None, window_size=(-1, -1), **_):
    """What a flash kernel computes, for tensors of [..., tokens, heads, size]."""
    distances = torch.arange(q.shape[-3])[:, None] - torch.arange(k.shape[-3])
    mask = (distances >= 0) | (not causal)
    if window_size[0] >= 0:
        mask &= distances.abs() <= window_size[0]
    q, k, v = (each.transpose(-3, -2) for each in (q, k, v))
    attend = torch.nn.functional.scaled_dot_product_attention
    return attend(q, k, v, mask, scale=softmax_scale).transpose(-3, -2)


def _attend_each(
    q,
    k,
    v,
    cu_seqlens_q,
    cu_seqlens_k,
    max_seqlen_q=0,
    max_seqlen_k=0,
    causal=False,
    softmax_scale=None,
    window_size=(-1, -1),
):
    sizes = cu_seqlens_q.diff().tolist()
    assert max(sizes) <= max_seqlen_q
    parts = zip(*(each.split(sizes) for each in (q, k, v)), strict=True)
    return torch.cat([_attend(*each, causal, softmax_scale, window_size) for each in parts])


@pytest.fixture
def flash_model():
    """Transformers' own code for flash attention runs, and only the kernels are replaced."""
    flash = transformers.modeling_flash_attention_utils
    kernels = _attend, _attend_each, None, flash._pad_input, flash._unpad_input
    with (
        mock.patch.object(flash, "_lazy_imports", return_value=kernels),
        mock.patch.object(flash, "_loaded_implementation", None),
        mock.patch("transformers.integrations.flash_attention.get_target_dtype", return_value=None),
    ):
        model = tiny("mistral")
        model.config._attn_implementation = "flash_attention_2"
        yield model


def test_flash_attention(flash_model):
    assert_refuses_only(flash_model, {"prefixes"})
    assert "cu_seq_lens_q" in model_inputs(flash_model, pack_batch(documents(), length=24))


@pytest.mark.parametrize("length", [None, 24])
def test_flash_attention_behind_a_loader_that_slices_every_tensor(flash_model, length, tmp_path):
    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter(SAMPLES)

    arguments = transformers.TrainingArguments(
        tmp_path, max_steps=1, per_device_train_batch_size=len(SAMPLES), use_cpu=True
    )
    collate = PackingCollator(flash_model, length=length)
    (batch,) = transformers.Trainer(
        flash_model, arguments, collate, Stream()
    ).get_train_dataloader()
    torch.testing.assert_close(flash_model(**batch).loss, loss_alone(flash_model, SAMPLES))


@pytest.mark.release
def test_flex_attention():
    # Inductor's kernel for the CPU fails to compile once a mask's sizes have become dynamic.
    with torch.compiler.set_stance(force_backend="eager"):
        assert_refuses_only(tiny("mistral", attention="flex_attention", depth=1), set())
