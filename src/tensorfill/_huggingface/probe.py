"""Running a model on a few tokens, and comparing what it gives, without changing it."""

import contextlib
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from tensorfill._huggingface.models import (
    Model,
    attention_of,
    core_of,
    forward_names,
    setting,
    takes_any_keyword,
    text_config,
)
from tensorfill._types import Tensor

# A window of thousands of tokens cannot show in a few, so the model gets this one for a moment.
_SHORT_WINDOWS = {"sliding_window": 3, "attention_chunk_size": 4}
# How far outputs may differ by rounding, as a share of their size.
_SINGLE_TOLERANCE, _HALF_TOLERANCE = 1e-3, 6e-2
_HALF_DTYPES = (torch.float16, torch.bfloat16)


class Probe:
    """Runs a model. Use it inside `probing`."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.device = device_of(model)
        self.takes_any_keyword = takes_any_keyword(model)
        self.has_cache = self.takes_any_keyword or "use_cache" in forward_names(model)
        self.is_half = self.device.type == "cuda" and (
            torch.get_float32_matmul_precision() != "highest"
        )

    def tokens(self, count: int) -> list[int]:
        """Return ordinary ids: none that pads, ends a text or stands for an image."""
        size = setting(self.model, "vocab_size", 32)
        special: set[int | None] = set()
        for config in (text_config(self.model), getattr(core_of(self.model), "config", None)):
            for name, value in getattr(config, "__dict__", {}).items():
                if name.endswith(("token_id", "token_index")):
                    special.update(value if isinstance(value, list | tuple) else [value])
        first = min(size // 4, 1000)
        usable = [each for each in range(first, min(size, first + 97)) if each not in special]
        return [usable[at % len(usable)] for at in range(count)]

    def alone(self, ids: list[int]) -> dict[str, Any]:
        inputs = {"input_ids": torch.tensor([ids], device=self.device)}
        return inputs | ({"use_cache": False} if self.has_cache else {})

    def run(self, inputs: dict[str, Any]) -> Tensor:
        """Return the model's first output, such as its logits."""
        outputs = self.model(**inputs)
        found = [outputs] if torch.is_tensor(outputs) else outputs
        parts = found.values() if hasattr(found, "values") else found
        return next(each for each in parts if torch.is_tensor(each) and each.ndim).float()

    def loss(self, ids: list[int], labels: list[int]) -> float:
        outputs = self.model(**self.alone(ids), labels=torch.tensor([labels], device=self.device))
        return float(outputs["loss"] if hasattr(outputs, "keys") else outputs[0])

    def difference(self, found: Tensor, expected: Tensor) -> float:
        """Return how far outputs for the same tokens are apart, as a share of their size."""
        found, expected = (each.reshape(len(each), -1) for each in (found, expected))
        is_equal = (found == expected) | (found.isnan() & expected.isnan())
        errors = torch.where(is_equal, 0, found - expected).norm(dim=1)
        errors /= expected.nan_to_num(0, 0, 0).norm(dim=1).mean().clamp(min=1e-30)
        # In half precision, rounding can send a single token to another expert.
        return float(errors.quantile(0.75) if self.is_half else errors.max())

    def is_close(self, found: Tensor, expected: Tensor) -> bool:
        tolerance = _HALF_TOLERANCE if self.is_half else _SINGLE_TOLERANCE
        return self.difference(found, expected) <= tolerance

    def depends_on(
        self, inputs: dict[str, Any], outputs: Tensor, changed: Tensor, watched: Tensor
    ) -> bool:
        """Whether the outputs at `watched` depend on the tokens at `changed`, which are masks."""
        ids = inputs["input_ids"]
        others = torch.tensor(self.tokens(64)[-ids.numel() :], device=ids.device).view_as(ids)
        after = self.run(inputs | {"input_ids": torch.where(changed, others, ids)})
        if not self.is_close(after[watched], outputs[watched]):
            return True
        if not self.is_half and torch.equal(after[watched], outputs[watched]):
            return False
        # Rounding can hide a faint leak, or look like one. A gradient is exactly zero without one.
        gradient = self._gradient(inputs, watched)
        return gradient is not None and bool(gradient[changed].max() > 1e-9 * gradient.max())

    def _gradient(self, inputs: dict[str, Any], watched: Tensor) -> Tensor | None:
        """Return how much each token's embedding moves the outputs, or None without a backward."""
        embedded = []

        def watch(module: Any, arguments: Any, output: Tensor) -> Tensor:
            embedded.append(output.detach().requires_grad_())
            return embedded[-1].clone()

        try:
            with core_of(self.model).get_input_embeddings().register_forward_hook(watch):  # noqa: SIM117
                with torch.enable_grad():
                    total = self.run(inputs)[watched].nan_to_num(0, 0, 0).square().sum()
                    (gradient,) = torch.autograd.grad(total, embedded[0])
            return gradient.float().abs().reshape(*watched.shape, -1).amax(-1)
        except Exception:  # Some kernels and quantized layers have only a forward pass.
            return None


def device_of(model: Model) -> Any:
    """Return where the model takes its ids."""
    return next((each.device for each in model.parameters()), torch.device("cpu"))


@contextlib.contextmanager
def probing(model: Model) -> Iterator[Probe]:
    """Put the model in `eval` mode with short windows, and afterwards restore all that changed."""
    probe, config = Probe(model), text_config(model)
    modes = [(module, module.training) for module in model.modules()]
    settings = dict(getattr(config, "__dict__", {}))
    states = random.getstate(), np.random.get_state()

    def note_dtype(module: Any, arguments: Any, output: Any) -> None:
        probe.is_half |= torch.is_tensor(output) and output.dtype in _HALF_DTYPES

    with contextlib.ExitStack() as stack:
        is_on_cpu = probe.device.type in ("cpu", "meta")
        devices = [] if is_on_cpu else [probe.device]
        kind = "cuda" if is_on_cpu else probe.device.type
        stack.enter_context(torch.random.fork_rng(devices, device_type=kind))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.no_grad())
        if "flex" not in attention_of(model):
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        # A model of float32 may compute in half precision under autocast, so its layers are asked.
        for module, _ in modes:
            if getattr(getattr(module, "weight", None), "ndim", 0) == 2:
                stack.enter_context(module.register_forward_hook(note_dtype))
        try:
            model.eval()
            for name, size in _SHORT_WINDOWS.items():
                if isinstance(own := getattr(config, name, None), int) and own > size:
                    setattr(config, name, size)
            yield probe
        finally:
            getattr(config, "__dict__", {}).update(settings)
            for module, is_training in modes:
                module.training = is_training
            random.setstate(states[0])
            np.random.set_state(states[1])
