"""The objects of stored format 2. Run under release 874fced, this wrote data/format_2."""

import json
import pickle
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

import tensorfill
from tensorfill import BatchSampler, Collator, Field, Ragged, pack_batch, pad_batch

ROWS = [[1, 2, 3], [4], [], [5, 6, 7, 8, 9]]
DOCUMENTS = [[[1, 2, 3], [4]], [], [[5]]]
LENGTHS = [number * 37 % 61 for number in range(90)]
SAMPLERS = {
    "padded": {"multiple_of": 4, "seed": 5},
    "packed": {"packed": True, "max_items": 6},
    "ranked": {"rank": 1, "world_size": 3, "buckets": [16, 64]},
    "dropping": {"rank": 0, "world_size": 4, "drop_last": True, "shuffle": False},
}


def batches():
    return {
        "padded": pad_batch(ROWS, -1, side="center", max_length=4, too_long="keep_end"),
        "packed": pack_batch(ROWS, -1, length=4, too_long="split", like="torch"),
        "nested": pad_batch(DOCUMENTS, axis=(0, 1), side=("right", "left")),
    }


def sampler(name):
    return BatchSampler(LENGTHS, 200, **SAMPLERS[name])


def write(folder):
    tokenizer = SimpleNamespace(pad_token_id=9, padding_side="right")
    field = Field(-100, "int16", side="left", optional=True)
    resumed = sampler("ranked")
    resumed.set_epoch(3, skip=2)
    stored = {
        **{f"batch_{name}": batch for name, batch in batches().items()},
        "ragged": Ragged(torch.arange(5), [[0, 1, 3], [0, 2, 2, 5]]),
        "values": [tensorfill.LOWEST, tensorfill.HIGHEST, tensorfill.Quantized(1.5, scale=0.5)],
        "field": field,
        "collator": Collator(
            {"ids": 0, "tags": field, "boxes": Field(combine="concatenate")},
            masks={"mask": "ids"},
            multiple_of=np.int64(2),
        ),
        "sampler": resumed,
        "padding_collator": tensorfill.huggingface.PaddingCollator(
            tokenizer, labels_from_inputs=True, multiple_of=4
        ),
        # That release had no argument for the model.
        "packing_collator": tensorfill.huggingface.PackingCollator(
            pad_token_id=9, length=4, position_start=2
        ),
    }
    for name, value in stored.items():
        (folder / f"{name}.pkl").write_bytes(pickle.dumps(value))
    orders = {}
    for name in SAMPLERS:
        made = sampler(name)
        orders[name] = [made.set_epoch(epoch) or list(made) for epoch in range(3)]
    (folder / "sampler_orders.json").write_text(json.dumps(orders) + "\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
