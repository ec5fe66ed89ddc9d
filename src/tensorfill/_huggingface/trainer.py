"""The mixin that gives a Trainer of transformers batches under a budget of tokens.

It imports transformers only when a trainer is made, which has imported it already.
"""

import json
import math
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np

from tensorfill._arguments.integers import read_limit
from tensorfill._errors import ShapeError, UnsupportedError
from tensorfill._huggingface import models, trainer_collators
from tensorfill._huggingface.fields import KNOWN_FIELDS
from tensorfill._huggingface.labels import IGNORED_LABEL, LABEL_NAMES
from tensorfill._huggingface.spans import hiding_padding
from tensorfill._huggingface.trainer_collators import BudgetPacker
from tensorfill._imports import load
from tensorfill._sampling.lengths import read_item_lengths
from tensorfill._sampling.sampler import BatchSampler
from tensorfill._sampling.stream import BatchStream
from tensorfill._types import Tensor

if TYPE_CHECKING:
    from transformers import Trainer as _Trainer

    from tensorfill._huggingface import trainer_data
else:
    _Trainer = object

    class _Loaders:
        """Stands for the module of the loaders, which imports torch, until it is first used."""

        def __getattr__(self, name: str) -> object:
            return getattr(load("tensorfill._huggingface.trainer_data"), name)

    trainer_data = _Loaders()

# The key of the loader's state in a checkpoint's trainer_state.json.
_STATE_KEY = "tensorfill.TokenBudgetMixin"
_OLDEST_TRANSFORMERS = (5, 25)


