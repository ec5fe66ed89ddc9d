"""For one model, compares each way of batching with its samples run alone."""

import torch

import tensorfill
from support.models import documents, outputs_alone
from tensorfill.huggingface import PackingCollator, model_inputs

EQUAL, REFUSED = "equal", "refused"


def _error(found, expected):
    pairs = zip(found, expected, strict=True)
    errors = torch.cat([(a.float() - b.float()).norm(dim=-1) for a, b in pairs])
    size = torch.cat(expected).float().norm(dim=-1).mean()
    return float((errors.max() if expected[0].dtype is torch.float32 else errors.median()) / size)


def _verdict(model, items, batch, make_inputs):
    try:
        inputs = make_inputs()
    except tensorfill.UnsupportedError:
        return REFUSED
    inputs.pop("labels", None)
    outputs = model(**inputs)[0]
    outputs = outputs.reshape(*batch.values.shape, -1)
    error = _error(batch.unpad(outputs), outputs_alone(model, items))
    return (
        EQUAL if error < (1e-3 if outputs.dtype is torch.float32 else 5e-2) else f"off by {error}"
    )


@torch.no_grad()
def verdicts(model):
    """Return for each way of batching whether it equals alone or is refused, or else its error."""
    items = documents()
    samples = [{"input_ids": ids} for ids in items]
    branches = [items[0][:8] + ids for ids in items[1:]]
    batches = {
        "one row": tensorfill.pack_batch(items, 1, like="torch"),
        "rows": tensorfill.pack_batch(items, 1, length=24, like="torch"),
        "right": tensorfill.pad_batch(items, 1, like="torch"),
        "left": tensorfill.pad_batch(items, 1, side="left", like="torch"),
        "prefixes": tensorfill.merge_prefixes(branches, 1, like="torch"),
    }
    found = {
        name: _verdict(
            model,
            branches if name == "prefixes" else items,
            each,
            lambda x=each: model_inputs(model, x),
        )
        for name, each in batches.items()
    }
    collate = lambda: PackingCollator(model, pad_token_id=1, length=24)(samples)  # noqa: E731
    return found | {"collator": _verdict(model, items, batches["rows"], collate)}


@torch.no_grad()
def is_right_unchecked(model):
    """Whether the keys of a collator without a model give each sample what it gets alone."""
    items = documents()
    batch = tensorfill.pack_batch(items, like="torch")
    collate = lambda: PackingCollator(None)([{"input_ids": ids} for ids in items])  # noqa: E731
    try:
        model(**collate())  # Its loss must run too.
        return _verdict(model, items, batch, collate) == EQUAL
    except Exception:
        return False
