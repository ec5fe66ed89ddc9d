"""Order without waiting. A call that blocked inside a closed gate would never return."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest

import tensorfill

pytestmark = [pytest.mark.drivers, pytest.mark.slow]


@pytest.fixture
def pair(queue):
    return cl.CommandQueue(queue.context), cl.CommandQueue(queue.context)


def is_pending(event):
    return event.command_execution_status > cl.command_execution_status.COMPLETE


def test_no_call_waits_for_the_queue(pair, gate):
    own, _ = pair
    x, row = cla.to_device(own, np.zeros((4, 100), np.int32)), np.arange(100)
    with gate() as closed:
        x.events.append(cl.enqueue_marker(own, wait_for=[closed]))
        for value in range(40):  # Array.add_event would block at the thirteenth.
            tensorfill.fill(x, value)
        tensorfill.fill(x[1], row)
        tensorfill.fill(x[2], -1, where=row < 50)
        padded = tensorfill.pad(x, ((0, 1), (0, 0)), fill_value=row)
        tensorfill.full(1000, 1, device=own)
        tensorfill.pad_batch([[1, 2], [3]], device=own)
        assert is_pending(padded.events[-1])
        assert len(x.events) < 12
    assert padded.get()[:, [0, 99]].tolist() == [[39, 39], [0, 99], [-1, 39], [39, 39], [0, 99]]


def test_writes_from_two_queues_land_in_order(pair, gate):
    first, second = pair
    x = cla.to_device(first, np.zeros(1000, np.int32))
    with gate() as closed:
        event = tensorfill.prepare_fill(x, 1).run(wait_for=[closed])
        assert x.events[-1] is event
        for value in range(2, 30):
            tensorfill.fill(x.with_queue(pair[value % 2])[value:], value)
        assert all(map(is_pending, x.events))
    assert x.get(second).tolist() == [1, 1, *range(2, 29), *[29] * 971]


def test_a_fill_waits_for_the_work_of_pyopencl(pair, gate):
    first, second = pair
    x = cla.to_device(first, np.zeros(1000, np.int32))
    with gate() as closed:
        x.fill(1, wait_for=[closed])
        tensorfill.fill(x.with_queue(second)[1:], 2)
    assert (x + 1).get().tolist() == [2] + [3] * 999


def test_what_is_read_is_not_overwritten_early(pair, gate):
    first, second = pair
    x, out = (cla.to_device(first, np.zeros(size, np.uint8)) for size in (3, 4))
    mask = cla.to_device(second, np.array([1, 0, 1], np.uint8))
    with gate() as closed:
        x.events.append(closed)
        tensorfill.fill(x, 7, where=mask)
        tensorfill.pad(mask, (1, 0), out=out)
        tensorfill.fill(mask, 0)
    assert [each.get().tolist() for each in (x, out, mask)] == [[7, 0, 7], [0, 1, 0, 1], [0, 0, 0]]


def test_a_pending_transfer_is_not_dropped(pair, gate):
    own, _ = pair
    x = cla.to_device(own, np.zeros(8, np.int32))
    with gate() as closed:
        ones = np.ones(8, np.int32)
        x.events.append(cl.enqueue_copy(own, x.data, ones, is_blocking=False, wait_for=[closed]))
        for value in range(20):
            tensorfill.fill(x[1:], value)
    assert x.get().tolist() == [1] + [19] * 7


def test_a_fill_finishes_first_if_its_event_cannot_be_recorded(pair):
    x = cla.to_device(pair[0], np.zeros(1000, np.int32))
    x.events = tuple(x.events)
    assert not is_pending(tensorfill.prepare_fill(x, 3).run())
    x.events = []
    assert x.get(pair[1]).tolist() == [3] * 1000


def test_an_out_of_order_queue(queue):
    unordered = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    own = cl.CommandQueue(queue.context, properties=unordered & queue.device.queue_properties)
    x = tensorfill.full((300, 300), 1, "int32", device=own)
    for value in range(2, 6):
        x = tensorfill.pad(x, 1, fill_value=value)
    assert x.get().diagonal()[:6].tolist() == [5, 4, 3, 2, 1, 1]


def test_an_empty_plan_still_orders(pair, gate):
    plan = tensorfill.prepare_fill(tensorfill.full(0, 0, device=pair[0]), 1)
    with gate() as closed:
        event = plan.run(wait_for=closed)
        assert is_pending(event)
    event.wait()


def test_a_plan_runs_again_and_follows_its_array(pair):
    x, other = (tensorfill.full(size, 0, device=pair[0]) for size in (3, 5))
    plan = tensorfill.prepare_fill(x, 4)
    assert x.get().tolist() == [0, 0, 0]
    for _ in range(2):
        tensorfill.fill(x, 9)
        plan.run()
        assert x.get().tolist() == [4, 4, 4]
    x.base_data, x.offset, x.events = other.base_data, 8, other.events
    plan.run()
    assert other.get().tolist() == [0, 4, 4, 4, 0]


def test_threads_share_kernels_and_an_array(queue):
    x = tensorfill.full((8, 200), -1, "int32", device=queue)

    def work(row):
        view = x.with_queue(cl.CommandQueue(queue.context))[row]
        for column in range(200):
            tensorfill.fill(view[column:], row * 200 + column)

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(8)))
    assert x.get().ravel().tolist() == list(range(1600))