class TokenBudgetMixin(_Trainer):  # type: ignore[misc]
    """Goes before `Trainer`, `Seq2SeqTrainer` or TRL's `SFTTrainer`, and batches by tokens.

    An epoch holds each sample once in any number of processes, and resumes exactly. A step's
    gradient is that of its samples run alone: each labelled token counts equally in a loss over
    tokens, and each sample in a loss over samples. `evaluate` and `predict` give one row for each
    sample, in input order. Without a `data_collator` it makes a `PaddingCollator` or a
    `PackingCollator`, and a causal model's labels default to its ids.

    Parameters
    ----------
    *arguments, **options
        Those of the trainer. ``per_device_train_batch_size`` limits only images and spectrograms.
    max_tokens : int, default 8192
        The most positions in one process's batch.
    packed : bool, default False
        Whether samples share rows. The model is then checked before the first step.
    lengths : sequence of int, str or callable, optional
        The training samples' lengths, the field that holds each, or a function that gives one. By
        default those of the model's main input or of the labels, whichever is longer.

    Raises
    ------
    ShapeError
        A sample is over `max_tokens`, or a checkpoint is of other data.
    UnsupportedError
        The model cannot be packed, `data_collator` does not suit `packed`, an option of the
        trainer conflicts with a budget, or one process has several devices.

    Examples
    --------
    >>> import transformers
    >>> class Trainer(tensorfill.huggingface.TokenBudgetMixin, transformers.Trainer): ...
    >>> config = transformers.GPT2Config(n_layer=1, n_embd=8, n_head=2)
    >>> samples = [{"input_ids": [5] * length} for length in (2, 3, 8, 8)]
    >>> arguments = transformers.TrainingArguments("out", use_cpu=True)
    >>> model = transformers.GPT2LMHeadModel(config)
    >>> trainer = Trainer(model, arguments, train_dataset=samples, max_tokens=16)
    >>> max(batch["input_ids"].numel() for batch in trainer.get_train_dataloader()) <= 16
    True
    """

    __module__ = "tensorfill.huggingface"
    data_collator: Any

    def __init__(
        self,
        *arguments: Any,
        max_tokens: SupportsIndex = 8192,
        packed: bool = False,
        lengths: Any = None,
        **options: Any,
    ) -> None:
        self._max_tokens, self._is_packed = read_limit(max_tokens, "max_tokens"), bool(packed)
        self._given_lengths = lengths
        _check_version()
        given = arguments[2] if len(arguments) > 2 else options.get("data_collator")
        if given is not None:
            trainer_collators.check_suits(given, self._is_packed)
        super().__init__(*arguments, **options)
        self._check_arguments()
        self._has_own_collator = given is None or self._is_packed
        tokenizer = getattr(self.processing_class, "tokenizer", self.processing_class)
        if hasattr(tokenizer, "pad_token_id") and hasattr(self.model, "config"):
            # Trainer does this only in `train`. A classifier finds its last token by the config's
            # pad id, and the packer reads there which id ends a text.
            load("transformers.trainer_utils:align_special_tokens")(self.model, tokenizer)
        # Every batch's loss is a mean over its own items, which `training_step` then weights.
        # Trainer would instead guess from a signature whether the model divides by a count.
        self.model_accepts_loss_kwargs = self.loss_is_scaled_for_ga = False
        self.args.average_tokens_across_devices = False
        self._batches: trainer_data.TrainingBatches | None = None
        self._evaluated: trainer_data.EvaluationBatches | None = None
        self._shares: deque[tuple[int, float]] = deque()
        self._checkpoint: dict[str, Any] | None = None
        self._resume_at, self._first_count = (0, 0), 0
        self._losses: list[Tensor] = []
        if self._is_packed:
            has_router = getattr(self, "aux_loss_enabled", False)  # TRL adds that loss itself.
            self.data_collator = trainer_collators.packing_collator(
                self.model, given, self._max_tokens, has_router
            )
        elif given is None:
            self.data_collator = trainer_collators.padding_collator(
                self.model, self.processing_class
            )

    def _check_arguments(self) -> None:
        if self.args.auto_find_batch_size:
            raise UnsupportedError("auto_find_batch_size cannot change max_tokens", "switch it off")
        if self.args.train_sampling_strategy == "sequential":
            raise UnsupportedError(
                "batches by tokens do not keep the samples' order",
                "leave train_sampling_strategy out",
            )
        parallelism = self.accelerator.parallelism_config
        if self.args.n_gpu > 1:
            raise UnsupportedError(
                "DataParallel would split each batch over the devices, and misweight its loss",
                "start one process for each device, with torchrun or accelerate launch",
            )
        if parallelism is not None and parallelism.non_data_parallel_size > 1:
            raise UnsupportedError(
                "tensor, context and sequence parallelism give one batch to several processes",
                "use data parallelism, FSDP or DeepSpeed",
            )

    # The loaders.

    def _collate_with(self, collate: Callable[[list[Any]], Any]) -> Any:
        """Return the collator behind a filter that does the work of `remove_unused_columns`."""
        if not self.args.remove_unused_columns:
            return collate
        names = {*LABEL_NAMES, *models.forward_names(self.model), *self.label_names}
        rules = set(KNOWN_FIELDS)
        names.update(trainer_collators.named_fields(self.data_collator))
        if getattr(self, "completion_only_loss", None) is False:  # TRL was told to train on all.
            rules.discard("completion_mask")
        if trainer_collators.is_ours(self.data_collator):
            return trainer_data.KeepFields(collate, names | rules)
        return trainer_data.KeepFields(collate, names, rules - names)

    def _loader_options(self) -> dict[str, Any]:
        return {
            "num_workers": self.args.dataloader_num_workers,
            "prefetch_factor": self.args.dataloader_prefetch_factor,
            "multiprocessing_context": getattr(
                self.args, "dataloader_multiprocessing_context", None
            ),
            "pin_memory": self.args.dataloader_pin_memory and self.args.device.type != "cpu",
        }

    def _measure(self) -> "trainer_data.Measure":
        main_input = getattr(models.core_of(self.model), "main_input_name", "input_ids")
        return trainer_data.Measure(main_input)

    def get_train_dataloader(self) -> Any:
        args, dataset, collator = self.args, self.train_dataset, self.data_collator
        if dataset is None:
            raise UnsupportedError("there is no train_dataset", "give the trainer one")
        trainer_collators.check_suits(collator, self._is_packed)
        sizes, limit = trainer_collators.size_options(collator)
        seed = args.seed if args.data_seed is None else args.data_seed
        # Rows as short as a batch's longest sample fit the budget if a padded batch would.
        is_summed = self._is_packed and not getattr(collator, "has_short_rows", False)
        place = {"rank": args.process_index, "world_size": args.world_size}
        options = {**sizes, **place, "packed": is_summed, "seed": seed}
        given, measure = self._given_lengths, self._measure()
        if given is None and not measure.counts_tokens:
            options["max_items"] = args.per_device_train_batch_size
        key = partial(_given_length, given) if isinstance(given, str) or callable(given) else None
        source: BatchSampler | BatchStream
        if trainer_data.is_stream(dataset):
            if key is None and given is not None:
                raise UnsupportedError(
                    "a stream has no order for a list of lengths", "give a field or a function"
                )
            cut = partial(_cut_length, key or measure, limit)
            kind = trainer_data.TrainingBatches
            source = BatchStream(dataset, self._max_tokens, key=cut, **options)
        else:
            if key is not None:
                given = [key(dataset[at]) for at in range(len(dataset))]
            lengths = measure.of_all(dataset) if given is None else read_item_lengths(given)
            if len(lengths) != len(dataset):
                raise ShapeError(f"there are {len(lengths)} lengths for {len(dataset)} samples")
            options["drop_last"] = args.dataloader_drop_last
            lengths = lengths if limit is None else np.minimum(lengths, limit)
            kind = trainer_data.SampledBatches
            source = BatchSampler(lengths, self._max_tokens, **options)
        settings = self._loader_options() | {
            "persistent_workers": args.dataloader_persistent_workers
        }
        worker_seed = seed * args.world_size + args.process_index
        return kind(dataset, source, self._collate_with(collator), worker_seed, settings)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        if isinstance(eval_dataset, str):
            eval_dataset = self.eval_dataset[eval_dataset]
        return self.get_test_dataloader(self.eval_dataset if eval_dataset is None else eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if test_dataset is None:
            raise UnsupportedError("there is no dataset to evaluate", "give an eval_dataset")
        dataset = list(test_dataset) if trainer_data.is_stream(test_dataset) else test_dataset
        collate, most = self.data_collator, self.args.per_device_eval_batch_size
        generates = getattr(self.args, "predict_with_generate", False)
        if generates and self._has_own_collator and models.predicts_next_tokens(self.model):
            collate = trainer_collators.padding_collator(self.model, self.processing_class, True)
        elif isinstance(collate, BudgetPacker):
            most = most if collate.takes_several_rows else 1
            collate = collate.with_a_row_each
        measure = self._measure()
        is_measured = len(dataset) and measure.can_measure(dataset[0])
        lengths = measure.of_all(dataset).tolist() if is_measured else [0] * len(dataset)
        limits, options = (self._max_tokens, most), self._loader_options()
        return trainer_data.EvaluationBatches(
            dataset, lengths, limits, self._collate_with(collate), self.accelerator, options
        )

    # Resuming. Trainer works out its place from the step, which holds only for the same batches.

    def train(self, resume_from_checkpoint: Any = None, *arguments: Any, **options: Any) -> Any:
        folder, self._checkpoint = resume_from_checkpoint, None
        if folder is True:
            folder = load("transformers.trainer_utils:get_last_checkpoint")(self.args.output_dir)
        path = Path(folder, "trainer_state.json") if folder else None
        if path is not None and path.is_file() and not self.args.ignore_data_skip:
            self._checkpoint = json.loads(path.read_bytes())
        return super().train(resume_from_checkpoint, *arguments, **options)

    def set_initial_training_values(self, args: Any, dataloader: Any) -> tuple[Any, ...]:
        self._batches = dataloader if isinstance(dataloader, trainer_data.TrainingBatches) else None
        if self._checkpoint is None or self._batches is None:
            self._checkpoint = None
            return super().set_initial_training_values(args, dataloader)  # type: ignore[no-any-return]
        stored = (self._checkpoint.get("stateful_callbacks") or {}).get(_STATE_KEY)
        if stored is None:
            raise UnsupportedError(
                "the checkpoint was saved without TokenBudgetMixin, so its samples are not known",
                "set ignore_data_skip=True to start its epoch again",
            )
        self._batches.load(stored["attributes"])
        epochs, updates, *middle, batches, steps = super().set_initial_training_values(
            args, dataloader
        )
        epoch, skipped = stored["attributes"]["epoch"], 0
        if (rest := getattr(self._batches, "rest", None)) is not None:
            epoch, skipped = (epoch, batches - rest) if rest else (epoch + 1, 0)
            # On other ranks or another budget, the steps so far are not those of this schedule.
            extra = self._checkpoint["global_step"] - epoch * updates
            extra -= skipped // args.gradient_accumulation_steps
            if args.max_steps > 0:
                epochs = math.ceil((steps - extra) / updates)
            else:
                steps += extra
        self._resume_at = epoch, skipped
        return epochs, updates, *middle, batches, steps

    def _init_training_state(self, max_steps: int, *arguments: Any, **options: Any) -> Any:
        """No public method says where in which epoch training goes on, so this private one does."""
        place = super()._init_training_state(max_steps, *arguments, **options)
        if self._checkpoint is None:
            return place
        # Trainer steps at multiples of the accumulation, counted from the start of the epoch.
        self._first_count = -self._resume_at[1] % self.args.gradient_accumulation_steps
        return self._resume_at

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        is_in_place = self._checkpoint is not None
        return (
            dataloader if is_in_place else super().get_resumed_dataloader(dataloader, num_batches)
        )

    # Weighting the batches of a step.

    def _item_count(self, batch: Any) -> int:
        """Return how many terms the batch's loss is the mean of."""
        labels, torch = batch.get("shift_labels", batch.get("labels")), load("torch")
        if not torch.is_tensor(labels):
            return int(load("accelerate.utils:find_batch_size")(_tensors_of(batch)))
        if labels.is_floating_point() or labels.dtype is torch.bool or self._is_ctc:
            return len(labels)
        is_shifted = "shift_labels" not in batch and labels.ndim > 1 and self._shifts_labels()
        return int((labels[..., int(is_shifted) :] != IGNORED_LABEL).sum())

    @property
    def _is_ctc(self) -> bool:
        return type(models.core_of(self.model)).__name__.endswith("ForCTC")

    def _shifts_labels(self) -> bool:
        if self._is_packed or not models.predicts_next_tokens(self.model):
            return False  # The first label of a packed row is ignored already.
        # A sharded model runs only inside its wrapper, and nearly all causal models do shift.
        is_sharded = self.is_fsdp_enabled or self.is_deepspeed_enabled
        return is_sharded or bool(load("tensorfill._huggingface.check:shifts_labels")(self.model))

    def _as_mean(self, count: int) -> int:
        """Return what a batch's loss must be divided by to be a mean."""
        is_sum = self._is_ctc and models.setting(self.model, "ctc_loss_reduction") == "sum"
        return count if is_sum else 1

    def get_batch_samples(
        self, epoch_iterator: Iterator[Any], num_batches: int, device: Any
    ) -> Any:
        wanted, self._first_count = self._first_count or num_batches, 0
        batches, _ = super().get_batch_samples(epoch_iterator, wanted, device)
        counts = [self._item_count(batch) for batch in batches]
        own = load("torch").tensor(sum(counts), device=device)
        # The processes' gradients are averaged, so each batch's share is of their mean count.
        mean = int(self.accelerator.reduce(own, "sum")) / self.args.world_size
        self._shares = deque(
            (count, mean * self._as_mean(count) / (count or 1)) for count in counts
        )
        if self._batches is not None and self._batches.state is not None:
            stored = {"args": {}, "attributes": self._batches.state}
            self.state.stateful_callbacks[_STATE_KEY] = stored
        return batches, None

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> Tensor:
        count, divisor = self._shares.popleft() if self._shares else (self._item_count(inputs), 1)
        # Trainer divides the loss by this.
        self.current_gradient_accumulation_steps = divisor if count else math.inf
        own = load("torch").tensor(max(count, 1), device=self.args.device)
        with hiding_padding(self.model, inputs):
            loss = super().training_step(model, inputs, self.compute_loss_func and own)
        return loss if count else loss.new_zeros(())  # The mean of no terms is NaN.

    # Evaluating.

    def evaluation_loop(
        self,
        dataloader: Any,
        description: str,
        prediction_loss_only: bool | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
    ) -> Any:
        arguments = dataloader, description, prediction_loss_only, ignore_keys, metric_key_prefix
        if not isinstance(dataloader, trainer_data.EvaluationBatches):
            return super().evaluation_loop(*arguments)
        self._evaluated, self._losses, self.gather_function = dataloader, [], dataloader.gather
        try:
            output = super().evaluation_loop(*arguments)
        finally:
            self._evaluated = None
        if self._losses:  # Trainer's own is a mean over batches, so it depends on their make-up.
            total, count = self.accelerator.reduce(sum(self._losses), "sum").tolist()
            output.metrics[f"{metric_key_prefix}_loss"] = total / count if count else math.nan
        return output

    def prediction_step(self, model: Any, inputs: Any, *arguments: Any, **options: Any) -> Any:
        is_counted = self._evaluated is not None and self._evaluated.is_real
        count = self._item_count(inputs) if is_counted else 0
        with hiding_padding(self.model, inputs):
            loss, *others = super().prediction_step(model, inputs, *arguments, **options)
        if self._evaluated is not None and loss is not None:
            total = float(loss) * count / self._as_mean(count) if count else 0
            self._losses.append(loss.new_tensor([total, count], dtype=load("torch").float32))
        return loss, *others


def _tensors_of(batch: Any) -> dict[str, Any]:
    return {name: each for name, each in batch.items() if load("torch").is_tensor(each)}


def _given_length(given: str | Callable[[Any], Any], sample: Any) -> Any:
    return given(sample) if callable(given) else sample[given]


def _cut_length(measure: Callable[[Any], int], limit: int | None, sample: Any) -> int:
    return measure(sample) if limit is None else min(measure(sample), limit)


def _check_version() -> None:
    version = load("transformers").__version__
    if tuple(map(int, version.split(".")[:2])) < _OLDEST_TRANSFORMERS:
        oldest = ".".join(map(str, _OLDEST_TRANSFORMERS))
        raise UnsupportedError(f"transformers {version} is too old", f"install {oldest} or later")
