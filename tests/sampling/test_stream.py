"""BatchStream in one process: its batches, its state and its errors."""

import copy
import hashlib
import json
import pickle
import weakref
from itertools import chain, count, cycle, islice
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.packing import token_lengths
from support.processes import run_python

from tensorfill import BatchSampler, BatchStream, ShapeError, UnsupportedError

STORED = Path(__file__).parent / "states_version_1.json"


def numbered(lengths):
    """Return samples whose ids are all the sample's number, so that a batch can be traced."""
    return [{"id": at, "input_ids": [at] * size} for at, size in enumerate(lengths)]


def ids(batches):
    return [[sample["id"] for sample in batch] for batch in batches]


def through_json(state):
    return json.loads(json.dumps(state))


def on_ranks(samples, max_tokens, world_size, **options):
    return [
        BatchStream(samples, max_tokens, rank=rank, world_size=world_size, **options)
        for rank in range(world_size)
    ]


SAMPLES = numbered((token_lengths(400) // 16).tolist())
OPTIONS = st.fixed_dictionaries(
    {
        "max_tokens": st.sampled_from([256, 300, 1000, 10**6]),
        "world_size": st.integers(1, 4),
        "buffer": st.sampled_from([1, 7, 40, 150, 10_000]),
        "packed": st.booleans(),
        "shuffle": st.booleans(),
        "max_items": st.sampled_from([None, None, 2, 5]),
        "multiple_of": st.sampled_from([1, 8]),
        "buckets": st.sampled_from([None, None, (10, 128, 256)]),
    }
)


@given(OPTIONS, st.integers(8, 160))
def test_a_pass_keeps_every_promise(options, size):
    ranks = [list(stream) for stream in on_ranks(SAMPLES[:size], **options)]
    assert len(set(map(len, ranks))) == 1
    assert sorted(chain(*ids(chain(*ranks)))) == list(range(size))
    for batch in chain(*ranks):
        sizes = [len(sample["input_ids"]) for sample in batch]
        rows, width = (1, sum(sizes)) if options["packed"] else (len(batch), max(sizes))
        width = next(each for each in options["buckets"] or [width] if each >= width)
        assert rows * (width + -width % options["multiple_of"]) <= options["max_tokens"]
        assert 1 <= len(batch) <= (options["max_items"] or size)


@pytest.mark.slow
@given(st.lists(st.tuples(OPTIONS, st.floats(0, 0.4)), min_size=1, max_size=3), OPTIONS)
def test_any_chain_of_resumes_holds_each_sample_once(legs, last):
    samples = SAMPLES[:120]
    state, seen = BatchStream(samples, 256).state_dict(), []
    for options, share in [*legs, (last, 1)]:
        states = []
        for stream in on_ranks(samples, **options):
            stream.load_state_dict(state)
            steps = int(share * len(list(copy.copy(stream))))
            seen += chain(*ids(islice(stream, steps)))
            states.append(through_json(stream.state_dict()))
        assert states == states[:1] * len(states)
        state = states[0]
    assert sorted(seen) == list(range(120))


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("tail", range(40, 46))
def test_a_tail_of_samples_that_each_fill_a_batch_ends_evenly(packed, tail):
    samples = numbered([2] * 30 + [10] * tail)
    ranks = [ids(stream) for stream in on_ranks(samples, 10, 5, buffer=16, packed=packed)]
    assert len(set(map(len, ranks))) == 1
    assert sorted(chain(*chain(*ranks))) == list(range(len(samples)))


@pytest.mark.parametrize(
    "world_size", [8, *(pytest.param(each, marks=pytest.mark.slow) for each in (64, 512))]
)
def test_many_ranks_end_in_step_and_hand_over_to_a_few(world_size):
    lengths = token_lengths(3000).tolist()
    options = {"key": lengths.__getitem__, "buffer": 2000, "packed": world_size != 64}
    first, rest = [], []
    for stream in on_ranks(range(3000), 2048, world_size, **options):
        batches = iter(stream)
        first += next(batches)
        state = stream.state_dict()
        rest.append(list(batches))
    assert len(set(map(len, rest))) == 1
    assert sorted(chain(first, *chain(*rest))) == list(range(3000))
    for stream in on_ranks(range(3000), 4096, 3, **options):
        stream.load_state_dict(state)
        first += chain(*stream)
    assert sorted(first) == list(range(3000))


@pytest.mark.parametrize("packed", [False, True])
def test_one_buffer_is_planned_as_the_sampler_plans_it(packed):
    options = {"packed": packed, "shuffle": False, "rank": 1, "world_size": 3}
    lengths = [len(sample["input_ids"]) for sample in SAMPLES]
    assert ids(BatchStream(SAMPLES, 500, **options)) == list(BatchSampler(lengths, 500, **options))


def test_little_is_wasted():
    lengths = token_lengths(30_000).tolist()
    rows = list(BatchStream(lengths[:20_000], 2048, key=int, packed=True, buffer=1000))
    assert sum(lengths[:20_000]) > 0.998 * 2048 * len(rows)
    batches = BatchStream(lengths, 8192, key=int)
    assert sum(lengths) > 0.985 * sum(len(batch) * max(batch) for batch in batches)


def test_batches_change_with_the_epoch_and_the_seed():
    stream = BatchStream(SAMPLES, 500, buffer=100)
    first = ids(stream)
    assert ids(stream) == first != ids(BatchStream(SAMPLES, 500, buffer=100, seed=1))
    begun = iter(stream)
    stream.set_epoch(1)
    assert ids(begun) == first != ids(stream)


class Sample(list):
    """A list that a weak reference can follow."""


def test_an_endless_stream_holds_only_its_buffer():
    alive, most = weakref.WeakValueDictionary(), 0

    def endless():
        nonlocal most
        for number, size in zip(count(), cycle(token_lengths(97) // 16)):
            sample = alive[number] = Sample([number] * size)
            most = max(most, len(alive))
            yield sample

    stream = BatchStream(endless(), 256, buffer=100)
    sizes = [len(batch) for batch in islice(stream, 400)]
    assert len(alive) <= 1
    assert sum(sizes) > 2000
    assert most <= 100 + max(sizes)


@pytest.mark.parametrize(
    ("samples", "key"),
    [
        (["abc", "d"], None),
        ([np.ones(3), np.ones(1)], None),
        ([{"text": "abc"}, {"text": "d"}], "text"),
        ([("abc", 0), ("d", 1)], 0),
        ([3, 1], np.int64),
    ],
)
def test_forms_of_samples(samples, key):
    (longer,), (shorter,) = BatchStream(samples, 4, key=key, shuffle=False)
    assert longer is samples[0]
    assert shorter is samples[1]


class Resumable:
    """A source with an exact state. As many do, it carries on from wherever it was left."""

    def __init__(self, samples, fails_at=None):
        self.samples, self.fails_at, self.at, self.reads = samples, fails_at, 0, 0

    def __iter__(self):
        while self.at < len(self.samples):
            if self.at == self.fails_at:
                raise OSError("the disk is gone")
            self.at, self.reads = self.at + 1, self.reads + 1
            yield self.samples[self.at - 1]
        self.at = 0

    def state_dict(self):
        return {"at": self.at}

    def load_state_dict(self, state):
        self.at = state["at"]


class Inexact(Resumable):
    def state_dict(self):
        return {"at": self.at and self.at + 3}


@pytest.mark.parametrize("source", [list, Resumable, Inexact])
@pytest.mark.parametrize(
    "samples", [SAMPLES[:160], numbered([50] * 120)], ids=["long-tailed", "equal"]
)
def test_a_resume_at_every_step_gives_an_unbroken_run(source, samples):
    def make():
        return BatchStream(source(samples), 256, buffer=30, rank=1, world_size=2)

    stream = make()
    stream.set_epoch(2)
    state, whole = stream.state_dict(), ids(stream)
    for step in range(len(whole) + 1):
        stream = make()
        stream.load_state_dict(through_json(state))
        stream.set_epoch(2)
        assert stream.state_dict() == through_json(state)
        assert ids(pickle.loads(pickle.dumps(stream))) == whole[step:]
        assert ids(islice(stream, 1)) == whole[step : step + 1]
        state = stream.state_dict()
    assert ids(stream) == whole


def test_an_inexact_state_is_seen_where_lengths_say_nothing():
    def make():
        return BatchStream(Inexact(range(200)), 8, key=lambda sample: 2, buffer=20)

    before, after = make(), make()
    batches = iter(before)
    list(islice(batches, 25))
    after.load_state_dict(before.state_dict())
    assert list(after) == list(batches)


@pytest.mark.parametrize("world_size", [1, 4])
def test_an_exact_source_is_not_read_again(world_size):
    samples = SAMPLES * 5
    before = BatchStream(Resumable(samples), 256, buffer=100, world_size=world_size)
    for batch in islice(before, 0, None, 9):
        source = Resumable(samples)
        after = BatchStream(source, 256, buffer=100, world_size=world_size)
        after.load_state_dict(before.state_dict())
        assert next(iter(after), None) != batch
        assert source.reads <= 500


def test_a_broken_pass_does_not_shorten_the_next():
    stream = BatchStream(Resumable(SAMPLES), 256, buffer=50)
    next(iter(stream))
    assert ids(stream) == ids(BatchStream(SAMPLES, 256, buffer=50))


def test_an_error_of_the_source_reaches_the_caller_and_the_state_resumes():
    stream, seen = BatchStream(Resumable(SAMPLES, fails_at=222), 256, buffer=50), []
    with pytest.raises(OSError, match="the disk is gone"):
        seen.extend(stream)
    repaired = BatchStream(Resumable(SAMPLES), 256, buffer=50)
    repaired.load_state_dict(stream.state_dict())
    assert seen
    assert ids(seen) + ids(repaired) == ids(BatchStream(SAMPLES, 256, buffer=50))


def state_after(steps, samples=SAMPLES, **options):
    stream = BatchStream(samples, 256, buffer=50, **options)
    list(islice(stream, steps))
    return stream.state_dict()


@pytest.mark.parametrize("source", [list, Resumable])
@pytest.mark.parametrize(
    "changed",
    [
        SAMPLES[1:],
        SAMPLES[::-1],
        SAMPLES[:60],
        [],
        [{"input_ids": [7] * len(sample["input_ids"])} for sample in SAMPLES],
    ],
    ids=["shifted", "reversed", "shorter", "empty", "other ids"],
)
def test_a_source_that_has_changed(source, changed):
    stream = BatchStream(source(changed), 256, buffer=50)
    stream.load_state_dict(state_after(25, source(SAMPLES)))
    with pytest.raises(ShapeError, match="the source has changed"):
        next(iter(stream))


def test_every_field_of_a_state_is_guarded():
    state, stream = state_after(25), BatchStream(SAMPLES, 256, buffer=50)
    broken = [{name: x for name, x in state.items() if name != lost} for lost in state]
    broken += [state | {name: 77} for name in state if name != "source"]
    broken += [state | {"window": state["window"] | {name: 77}} for name in state["window"]]
    for each in [*broken, None, BatchSampler([1], 1).state_dict()]:
        with pytest.raises(ShapeError, match="the state "):
            stream.load_state_dict(each)
    assert ids(stream) == ids(BatchStream(SAMPLES, 256, buffer=50))


def test_a_damaged_state_of_the_source_is_done_without():
    stream = BatchStream(Resumable(SAMPLES), 256, buffer=50)
    stream.load_state_dict(state_after(40, Resumable(SAMPLES)) | {"source": {}})
    assert ids(stream) == ids(BatchStream(SAMPLES, 256, buffer=50))[40:]


def test_a_generator_gives_one_pass():
    stream = BatchStream((sample for sample in SAMPLES), 256)
    iter(stream)
    assert ids(stream) == ids(BatchStream(SAMPLES, 256))
    with pytest.raises(UnsupportedError, match="read only once, so there is no second pass"):
        list(stream)
    with pytest.raises(UnsupportedError, match="read only once, so a state cannot"):
        BatchStream(iter(SAMPLES), 256).load_state_dict(stream.state_dict())


def test_an_iterable_around_one_generator_gives_one_pass():
    class Wrapper:
        inner = iter(SAMPLES)

        def __iter__(self):
            return self.inner

    stream = BatchStream(Wrapper(), 256)
    assert list(stream)
    with pytest.raises(UnsupportedError, match="its second pass is empty"):
        list(stream)


def test_a_sample_over_a_smaller_budget_is_named_after_a_resume():
    samples = numbered([1] * 20 + [200, 200])
    stream = BatchStream(samples, 100)
    stream.load_state_dict(state_after(1, samples, shuffle=False))
    with pytest.raises(ShapeError, match="sample 21 has length 200"):
        list(stream)


@pytest.mark.parametrize(
    ("samples", "options", "error", "message"),
    [
        (["a"] * 25 + ["a" * 11], {"buffer": 4}, ShapeError, "sample 25 has length 11, over max"),
        (["a" * 9], {"multiple_of": 4}, ShapeError, "padded to 12"),
        ([1], {"key": lambda sample: 2**70}, ShapeError, "sample 0 has length"),
        ([1, -1], {"key": int}, ShapeError, "sample 1 .* -1"),
        (["a", 5], {}, UnsupportedError, "sample 1 is an int that has no length"),
        ([{"text": "a"}], {}, UnsupportedError, "no field 'input_ids'"),
        (["a", "b"], {"world_size": 3}, ShapeError, "ends with 2 samples .* give more samples"),
        (["a" * 9] * 99, {"world_size": 2}, ShapeError, "let a batch hold more"),
        (["a"], {"buffer": 0}, ShapeError, "buffer is 0"),
        (["a"], {"rank": 1}, ShapeError, "rank is 1"),
        (5, {}, UnsupportedError, "samples is an int"),
        ({"train": []}, {}, UnsupportedError, "samples is a dict"),
    ],
)
def test_bad_input(samples, options, error, message):
    with pytest.raises(error, match=message):
        list(BatchStream(samples, 10, **options))


def test_an_empty_stream_has_no_batches():
    assert list(BatchStream([], 10, world_size=2)) == list(BatchStream([], 10, packed=True)) == []


def test_repr():
    assert repr(BatchStream([], 64, packed=True)) == (
        "<BatchStream, max_tokens=64, packed=True, buffer=10000, epoch=0>"
    )


@pytest.mark.slow
def test_it_imports_no_torch_and_is_a_dataset_once_torch_is_there():
    code = """
        import sys, tensorfill
        stream = tensorfill.BatchStream(["a", "b"], 1, shuffle=False)
        print(list(stream), bool(stream.state_dict()), "torch" in sys.modules)
        import torch
        print(list(torch.utils.data.DataLoader(stream, batch_size=None)))
    """
    assert run_python(code) == "[['a'], ['b']] True False\n[['a'], ['b']]"


# Saved runs resume by these results. A failure here is a bug in the code, never in the numbers.
GOLDEN_LENGTHS = [(item * 7919 % 2048) ** 3 // 2048**2 for item in range(3000)]
FROZEN = [
    ({}, "39b3765e5a6c8937"),
    ({"shuffle": False, "rank": 1, "world_size": 7}, "3d519dae36cc4a7c"),
    ({"seed": -3, "rank": 4, "world_size": 100, "max_items": 50}, "5982b0231263563a"),
    ({"multiple_of": 8, "buckets": [30, 100, 700, 2048]}, "29b2be583b597b4a"),
    ({"packed": True}, "71b149ed1edfed13"),
    ({"packed": True, "seed": 9, "rank": 3, "world_size": 16, "max_items": 20}, "4146de60229cbaa2"),
]


def golden_stream(**options):
    source = Resumable(range(3000))
    return BatchStream(source, 4096, key=GOLDEN_LENGTHS.__getitem__, buffer=500, **options)


def digest(batches):
    return hashlib.sha256(json.dumps(list(batches)).encode()).hexdigest()[:16]


@pytest.mark.parametrize(("options", "expected"), FROZEN)
def test_the_order_is_frozen(options, expected):
    stream = golden_stream(**options)
    stream.set_epoch(3)
    assert digest(stream) == expected


@pytest.mark.parametrize("name", ["BatchSampler", "BatchStream"])
def test_stored_states_still_resume(name):
    # Each was saved on three ranks, after a start on two.
    stored = json.loads(STORED.read_text())[name]
    for world_size, expected in stored["rest"].items():
        options = {"rank": 1, "world_size": int(world_size)}
        is_stream = name == "BatchStream"
        resumed = (
            golden_stream(**options) if is_stream else BatchSampler(GOLDEN_LENGTHS, 4096, **options)
        )
        resumed.load_state_dict(stored["state"])
        assert digest(resumed) == expected
