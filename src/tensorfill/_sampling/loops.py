"""What the loop that is iterating a sampler or a stream has done around it.

Accelerate and Lightning wrap a loader without telling its sampler. They may shard it again, count
epochs from 0 after a resume, or start a pass before they set its epoch. Each loses or repeats
samples with no error, and neither has a hook for it. So this file looks for their objects among
the callers. It is the only place that does, and where it finds none the sampler behaves as it does
in a plain loop.
"""

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

from tensorfill._errors import ShapeError

_ACCELERATE = "accelerate.data_loader"
_FABRIC = ("lightning.fabric.wrappers", "lightning_fabric.wrappers")
_LIGHTNING = ("lightning.pytorch.loops.fit_loop", "pytorch_lightning.loops.fit_loop")


def _callers(*modules: str) -> Iterator[tuple[str, Any]]:
    """Yield the name and the `self` of each running method of these modules, innermost first."""
    frame: FrameType | None = sys._getframe() if any(map(sys.modules.get, modules)) else None
    while frame is not None:
        if frame.f_globals.get("__name__") in modules and "self" in frame.f_locals:
            yield frame.f_code.co_name, frame.f_locals["self"]
        frame = frame.f_back


def _wraps(wrapper: Any, inner: object, depth: int = 6) -> bool:
    """Return whether a loader, or a wrapper of a sampler or a dataset, leads to `inner`."""
    # The depth is bounded, because a user's dataset may name itself.
    if wrapper is None or depth == 0:
        return False
    parts = (getattr(wrapper, name, None) for name in ("batch_sampler", "dataset"))
    return any(part is inner or _wraps(part, inner, depth - 1) for part in parts)


def accelerate_processes(batches: object) -> int:
    """Return among how many processes Accelerate is dividing these batches."""
    counts = {}
    for _, caller in _callers(_ACCELERATE):
        # A shard has the count itself. A dispatcher, which reads on rank 0 only, has it in `state`.
        count = getattr(getattr(caller, "state", caller), "num_processes", 1)
        if count > 1 and _wraps(caller, batches):
            counts[id(caller)] = count
    if len(counts) > 1:
        raise ShapeError("Accelerate has sharded this loader twice", "prepare it only once")
    return max(counts.values(), default=1)


def lend_state_to_shard(sampler: Any) -> None:
    """Give the sampler's state to the shard that Accelerate is wrapping around it, if it is.

    A StatefulDataLoader sees only the shard, and would resume it in epoch 0.
    """
    for method, caller in _callers(_ACCELERATE):
        if method == "__init__" and vars(caller).get("batch_sampler") is sampler:
            caller.state_dict, caller.load_state_dict = sampler.state_dict, sampler.load_state_dict


def passes_counted(batches: object) -> int | None:
    """Return the count of the Accelerate or Fabric loader that is starting a pass, if one is.

    Both call `set_epoch` with it, although it starts from 0 in a resumed process.
    """
    for method, caller in _callers(_ACCELERATE, *_FABRIC):
        if method == "__iter__" and _wraps(caller, batches):
            if hasattr(caller, "iteration"):
                return int(caller.iteration)
            if hasattr(caller, "_num_iter_calls"):
                return int(caller._num_iter_calls) - 1
    return None


class LightningProgress(NamedTuple):
    """The epoch that Lightning's Trainer is about to train, and how much of it is done."""

    epoch: int
    # Whether it is setting up its data, which it does before it sets the epoch or fetches a batch.
    is_setting_up: bool = False
    batches: int = 0
    prefetched: int = 0  # How far a saved loader with no length was ahead of the training step.
    # Whether it will drop this pass and start another, as it does after a validation's checkpoint.
    is_dropped: bool = False


def _fit_loop(batches: object) -> tuple[str, Any]:
    for method, loop in _callers(*_LIGHTNING):
        if _wraps_any(loop.trainer.train_dataloader, batches):
            return method, loop
    return "", None


def lightning_progress(batches: object) -> LightningProgress | None:
    """Return where Lightning's Trainer is, if it is starting a training pass over these batches."""
    method, loop = _fit_loop(batches)
    if loop is None:
        return None
    epochs, steps = loop.epoch_progress.current, loop.epoch_loop.batch_progress
    if method != "setup_data" or not loop.restarting:
        return LightningProgress(epochs.processed, method == "setup_data")
    prefetched = getattr(getattr(loop, "_data_fetcher", None), "prefetch_batches", 0)
    if epochs.processed == epochs.started:
        return LightningProgress(epochs.processed, True, 0, prefetched)
    if steps.is_last_batch:
        is_dropped = steps.current.completed == steps.current.processed
        return LightningProgress(epochs.processed + 1, True, 0, prefetched, is_dropped)
    return LightningProgress(epochs.processed, True, steps.current.processed, prefetched)


def recount_in_lightning(batches: object, done: int) -> None:
    """Tell a resuming Trainer how many batches of its epoch are done.

    It ends an epoch when its count reaches the loader's length. A count that was made on fewer
    ranks would reach it early.
    """
    counts = _fit_loop(batches)[1].epoch_loop.batch_progress.current
    shift = done - counts.processed
    for name in ("ready", "started", "processed", "completed"):
        setattr(counts, name, getattr(counts, name) + shift)


class Loop(NamedTuple):
    """What `passes_counted` and `lightning_progress` have found."""

    passes: int | None = None
    progress: LightningProgress | None = None


def look_around(batches: object) -> Loop:
    return Loop(passes_counted(batches), lightning_progress(batches))


def _wraps_any(loaders: Any, inner: object) -> bool:
    if isinstance(loaders, dict):
        loaders = list(loaders.values())
    if isinstance(loaders, list | tuple):
        return any(_wraps_any(each, inner) for each in loaders)
    return _wraps(loaders, inner)
