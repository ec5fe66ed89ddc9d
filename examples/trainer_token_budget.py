"""Give transformers' Trainer batches under a token budget. Needs torch and transformers."""

import tempfile

import numpy as np
import torch
import transformers

import tensorfill

random = np.random.default_rng(0)
lengths = random.lognormal(3, 1, 64).clip(2, 256).astype(int)
samples = [{"input_ids": random.integers(0, 100, length)} for length in lengths]


class TokenBudgetTrainer(transformers.Trainer):
    def get_train_dataloader(self):
        sampler = tensorfill.BatchSampler(lengths, max_tokens=512, packed=True)
        loader = torch.utils.data.DataLoader(
            self.train_dataset, batch_sampler=sampler, collate_fn=self.data_collator
        )
        return self.accelerator.prepare(loader)


config = transformers.LlamaConfig(
    vocab_size=100, hidden_size=16, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2
)
with tempfile.TemporaryDirectory() as folder:
    trainer = TokenBudgetTrainer(
        transformers.LlamaForCausalLM(config),
        transformers.TrainingArguments(folder, num_train_epochs=1, use_cpu=True, disable_tqdm=True),
        data_collator=tensorfill.huggingface.PackingCollator(),
        train_dataset=samples,
    )
    result = trainer.train()

assert result.global_step < len(samples) / 8
print(f"{lengths.sum()} tokens in {result.global_step} steps, with no padding")
