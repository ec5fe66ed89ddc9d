"""Training runs in real processes on gloo, for test_in_training.py. Run it with a folder's path.

It imports the frameworks once, forks the ranks of each run, and writes what they saw as JSON.
"""

import datetime
import json
import logging
import multiprocessing
import os
import signal
import sys
import warnings
from itertools import islice
from pathlib import Path

import accelerate
import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import distributed
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import tensorfill

FOLDER = Path(sys.argv[1])
LENGTHS = json.loads((FOLDER / "lengths.json").read_text())
ITEMS = range(len(LENGTHS))
EPOCHS = 3


def make(kind, rank=0, world_size=1, loader=DataLoader, workers=0, **options):
    """Return a sampler or a stream, and its loader."""
    options |= {"rank": rank, "world_size": world_size}
    settings = {"collate_fn": torch.tensor, "num_workers": workers}
    if workers in ("persistent", "spawn"):
        context = "spawn" if workers == "spawn" else "fork"
        settings |= {"num_workers": 2, "multiprocessing_context": context}
        settings["persistent_workers"] = True
    if kind == "sampler":
        sampler = tensorfill.BatchSampler(LENGTHS, 4096, **options)
        return sampler, loader(ITEMS, batch_sampler=sampler, **settings)
    stream = tensorfill.BatchStream(ITEMS, 4096, key=LENGTHS.__getitem__, buffer=40, **options)
    return stream, loader(stream, batch_size=None, **settings)


def in_step(batches):
    """Return the batches as lists. Each waits for all ranks, so an odd one would time out."""
    seen = []
    for batch in batches:
        distributed.barrier()
        seen.append(batch.tolist())
    return seen


def plain_loop(rank, world_size, kind, name, steps):
    """Go on from the checkpoint of this name, for `steps` steps or to the end of the last epoch."""
    batches, loader = make(kind, rank, world_size)
    checkpoint, first, seen = FOLDER / f"{name}-{kind}.json", 0, {}
    if checkpoint.exists():
        batches.load_state_dict(state := json.loads(checkpoint.read_text()))
        first = state["epoch"]
    for epoch in range(first, EPOCHS):
        batches.set_epoch(epoch)
        seen[epoch] = in_step(islice(loader, steps))
        if steps is not None and (steps := steps - len(seen[epoch])) == 0:
            break
    if rank == world_size - 1:
        checkpoint.write_text(json.dumps(batches.state_dict()))
    return seen


def error_of(call):
    try:
        call()
    except tensorfill.ShapeError as error:
        return str(error)
    return "no error"


def resumed_by_accelerate(workers):
    """Return the epochs of a run that is restored inside the second, and again after it."""
    folder = FOLDER / f"accelerate-{distributed.get_world_size()}-{workers}"

    def start(saving=None):
        if saving:
            saving.save_state(folder)
            distributed.barrier()
        settings = accelerate.DataLoaderConfiguration(use_stateful_dataloader=True)
        accelerator = accelerate.Accelerator(cpu=True, dataloader_config=settings)
        loader = accelerator.prepare(make("sampler", workers=workers)[1])
        if saving:
            accelerator.load_state(folder)
        return accelerator, loader

    accelerator, loader = start()
    epochs = [in_step(loader), in_step(islice(loader, 2))]
    accelerator, loader = start(accelerator)
    epochs[1] += in_step(loader)
    return [*epochs, in_step(start(accelerator)[1])]


def under_accelerate(rank, world_size):
    prepare, seen = accelerate.Accelerator(cpu=True).prepare, {}
    for name, options in (("epochs", {}), ("drop_last", {"drop_last": True})):
        loader = prepare(make("sampler", **options)[1])
        seen[name] = [in_step(loader) for _ in range(EPOCHS)]
        seen[f"length of {name}"] = len(loader)
    skipping = accelerate.skip_first_batches(prepare(make("sampler")[1]), 2)
    skipping.set_epoch(1)
    seen["skipped"] = in_step(skipping)
    sampler, loader = make("sampler")
    loader = prepare(loader)
    loader.set_epoch(1)
    in_step(islice(loader, 2))
    state = sampler.state_dict(consumed=2)
    sampler, loader = make("sampler")
    sampler.load_state_dict(state)
    loader = prepare(loader)
    seen["resumed"] = [in_step(loader), in_step(loader)]
    seen["stateful"] = [resumed_by_accelerate(workers) for workers in (0, 1)]
    for kind in ("sampler", "stream"):
        twice = prepare(make(kind, rank, world_size)[1])
        seen[f"{kind} twice"] = error_of(lambda loader=twice: list(loader))
    return seen


