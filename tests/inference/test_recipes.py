"""The recipes of docs/inference.md, against sentence-transformers and against each item alone."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest
import torch

import tensorfill

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized]

PAGE = Path(__file__).parents[2] / "docs" / "inference.md"
# They make several batches. One is empty, and the last is over the models' limits.
TEXTS = [
    *(
        inspect.getdoc(each)[: 20 * at]
        for at, each in enumerate(map(vars(re).get, re.__all__[:14]))
    ),
    re.__doc__,
]


@pytest.fixture(scope="module")
def page():
    names = {"tensorfill": tensorfill}
    for block in re.findall(r"^```python\n(.*?)^```", PAGE.read_text(), re.DOTALL | re.MULTILINE):
        exec(block, names)
    return names


def test_embeddings_are_those_of_sentence_transformers(page):
    from sentence_transformers import SentenceTransformer

    peer = SentenceTransformer(page["embedder"].name_or_path, device="cpu")
    np.testing.assert_allclose(page["embed"](TEXTS), peer.encode(TEXTS, batch_size=1), atol=1e-5)


def test_scores_are_those_of_a_cross_encoder(page):
    from sentence_transformers import CrossEncoder

    query, peer = "split a string", CrossEncoder(page["reranker"].name_or_path, device="cpu")
    expected = peer.predict([(query, text) for text in TEXTS[1:]], batch_size=1)
    np.testing.assert_allclose(page["relevance"](query, TEXTS[1:]), expected, atol=1e-4)


def test_log_probabilities_and_their_gradients_are_those_of_each_answer_alone(page):
    model, tokenizer = page["model"], page["tokenizer"]
    prompt = tokenizer("Return the string obtained by replacing the").input_ids
    texts = [" leftmost matches.", " first one", " leftmost", " first one", " first two groups."]
    answers, weights = tokenizer(texts).input_ids, torch.tensor([1.0, -2, 3, 0.5, -1])

    def alone(answer):
        logits = model(torch.tensor([prompt + answer])).logits[0, len(prompt) - 1 : -1]
        return logits.log_softmax(-1)[range(len(answer)), answer].sum()

    found = page["log_probabilities"](prompt, answers)
    expected = torch.stack(list(map(alone, answers)))
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)
    gradients = (
        torch.autograd.grad(x @ weights, list(model.parameters())) for x in (found, expected)
    )
    for ours, theirs in zip(*gradients, strict=True):
        assert torch.dist(ours, theirs) < 1e-3 * theirs.norm()


def test_many_prompts_in_rows_of_a_length(page):
    model, tokenizer = page["model"], page["tokenizer"]
    questions = ["Is ice cold?", "Is the sun a star, or is it a planet?", "Why?"]
    texts = [f"Answer. {each} {answer}" for answer in ("Yes.", "No, never.") for each in questions]
    items = tokenizer(texts).input_ids
    batch = tensorfill.merge_prefixes(items, length=24)
    assert len(batch.values) == 2
    with torch.inference_mode():
        logits = model(**tensorfill.huggingface.model_inputs(model, batch)).logits
        for item, own in zip(items, batch.unpad(logits), strict=True):
            expected = model(torch.tensor([item])).logits[0]
            torch.testing.assert_close(
                own.log_softmax(-1), expected.log_softmax(-1), atol=1e-3, rtol=0
            )
