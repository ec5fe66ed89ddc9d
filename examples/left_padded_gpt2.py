"""Run a language model on a left-padded batch, and get each sentence's unbatched logits.

Needs torch and transformers, and downloads distilbert/distilgpt2 on first use.
"""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import tensorfill

MODEL = "distilbert/distilgpt2"
SENTENCES = [
    "Hello",
    "The capital of France is",
    # The pad value is also a real token here, so a mask must come from lengths.
    "That was the end.<|endoftext|>A new story begins on a cold and rainy",
]

tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL).eval()
rows = tokenizer(SENTENCES)["input_ids"]
batch = tensorfill.pad_batch(rows, tokenizer.eos_token_id, side="left", multiple_of=8, like="torch")

with torch.no_grad():
    logits = model(
        batch.values, attention_mask=batch.mask("int64"), position_ids=batch.positions()
    ).logits
    for sentence, row, batched in zip(SENTENCES, rows, batch.unpad(logits), strict=True):
        alone = model(torch.tensor([row])).logits[0]
        torch.testing.assert_close(batched, alone, rtol=1e-4, atol=1e-3)
        following = tokenizer.decode(batched[-1].argmax())
        difference = (batched - alone).abs().max()
        print(f"{sentence!r} -> {following!r} (largest difference {difference:.0e})")

    # The tokenizer's own output goes straight into a Collator.
    collate = tensorfill.Collator(
        {"input_ids": tokenizer.eos_token_id},
        masks={"attention_mask": "input_ids"},
        side="left",
        multiple_of=8,
        like="torch",
    )
    for samples in (tokenizer(SENTENCES), list(map(tokenizer, SENTENCES))):
        torch.testing.assert_close(collate(samples)["attention_mask"], batch.mask("int64"))
