"""Train on packed batches under a token budget. Needs torch and transformers.

It is right in any number of processes: `torchrun --nproc-per-node 2 trainer_token_budget.py`.
"""

import tempfile

import numpy as np
import transformers

from tensorfill.huggingface import TokenBudgetMixin


class Trainer(TokenBudgetMixin, transformers.Trainer): ...


random = np.random.default_rng(0)
lengths = random.lognormal(3, 1, 64).clip(2, 256).astype(int)
samples = [{"input_ids": random.integers(0, 100, length)} for length in lengths]
config = transformers.LlamaConfig(
    vocab_size=100, hidden_size=16, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2
)
with tempfile.TemporaryDirectory() as folder:
    trainer = Trainer(
        transformers.LlamaForCausalLM(config),
        transformers.TrainingArguments(folder, num_train_epochs=1, use_cpu=True, disable_tqdm=True),
        train_dataset=samples,
        max_tokens=1024,
        packed=True,
    )
    result = trainer.train()

assert result.global_step < len(samples) / 8
print(f"{len(samples)} samples of {lengths.sum()} tokens in {result.global_step} steps")
