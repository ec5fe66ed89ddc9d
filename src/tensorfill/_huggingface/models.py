"""What can be read from a model of transformers without running it."""

import inspect
from typing import Any, TypeAlias

from tensorfill._errors import UnsupportedError, a_type
from tensorfill._imports import is_instance

# A torch module: a model of transformers, perhaps inside PEFT, torch.compile or DDP.
Model: TypeAlias = Any


def without_replicas(model: Model) -> Model:
    """Return the model out of DDP, whose every call would wait for the other processes."""
    if not is_instance(model, "torch.nn:Module"):
        raise UnsupportedError(f"model is {a_type(model)}", "give a model of transformers")
    is_wrapper = (f"torch.nn.parallel:{name}DataParallel" for name in ("", "Distributed"))
    return model.module if any(is_instance(model, each) for each in is_wrapper) else model


def core_of(model: Model) -> Model:
    """Return the outermost model of transformers inside any wrappers."""
    modules = model.modules() if is_instance(model, "torch.nn:Module") else ()
    return next((each for each in modules if hasattr(type(each), "config_class")), model)


def text_config(model: Model) -> Any:
    config: Any = getattr(core_of(model), "config", None)
    return config.get_text_config() if hasattr(config, "get_text_config") else config


def setting(model: Model, name: str, default: Any = None) -> Any:
    """Return a value of the model's config, or of the config of its language model."""
    for config in (text_config(model), getattr(core_of(model), "config", None)):
        if (value := getattr(config, name, None)) is not None:
            return value
    return default


def attention_of(model: Model) -> str:
    """Return the name of the attention. Transformers keeps it only under this private name."""
    return str(setting(model, "_attn_implementation", "eager"))


def _parameters(model: Model) -> list[inspect.Parameter]:
    # The method of the class is asked, because trainers put wrappers on the instance.
    method = getattr(type(model), "forward", None)
    return [] if method is None else list(inspect.signature(method).parameters.values())[1:]


def is_closed_wrapper(model: Model) -> bool:
    """Whether this is a user's own module around the model, which takes only what it names."""
    kinds = {each.kind for each in _parameters(model)}
    is_open = inspect.Parameter.VAR_KEYWORD in kinds or inspect.Parameter.VAR_POSITIONAL in kinds
    return not is_open and core_of(model) is not model


def forward_names(model: Model) -> frozenset[str]:
    """Return the inputs that the model's `forward` names."""
    found = _parameters(model) + ([] if is_closed_wrapper(model) else _parameters(core_of(model)))
    return frozenset(x.name for x in found if x.kind not in (x.VAR_KEYWORD, x.VAR_POSITIONAL))


def takes_any_keyword(model: Model) -> bool:
    is_open = any(each.kind is each.VAR_KEYWORD for each in _parameters(core_of(model)))
    return is_open and not is_closed_wrapper(model)


def is_encoder_decoder(model: Model) -> bool:
    return bool(getattr(getattr(core_of(model), "config", None), "is_encoder_decoder", False))


def predicts_next_tokens(model: Model) -> bool:
    """Whether this is a causal language model, whose labels are its own ids."""
    can_generate = getattr(core_of(model), "can_generate", None)
    is_masked = "MaskedLM" in type(core_of(model)).__name__
    return bool(can_generate and can_generate() and not (is_masked or is_encoder_decoder(model)))


def position_start(model: Model) -> int:
    """Return a sample's first position. RoBERTa's kind keeps the lower ones for padding."""
    for module in model.modules() if is_instance(model, "torch.nn:Module") else ():
        table = getattr(module, "position_embeddings", None)
        if (padding := getattr(table, "padding_idx", None)) is not None:
            is_kept = getattr(module, "padding_idx", None) == padding
            return int(padding) + 1 if is_kept else 0
    return 0


def position_count(model: Model) -> int | None:
    """Return how many positions a sequence can have before the model fails or rescales them."""
    rope = setting(model, "rope_parameters", {})
    counts = [
        setting(model, "max_position_embeddings"),
        rope.get("original_max_position_embeddings") if isinstance(rope, dict) else None,
    ]
    known = [each for each in counts if isinstance(each, int) and each > 0]
    return max(min(known) - position_start(model), 1) if known else None


def pure_pad_id(tokens: Any) -> int | None:
    """Return the pad id of a tokenizer or a config, if no text begins or ends with that id."""
    if not hasattr(tokens, "eos_token_id"):
        return None
    ends = [getattr(tokens, name, None) for name in ("bos_token_id", "eos_token_id")]
    others = [x for each in ends for x in (each if isinstance(each, list | tuple) else [each])]
    pad_id: int | None = getattr(tokens, "pad_token_id", None)
    return None if pad_id in others else pad_id