def under_fabric(rank, world_size):
    fabric, seen = lightning.Fabric(accelerator="cpu", strategy="ddp", devices=world_size), {}
    fabric.launch()

    def set_up(kind):
        loader = make(kind, rank, world_size, StatefulDataLoader)[1]
        return loader, fabric.setup_dataloaders(loader, use_distributed_sampler=False)

    for kind in ("sampler", "stream"):
        loader, wrapped = set_up(kind)
        epochs = [in_step(wrapped), in_step(islice(wrapped, 2))]
        state = loader.state_dict()
        loader, wrapped = set_up(kind)
        loader.load_state_dict(state)
        seen[kind] = [epochs[0], epochs[1] + in_step(wrapped), in_step(wrapped)]
    return seen


class Model(lightning.LightningModule):
    def __init__(self, kind, loader, workers):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))
        self.kind, self.loader, self.workers, self.seen = kind, loader, workers, {}

    def train_dataloader(self):
        ranks = self.global_rank, self.trainer.world_size
        return make(self.kind, *ranks, self.loader, self.workers)[1]

    def training_step(self, batch):
        self.seen.setdefault(self.current_epoch, []).append(batch.tolist())
        return self.weight.sum()

    def val_dataloader(self):
        return make(self.kind)[1]

    def validation_step(self, batch):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


class AfterValidation(ModelCheckpoint):
    """Lightning tells its checkpoint callbacks apart by their class."""


def under_lightning(rank, world_size, kind, is_stateful, workers, name, start=None):
    """Train to the end from a checkpoint, and save one after each step, validation and epoch."""
    every = {"dirpath": FOLDER / name, "save_top_k": -1}
    trainer = lightning.Trainer(
        accelerator="cpu",
        strategy="ddp" if world_size > 1 else "auto",
        devices=world_size,
        use_distributed_sampler=False,
        max_epochs=EPOCHS,
        callbacks=[
            ModelCheckpoint(filename="{step}", every_n_train_steps=1, **every),
            ModelCheckpoint(filename="{epoch}", **every),
            AfterValidation(filename="validated-{epoch}", save_on_train_epoch_end=False, **every),
        ],
        limit_val_batches=1,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    model = Model(kind, StatefulDataLoader if is_stateful else DataLoader, workers)
    trainer.fit(model, ckpt_path=start and FOLDER / f"{start}.ckpt")
    return model.seen


def as_rank(number, rank, world_size, function, arguments):
    os.environ.update(
        RANK=str(rank),
        LOCAL_RANK=str(rank),
        WORLD_SIZE=str(world_size),
        LOCAL_WORLD_SIZE=str(world_size),
        MASTER_ADDR="127.0.0.1",
        MASTER_PORT="0",
        GLOO_SOCKET_IFNAME="lo",
    )
    store = (FOLDER / f"store-{number}").as_uri()
    distributed.init_process_group("gloo", store, datetime.timedelta(seconds=120), world_size, rank)
    seen = globals()[function](rank, world_size, *arguments)
    (FOLDER / f"seen-{number}-{rank}.json").write_text(json.dumps(seen))
    distributed.barrier()
    if function == "plain_loop":
        # Nothing but the checkpoint survives.
        os.kill(os.getpid(), signal.SIGKILL)


def main():
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    # The first optimiser imports much of torch, which every rank would repeat.
    torch.optim.SGD([torch.ones(1)])
    for number, line in enumerate(sys.stdin):
        function, world_size, *arguments = json.loads(line)
        ranks = [
            multiprocessing.get_context("fork").Process(
                target=as_rank, args=(number, rank, world_size, function, arguments)
            )
            for rank in range(world_size)
        ]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join(200)
            process.kill()
        files = sorted(FOLDER.glob(f"seen-{number}-*.json"))
        print(json.dumps([json.loads(file.read_text()) for file in files]), flush=True)


if __name__ == "__main__":
    main()
