"""BatchStream over Parquet shards of `datasets`, and in the workers of torch's loaders."""

import json
import random
from itertools import chain, islice

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from datasets.distributed import split_dataset_by_node
from support.packing import token_lengths
from torch.utils.data import DataLoader, get_worker_info
from torchdata.stateful_dataloader import StatefulDataLoader

from tensorfill import BatchStream, Collator, ShapeError, UnsupportedError

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized]

COUNT = 360
SAMPLES = [
    {"id": at, "input_ids": [at] * (size // 16 + 1)}
    for at, size in enumerate(token_lengths(COUNT).tolist())
]
COLLATE = Collator({"input_ids": 0})
FORK = {"num_workers": 2, "multiprocessing_context": "fork"}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """Return functions that each make a kind of source."""
    folder = tmp_path_factory.mktemp("shards")
    files = [str(folder / f"{shard}.parquet") for shard in range(3)]
    for file, (start, stop) in zip(files, [(0, 150), (150, 170), (170, COUNT)], strict=True):
        pq.write_table(pa.Table.from_pylist(SAMPLES[start:stop]), file, row_group_size=40)
    shards = datasets.IterableDataset.from_parquet(files, cache_dir=str(folder / "cache"))
    return {
        "list": lambda: SAMPLES,
        "parquet": lambda: shards.select_columns(["id", "input_ids"]),
        "shuffled": lambda: shards.shuffle(seed=1, buffer_size=50),
        "sharding": ShardsItself,
    }


@pytest.fixture(autouse=True)
def _no_pause(monkeypatch):
    # A shuffled stream sleeps for seconds whenever it is closed.
    monkeypatch.setattr(datasets.config, "SLEEP_TIME_ON_THREADS_SHUTDOWN", 0)


class ShardsItself(torch.utils.data.IterableDataset):
    def __iter__(self):
        worker = get_worker_info()
        return iter(SAMPLES[worker.id :: worker.num_workers] if worker else SAMPLES)


def make(source, epoch=None, **options):
    stream = BatchStream(source, 512, buffer=60, **options)
    if epoch is not None:
        stream.set_epoch(epoch)
    return stream


def load(stream, kind=DataLoader, **options):
    return kind(stream, batch_size=None, collate_fn=COLLATE, **options)


def ids(loader):
    return [batch["id"].tolist() for batch in loader]


@pytest.mark.parametrize("name", ["list", "parquet", "shuffled", "sharding"])
def test_workers_change_nothing(sources, name):
    seen = []
    for rank in range(2):
        stream = make(sources[name](), 1, rank=rank, world_size=2)
        alone = ids(load(stream))
        assert ids(load(stream, **FORK)) == alone
        seen += chain(*alone)
    assert sorted(seen) == list(range(COUNT))


@pytest.mark.parametrize(
    ("name", "context"),
    [
        ("shuffled", "fork"),
        ("list", "spawn"),
        pytest.param("parquet", "spawn", marks=pytest.mark.release),
        pytest.param("shuffled", "spawn", marks=pytest.mark.release),
    ],
)
def test_persistent_workers_resume_and_follow_the_epoch(sources, name, context):
    epochs = [ids(load(make(sources[name](), epoch))) for epoch in (2, 3)]
    before, stream = make(sources[name](), 2), make(sources[name]())
    list(islice(before, 7))
    stream.load_state_dict(before.state_dict())
    loader = load(stream, num_workers=2, multiprocessing_context=context, persistent_workers=True)
    assert ids(loader) == epochs[0][7:]
    stream.set_epoch(3)
    assert ids(loader) == epochs[1] != epochs[0]


def test_a_loaded_position_serves_one_pass_of_workers():
    before, stream = make(SAMPLES), make(SAMPLES)
    list(islice(before, 7))
    stream.load_state_dict(before.state_dict())
    next(iter(stream))
    loader, whole = load(stream, **FORK), ids(load(make(SAMPLES)))
    assert [ids(loader), ids(loader), ids(loader)] == [whole[7:], whole, whole]


def test_a_stateful_loader_goes_back_after_a_whole_pass():
    loader = load(make(SAMPLES), StatefulDataLoader, **FORK)
    batches = iter(loader)
    list(islice(batches, 5))
    state, rest = loader.state_dict(), ids(batches)
    loader.load_state_dict(state)
    assert ids(loader) == rest != []


class ShufflesItself:
    def __iter__(self):
        order = torch.randperm(COUNT).tolist()
        random.shuffle(order)
        return (SAMPLES[at] for at in order)


def test_workers_agree_on_a_source_that_shuffles_with_global_generators():
    ranks = [ids(load(make(ShufflesItself(), rank=at, world_size=2), **FORK)) for at in range(2)]
    assert sorted(chain(*chain(*ranks))) == list(range(COUNT))


@pytest.mark.parametrize("name", ["list", "parquet", "shuffled"])
@pytest.mark.parametrize("workers", [{}, FORK], ids=["no workers", "workers"])
def test_a_stateful_loader_resumes_again_and_again(sources, name, workers):
    whole, seen, state = ids(load(make(sources[name](), 3))), [], {}
    for steps in (1, 8, 4, len(whole) - 14, 5):
        stream = make(sources[name](), None if state else 3)
        loader = load(stream, StatefulDataLoader, **workers)
        loader.load_state_dict(state)
        seen += ids(islice(loader, steps))
        state = loader.state_dict()
    assert seen == whole
    stream = make(sources[name](), 4)
    loader = load(stream, StatefulDataLoader, **workers)
    loader.load_state_dict(state)
    assert ids(loader) == ids(load(make(sources[name](), 4)))


@pytest.mark.parametrize(("name", "is_exact"), [("parquet", True), ("shuffled", False)])
def test_shards_are_read_again_only_if_their_state_is_inexact(sources, name, is_exact):
    reads = []

    def length(sample):
        reads.append(sample["id"])
        return len(sample["input_ids"])

    source, seen = sources[name](), []
    state = make(source, 1).state_dict()
    for world_size, steps in ((2, 6), (3, 1), (1, None)):
        for rank in range(world_size):
            reads.clear()
            stream = make(source, key=length, rank=rank, world_size=world_size)
            stream.load_state_dict(state)
            seen += chain(*ids(islice(load(stream), steps)))
        state = json.loads(json.dumps(stream.state_dict()))
    assert sorted(seen) == list(range(COUNT))
    assert (len(set(reads)) < COUNT) == is_exact
    assert sorted(chain(*ids(load(stream)))) == list(range(COUNT))
    assert len(list(source)) == COUNT


def test_the_epoch_reaches_the_source(sources):
    source = sources["shuffled"]()
    batches = ids(load(make(source, 2, shuffle=False)))
    source.set_epoch(2)
    assert batches == ids(load(make(list(source), shuffle=False)))
    assert batches != ids(load(make(sources["shuffled"](), shuffle=False)))


def test_a_split_dataset_is_not_sharded_again(sources):
    part = split_dataset_by_node(sources["parquet"](), 0, 2)
    assert len(list(chain(*make(part)))) == COUNT // 2
    with pytest.raises(ShapeError, match="sharded twice"):
        make(part, world_size=2)


def test_states_that_workers_cannot_honour():
    stream = make(SAMPLES)
    loader = load(stream, StatefulDataLoader, persistent_workers=True, **FORK)
    next(iter(loader))
    with pytest.raises(UnsupportedError, match="only they know its position"):
        stream.state_dict()
    wider = load(make(SAMPLES, world_size=2), StatefulDataLoader, **FORK)
    wider.load_state_dict(loader.state_dict())
    with pytest.raises(ShapeError, match="saved in a loader's worker"):
        next(iter(wider))
    stream.load_state_dict(make(SAMPLES, 5).state_dict())
    with pytest.raises(UnsupportedError, match="after the loader's persistent workers"):
        next(iter(loader))
