"""Every family of transformers that builds small equals its samples alone, or is refused."""

import pytest
import torch
from support.family_sweep import EQUAL, REFUSED, is_right_unchecked, verdicts
from support.models import tiny
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

pytestmark = [pytest.mark.release, pytest.mark.unsanitized, pytest.mark.usefixtures("one_thread")]

# What these need, beyond smaller sizes, to build with each kind of their layers.
SETTINGS = {
    "bamba": {"attn_layer_indices": [1]},
    "dbrx": {
        "attn_config": {"rope_theta": 1e4, "kv_n_heads": 2, "clip_qkv": 8.0},
        "ffn_config": {"ffn_hidden_size": 32, "hidden_size": 32},
    },
    # Under SDPA it is not causal alone. Random weights tie in its choice of keys, so it keeps all.
    "doge": {"attention": "eager", "keep_window_size": 128},
    "dory": {"use_cache": False},
    "dots1": {"n_shared_experts": 1},
    "esm": {"vocab_size": 128, "pad_token_id": 1},
    "falcon_h1": {"mamba_d_ssm": 64},
    "gemma3n_text": {"num_kv_shared_layers": 0},
    "granitemoehybrid": {"layer_types": ["mamba", "attention"]},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1, "use_mamba_kernels": False},
    "kimi_linear": {"num_experts_per_token": 2},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"], "num_dense_layers": 1},
    "mamba2": {"num_heads": 4},
    "mimo_v2_flash": {"num_key_value_heads": 1},
    "recurrent_gemma": {"depth": 3},
    "reformer": {"axial_pos_embds": False, "attn_layers": ["local", "local"]},
    "xlstm": {"qk_dim_factor": 1.0, "hidden_size": 128, "embedding_dim": 128},
    "xmod": {"default_language": "en_XX"},
    "zamba": {"depth": 4, "tie_word_embeddings": False},
    "zaya": {"num_experts_per_tok": 1},
}
# These take other inputs than ids, need another package, or have sizes that depend on each other.
NOT_BUILT = {"bailing_hybrid", "blt", "cohere_compass_text", "dots3_note", "dots3_note_text"}
NOT_BUILT |= {"gemma3n", "gemma4_assistant", "gemma4_unified_assistant", "kolibri1_1", "musicgen"}
NOT_BUILT |= {"musicgen_melody", "qwen4_exp", "qwen4_exp_text"}
ENCODERS = ["albert", "bert", "camembert", "convbert", "deberta", "deberta-v2", "distilbert"]
ENCODERS += ["electra", "ernie", "esm", "eurobert", "fnet", "modernbert", "mpnet", "nomic_bert"]
ENCODERS += ["roberta", "roformer", "xlm-roberta"]
# Transformers' own mask does not hide the padding from these.
SEES_PADDING = {"cpmant", "prophetnet", "convbert", "fnet"}

CAUSAL = sorted(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.keys() - NOT_BUILT)
CASES = [*((each, "ForCausalLM") for each in CAUSAL), *((each, "") for each in ENCODERS)]


@pytest.mark.parametrize(("family", "head"), CASES)
def test_families(family, head):
    model = tiny(family, head, **SETTINGS.get(family, {}))
    found = verdicts(model)
    assert (found["right"] != EQUAL) == (family in SEES_PADDING)
    if family in SEES_PADDING:
        del found["right"], found["left"]
    assert set(found.values()) <= {EQUAL, REFUSED}, found
    if found["collator"] == REFUSED:
        assert not is_right_unchecked(model)
    else:  # Rounding is no reason to refuse.
        assert verdicts(model.to(torch.bfloat16))["collator"] != REFUSED
