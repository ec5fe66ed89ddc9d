"""Keeping padding out of the loss of a model that points at the span of an answer."""

import contextlib
from collections.abc import Mapping
from typing import Any

from tensorfill._huggingface.models import Model, core_of
from tensorfill._imports import load
from tensorfill._types import Tensor


def hiding_padding(
    model: Model, inputs: Mapping[str, Any]
) -> contextlib.AbstractContextManager[object]:
    """Such a model takes a softmax over a whole row, so the pads get the lowest score meanwhile."""
    head, mask = getattr(core_of(model), "qa_outputs", None), inputs.get("attention_mask")
    if head is None or mask is None or mask.ndim != 2:
        return contextlib.nullcontext()

    def hide(module: Any, arguments: Any, scores: Tensor) -> Tensor:
        is_pad = (mask == 0).to(scores.device)[..., None]
        return scores.masked_fill(is_pad, load("torch").finfo(scores.dtype).min)

    handle: contextlib.AbstractContextManager[object] = head.register_forward_hook(hide)
    return handle
