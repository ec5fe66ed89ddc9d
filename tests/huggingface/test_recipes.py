"""The first step of each recipe in docs/training.md has the gradient of its samples alone."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from support.models import loss_alone
from torch.optim.optimizer import register_optimizer_step_post_hook

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized, pytest.mark.usefixtures("one_thread")]

PAGE = (Path(__file__).parents[2] / "docs/training.md").read_text()
DATA, *BLOCKS = re.findall(r"^```python\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
RECIPES = dict(zip(["Trainer", "TRL", "Lightning", "loop"], BLOCKS, strict=True))


def gradient_of(model):
    return torch.cat([each.grad.ravel() for each in model.parameters()])


@pytest.mark.parametrize("name", RECIPES)
def test_recipes(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, models, rows, steps = {"__name__": "page"}, [], [], []
    exec(DATA, page)
    load_model = page["load_model"]

    def note_ids(module, arguments):
        if module.training:
            rows.extend(map(str, arguments[0].tolist()))

    def watched_model():
        models.append(load_model())
        models[0].get_input_embeddings().register_forward_pre_hook(note_ids)
        return models[0]

    def note_step(*_):
        steps.append(("".join(rows), None if steps else gradient_of(models[0])))

    with register_optimizer_step_post_hook(note_step):
        exec(RECIPES[name], page | {"load_model": watched_model})

    def times_seen(sample, text):
        return text.count(str(sample["input_ids"])[1:-1])

    assert [times_seen(each, steps[-1][0]) for each in page["dataset"]] == [1] * 8
    (text, found), model = steps[0], load_model()
    samples = [each for each in page["dataset"] if times_seen(each, text)]
    assert 1 < len(samples) < 8
    for each in samples:
        each["labels"] = np.where(each["completion_mask"], each["input_ids"], -100).tolist()
    loss_alone(model, samples).backward()
    if name in ("Trainer", "TRL"):
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    expected = gradient_of(model)
    assert (found - expected).norm() < 0.01 * expected.norm()
