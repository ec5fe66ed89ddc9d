"""Saving and loading the sampler's position, and how it moves from epoch to epoch."""

import json
import pickle
from itertools import chain, islice

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.packing import token_lengths

from tensorfill import BatchSampler, ShapeError

LENGTHS = token_lengths(300)


def epoch_of(epoch, **options):
    sampler = BatchSampler(LENGTHS, 4096, **options)
    sampler.set_epoch(epoch)
    return list(sampler)


def through_json(state):
    return json.loads(json.dumps(state))


LEG = st.fixed_dictionaries(
    {
        "max_tokens": st.sampled_from([2048, 4096, 9000]),
        "world_size": st.integers(1, 4),
        "packed": st.booleans(),
        "shuffle": st.booleans(),
        "seed": st.integers(0, 1),
        "buckets": st.sampled_from([None, (100, 2048)]),
    }
)


@given(st.lists(st.tuples(LEG, st.floats(0, 0.4)), min_size=1, max_size=4), LEG)
def test_any_chain_of_resumes_holds_each_item_once(legs, last):
    first = BatchSampler(LENGTHS, 4096)
    first.set_epoch(2)
    state, seen = first.state_dict(), []
    for options, share in [*legs, (last, 1)]:
        states = []
        for rank in range(options["world_size"]):
            sampler = BatchSampler(LENGTHS, rank=rank, **options)
            whole = len(sampler)
            sampler.load_state_dict(state)
            sampler.set_epoch(2)
            assert len(sampler) == whole
            rest = list(sampler)
            steps = int(share * len(rest))
            seen += chain(*rest[:steps])
            states.append((len(rest), through_json(sampler.state_dict(consumed=steps))))
        assert states == states[:1] * len(states)
        state = states[0][1]
    assert sorted(seen) == list(range(300))
    assert len(json.dumps(state)) < 1200


@pytest.mark.parametrize("options", [{}, {"packed": True, "rank": 1, "world_size": 3}])
def test_a_resume_at_every_step_gives_an_unbroken_run(options):
    sampler = BatchSampler(LENGTHS, 4096, **options)
    sampler.set_epoch(3)
    whole, state = epoch_of(3, **options), sampler.state_dict()
    for step in range(len(whole) + 1):
        sampler = BatchSampler(LENGTHS, 4096, **options)
        sampler.load_state_dict(through_json(state))
        assert list(pickle.loads(pickle.dumps(sampler))) == whole[step:]
        assert list(islice(sampler, 1)) == whole[step : step + 1]
        state = sampler.state_dict()
        assert len(state["legs"]) <= 1
    sampler.set_epoch(4)
    assert list(sampler) == epoch_of(4, **options)


def test_one_rank_moves_on_until_the_epoch_is_set():
    sampler = BatchSampler(LENGTHS, 4096)
    next(iter(sampler))
    assert [list(sampler), list(sampler)] == [epoch_of(0), epoch_of(1)]
    between, late = sampler.state_dict(), sampler.state_dict(consumed=5)
    assert list(pickle.loads(pickle.dumps(sampler))) == epoch_of(2)
    sampler.load_state_dict(between)
    assert list(sampler) == epoch_of(2)
    sampler.load_state_dict(late)
    assert [list(sampler), list(sampler)] == [epoch_of(1)[5:], epoch_of(2)]
    sampler.set_epoch(7)
    assert list(sampler) == list(sampler) == epoch_of(7)


def test_several_ranks_never_move_on_by_themselves():
    sampler = BatchSampler(LENGTHS, 4096, world_size=2)
    sampler.load_state_dict(sampler.state_dict(consumed=3))
    whole = epoch_of(0, world_size=2)
    assert [list(sampler), list(sampler), list(sampler)] == [whole[3:], whole, whole]


def test_setting_the_current_epoch_keeps_a_skip():
    sampler = BatchSampler(LENGTHS, 4096)
    sampler.set_epoch(2, skip=4)
    sampler.set_epoch(2)
    assert list(sampler) == epoch_of(2)[4:]
    sampler.load_state_dict(sampler.state_dict(consumed=1))
    assert (len(sampler), next(iter(sampler))) == (len(epoch_of(2)), epoch_of(2)[5])
    sampler.set_epoch(2, skip=0)
    assert list(sampler) == epoch_of(2)


def test_dropped_batches_do_not_return_after_the_end():
    before = BatchSampler([4] * 14, 8, world_size=3, drop_last=True)
    after = BatchSampler([4] * 14, 8)
    after.load_state_dict(before.state_dict(consumed=2))
    assert list(after) == []


def edited(**fields):
    return BatchSampler(LENGTHS, 4096).state_dict(consumed=3) | fields


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (None, "is a NoneType"),
        ({"epoch": 1}, "not a BatchSampler's"),
        (edited(version=2), "version 2"),
        (edited(epoch=1), "damaged"),
        (edited(legs={1, 2}), "damaged"),
        (BatchSampler(LENGTHS[::-1], 4096).state_dict(), "other lengths"),
        (BatchSampler(LENGTHS[1:], 4096).state_dict(), "it had 299 items"),
        (BatchSampler(LENGTHS, 4096, max_items=1).state_dict(consumed=299), "too little is left"),
    ],
)
def test_a_refused_state_changes_nothing(state, message):
    sampler = BatchSampler(LENGTHS, 4096, world_size=2)
    sampler.set_epoch(5, skip=1)
    with pytest.raises(ShapeError, match=message):
        sampler.load_state_dict(state)
    assert list(sampler) == epoch_of(5, world_size=2)[1:]


@pytest.mark.parametrize("consumed", [-1, 4, 1.5])
def test_consumed_is_within_the_pass(consumed):
    with pytest.raises(ShapeError, match="consumed"):
        BatchSampler([4] * 6, 8).state_dict(consumed=consumed)
