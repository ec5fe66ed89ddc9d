"""The sampler and the stream in real processes on gloo: alone, in Accelerate and in Lightning."""

import json
import subprocess
import sys
from itertools import chain, islice
from pathlib import Path

import pytest
from support.packing import token_lengths
from torchdata.stateful_dataloader import StatefulDataLoader

from tensorfill import BatchSampler, BatchStream

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized]

LENGTHS = token_lengths(101).tolist()
ITEMS = list(range(len(LENGTHS)))
KINDS = ["sampler", "stream"]
release = pytest.mark.release


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Return a function that runs one of ranks.py on some ranks, and gives each rank's result."""
    folder = tmp_path_factory.mktemp("ranks")
    (folder / "lengths.json").write_text(json.dumps(LENGTHS))
    command = [sys.executable, Path(__file__).with_name("ranks.py"), folder]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, **pipes) as server:

        def run(function, world_size, *arguments):
            print(json.dumps([function, world_size, *arguments]), file=server.stdin, flush=True)
            results = json.loads(server.stdout.readline())
            assert len(results) == world_size
            return results

        yield run


def unbroken(kind, rank=0, world_size=1, epochs=3, **options):
    """Return a rank's batches in each epoch, as a loop with no framework sees them."""
    options |= {"rank": rank, "world_size": world_size}
    if kind == "sampler":
        batches = BatchSampler(LENGTHS, 4096, **options)
    else:
        batches = BatchStream(ITEMS, 4096, key=LENGTHS.__getitem__, buffer=40, **options)
    return [batches.set_epoch(epoch) or list(batches) for epoch in range(epochs)]


def by_epoch(*runs):
    """Join what one rank saw in several runs."""
    return [list(chain(*(each.get(str(epoch), []) for each in runs))) for epoch in range(3)]


def assert_each_once(results):
    for batches in by_epoch(*results):
        assert sorted(chain(*batches)) == ITEMS


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("world_size", [2, 3])
def test_a_run_that_is_killed_twice_is_an_unbroken_one(run, kind, world_size):
    steps = len(unbroken(kind, 0, world_size)[0]) + 2
    runs = [run("plain_loop", world_size, kind, world_size, each) for each in (steps, 1, None)]
    assert_each_once(chain(*runs))
    for rank, results in enumerate(zip(*runs, strict=True)):
        assert by_epoch(*results) == unbroken(kind, rank, world_size)


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_moves_between_numbers_of_ranks(run, kind):
    legs = [(2, len(unbroken(kind, 0, 2)[0]) + 1), (3, 1), (1, 2), (2, None)]
    assert_each_once(
        chain(*(run("plain_loop", size, kind, "moved", steps) for size, steps in legs))
    )


@pytest.mark.parametrize("world_size", [1, 2, pytest.param(3, marks=release)])
def test_accelerate(run, world_size):
    for rank, seen in enumerate(run("under_accelerate", world_size)):
        epochs = unbroken("sampler", rank, world_size)
        assert seen["epochs"] == epochs
        assert seen["drop_last"] == unbroken("sampler", rank, world_size, drop_last=True)
        assert seen["length of epochs"] == len(epochs[0])
        assert seen["length of drop_last"] == len(seen["drop_last"][0])
        assert seen["skipped"] == epochs[1][2:]
        assert seen["resumed"] == [epochs[1][2:], epochs[2]]
        for resumed in seen["stateful"]:
            assert resumed == epochs
        assert ("sharded twice" in seen["sampler twice"]) == (world_size > 1)
        assert ("do not prepare" in seen["stream twice"]) == (world_size > 1)


def test_fabric(run):
    for rank, seen in enumerate(run("under_fabric", 2)):
        assert seen == {kind: unbroken(kind, rank, 2) for kind in KINDS}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("world_size", "is_stateful", "workers"),
    [
        (2, True, 0),
        pytest.param(1, True, 2, marks=release),
        pytest.param(1, True, "persistent", marks=release),
        (1, False, 0),
        pytest.param(3, True, 0, marks=release),
        pytest.param(2, True, 1, marks=release),
        pytest.param(2, True, 3, marks=release),
        pytest.param(2, False, 2, marks=release),
    ],
)
def test_lightning_resumes_exactly(run, kind, world_size, is_stateful, workers):
    name = f"{kind}-{world_size}-{is_stateful}-{workers}"
    expected = [unbroken(kind, rank, world_size) for rank in range(world_size)]
    first, second, _ = map(len, expected[0])

    def check(folder, start, done):
        results = run("under_lightning", world_size, kind, is_stateful, workers, folder, start)
        for seen, epochs in zip(results, expected, strict=True):
            steps = [(at, batch) for at, batches in enumerate(epochs) for batch in batches]
            assert [(int(at), batch) for at in seen for batch in seen[at]] == steps[done:]

    check(name, None, 0)
    check(f"{name}-a", f"{name}/step={first + 1}", first + 1)
    check(f"{name}-b", f"{name}-a/step={first + second - 1}", first + second - 1)
    check(f"{name}-c", f"{name}/step={first}", first)
    check(f"{name}-d", f"{name}/epoch=1", first + second)
    check(f"{name}-e", f"{name}/validated-epoch=1", first + second)


@release
def test_lightning_reaches_a_stream_in_spawned_workers(run):
    expected = unbroken("stream")
    (whole,) = run("under_lightning", 1, "stream", True, "spawn", "spawned")
    start = f"spawned/step={len(expected[0]) + 3}"
    (rest,) = run("under_lightning", 1, "stream", True, "spawn", "spawned-a", start)
    assert by_epoch(whole) == expected
    assert by_epoch(rest) == [[], expected[1][3:], expected[2]]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("before", "after"), [(1, 3), (3, 2)])
def test_lightning_resumes_on_other_ranks(run, kind, before, after):
    name, first = f"{kind}-from-{before}", len(unbroken(kind, 0, before)[0])
    done = first // 2
    saved = run("under_lightning", before, kind, True, 0, name)
    rest = run("under_lightning", after, kind, True, 0, f"{name}-a", f"{name}/step={first + done}")
    assert_each_once([{"0": seen["0"], "1": seen["1"][:done]} for seen in saved] + rest)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_stateful_loader_resumes_in_a_later_epoch(workers):
    def make(epoch=None, state=None):
        sampler = BatchSampler(LENGTHS, 4096)
        if epoch is not None:
            sampler.set_epoch(epoch)
        loader = StatefulDataLoader(
            ITEMS, batch_sampler=sampler, collate_fn=list, num_workers=workers
        )
        loader.load_state_dict(state or {})
        return loader

    *_, third, fourth = unbroken("sampler", epochs=5)
    loader = make(3)
    seen = list(islice(loader, 2))
    loader = make(state=loader.state_dict())
    seen += islice(loader, 3)
    loader = make(3, loader.state_dict())
    assert seen + list(loader) == third
    assert list(make(4, loader.state_dict())) == fourth
    loader = make()
    assert [list(loader), list(make(state=loader.state_dict()))] == unbroken("sampler", epochs=2)
