"""Tiny models of transformers with random weights, and the oracle: each sample run alone."""

import copy

import tokenizers
import torch
import transformers

VOCABULARY = 128
# Longer than the check's samples, and shorter than the documents below.
WINDOW = 13
LENGTHS = (21, 6, 17, 1, 9)

_SIZES = {
    **dict.fromkeys(["hidden_size", "d_model", "n_embd", "n_embed", "dim", "emb_dim"], 32),
    **dict.fromkeys(["word_embed_proj_dim", "embedding_size", "embedding_dim", "lru_width"], 32),
    **dict.fromkeys(["intermediate_size", "ffn_dim", "d_ff", "dff", "n_inner", "hidden_dim"], 32),
    **dict.fromkeys(["ffn_hidden_size", "encoder_ffn_dim", "decoder_ffn_dim", "d_inner"], 32),
    **dict.fromkeys(["moe_intermediate_size", "shared_expert_intermediate_size"], 16),
    **dict.fromkeys(["shared_intermediate_size", "expert_ffn_hidden_size"], 16),
    **dict.fromkeys(["intermediate_size_mlp", "moe_shared_expert_intermediate_size"], 16),
    **dict.fromkeys(["num_attention_heads", "n_head", "n_heads", "num_key_value_heads"], 2),
    **dict.fromkeys(["encoder_attention_heads", "decoder_attention_heads", "attention_heads"], 2),
    **dict.fromkeys(["num_heads", "linear_num_key_heads", "linear_num_value_heads"], 2),
    **dict.fromkeys(
        ["head_dim", "d_kv", "d_head", "v_head_dim", "kv_lora_rank", "q_lora_rank"], 16
    ),
    **dict.fromkeys(["linear_key_head_dim", "linear_value_head_dim", "mamba_d_head"], 16),
    **dict.fromkeys(["qk_rope_head_dim", "qk_nope_head_dim", "rotary_dim", "mamba_d_state"], 8),
    **dict.fromkeys(["state_size", "ssm_state_size", "mamba_chunk_size", "chunk_size"], 8),
    **dict.fromkeys(["num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts"], 4),
    **dict.fromkeys(["num_experts_per_tok", "moe_topk", "moe_k"], 2),
    **dict.fromkeys(["n_group", "topk_group", "n_groups", "mamba_n_groups"], 1),
    **dict.fromkeys(["sliding_window", "attention_chunk_size", "window_size"], WINDOW),
    **dict.fromkeys(["attention_window_size", "keep_window_size", "index_topk"], WINDOW),
    **dict.fromkeys(["vocab_size", "vocab_size_per_layer_input"], VOCABULARY),
    **dict.fromkeys(["max_position_embeddings", "n_positions"], 128),
    "mamba_n_heads": 4,
    "hidden_size_per_layer_input": 8,
    "initializer_range": 0.2,
}
# Some families have no default for these.
_SET = ("num_key_value_heads", "head_dim", "num_experts_per_tok", "n_routed_experts", "n_group")
_SET += ("topk_group",)
_DEPTHS = ("num_hidden_layers", "n_layer", "n_layers", "num_layers", "encoder_layers")
_DEPTHS += ("decoder_layers", "num_decoder_layers")


def _small_settings(defaults, depth):
    """Return what shrinks a config with these defaults, keeping each kind of its layers."""
    settings, layers = {}, next((defaults[x] for x in _DEPTHS if x in defaults), None)
    kinds = defaults.get("layer_types") or defaults.get("layers_block_type") or []
    firsts = sorted({kinds.index(each) for each in kinds})
    kept = sorted([*firsts, *[at for at in range(depth + len(firsts)) if at not in firsts]][:depth])
    for name, value in defaults.items():
        if isinstance(value, dict) and name.endswith("_config") and "model_type" in value:
            settings[name] = _small_settings(value, depth) | {"model_type": value["model_type"]}
        elif name in _DEPTHS and isinstance(value, int):
            settings[name] = depth
        elif name in _SIZES and (
            isinstance(value, int | float) or (value is None and name in _SET)
        ):
            settings[name] = _SIZES[name]
        elif isinstance(value, list) and len(value) == layers and layers > depth:
            settings[name] = [value[at] for at in kept]
        elif name.endswith("_token_id") and isinstance(value, int | list):
            settings[name] = {"pad_token_id": 1, "bos_token_id": 0}.get(name, 2)
        elif "drop" in name and isinstance(value, float):
            settings[name] = 0.0
    if "qk_rope_head_dim" in settings and "head_dim" in settings:
        settings["head_dim"] = settings["qk_rope_head_dim"]
    return settings


def tiny_config(family, depth=2, **settings):
    defaults = transformers.AutoConfig.for_model(family).to_dict()
    return transformers.AutoConfig.for_model(family, **_small_settings(defaults, depth) | settings)


def tiny(family, head="ForCausalLM", attention=None, depth=2, **settings):
    """Return a seeded model of the family in `eval` mode, with no dropout."""
    config = tiny_config(family, depth, **settings)
    if head == "ForCausalLM" and hasattr(config, "is_decoder"):
        config.is_decoder = True
    kind = getattr(transformers, f"AutoModel{head}")
    with torch.device("meta"):
        size = kind.from_config(copy.deepcopy(config)).num_parameters()
    assert size < 20_000_000, f"{family} does not build small"
    torch.manual_seed(0)
    return kind.from_config(config, attn_implementation=attention).eval()


def documents(lengths=LENGTHS, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randint(5, VOCABULARY, (size,), generator=generator).tolist() for size in lengths]


def word_tokenizer(**settings):
    vocabulary = {"<s>": 0, "<pad>": 1, "</s>": 2} | {f"w{at}": at for at in range(3, VOCABULARY)}
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token="w3"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, **{"pad_token": "<pad>", "eos_token": "</s>", **settings}
    )


def outputs_alone(model, items):
    return [model(input_ids=torch.tensor([ids]))[0][0] for ids in items]


def loss_alone(model, samples):
    """Return the mean loss of all labelled tokens of a causal model, with one sample at a time."""
    total, count = 0, 0
    for sample in samples:
        ids = torch.tensor(sample["input_ids"])
        labels = torch.tensor(sample.get("labels", sample["input_ids"]))[1:]
        logits = model(input_ids=ids[None]).logits[0, :-1].float()
        total = total + torch.nn.functional.cross_entropy(logits, labels, reduction="sum")
        count += int((labels != -100).sum())
    return total / count
