"""Enqueueing kernels in the order that the arrays' events ask for, without ever waiting."""

import threading
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import pyopencl as cl

from tensorfill._backends.opencl.errors import translated
from tensorfill._errors import DeviceError, UnsupportedError, quote

# Array.add_event blocks once an array has over 12 events. Staying well under that keeps the
# caller's next PyOpenCL operation from blocking on our account. No result depends on the number.
_MAX_EVENTS = 6
_STATUS = cl.event_info.COMMAND_EXECUTION_STATUS
_QUEUED = cl.command_execution_status.QUEUED

# A kernel's arguments are shared state until it is enqueued, and so are the lists of events.
_lock = threading.Lock()


class Copy(NamedTuple):
    """A copy by the driver that fills the buffer `target` from `source`, starting at `offset`."""

    target: Any
    source: Any
    offset: int


# A command is a kernel with its global size, local size and arguments, or else a Copy.
Command = tuple[Any, tuple[int], tuple[int], tuple[Any, ...]] | Copy


def read_events(wait_for: Any, queue: Any) -> list[Any]:
    events = list(wait_for) if isinstance(wait_for, Iterable) else [wait_for]
    for event in events:
        if not isinstance(event, cl.Event):
            raise UnsupportedError(f"wait_for has {quote(event)}", "give a list of pyopencl.Event")
        if event.context != queue.context:
            raise DeviceError(
                "wait_for has an event of another OpenCL context than the array",
                "call its wait() first instead",
            )
    return events


def submit(
    queue: Any,
    commands: Sequence[Command],
    histories: Sequence[list[Any]],
    wait_for: Sequence[Any] = (),
) -> Any:
    """Run the commands in turn, after `wait_for` and every event in `histories`.

    `histories` are the event lists of the arrays that are read or written. Each gets the
    returned event, which is that of the last command.
    """
    with _lock:
        pending, counts = list(wait_for), []
        for history in histories:
            counts.append(len(history))
            pending += history
        try:
            pending = unfinished(pending)
            was_idle = not pending
            event: Any = None if commands else cl.enqueue_marker(queue, wait_for=pending or None)
            for command in commands:
                if isinstance(command, Copy):
                    event = _enqueue_copy(queue, command, pending)
                else:
                    kernel, global_size, local_size, arguments = command
                    kernel.set_args(*arguments)
                    event = cl.enqueue_nd_range_kernel(
                        queue, kernel, global_size, local_size, None, pending
                    )
                pending = [event]  # The queue may run commands out of order.
            queue.flush()
        except cl.Error as error:
            raise translated(error, "run a fill") from error
        is_recorded = True
        for history, count in zip(histories, counts, strict=True):
            is_recorded &= _record(history, event, count, was_idle)
    if not is_recorded:
        event.wait()  # Later work cannot be told to wait, so this work must be over first.
    return event


def _enqueue_copy(queue: Any, copy: Copy, wait_for: list[Any]) -> Any:
    target, source, offset = copy
    return cl.enqueue_copy(
        queue, target, source, src_offset=offset, byte_count=target.size, wait_for=wait_for
    )


def _record(history: Any, event: Any, count: int, was_idle: bool) -> bool:
    """Add `event`, which follows the first `count` events, to an array's list of events.

    PyOpenCL asks that only Array.add_event change that list, but add_event can block, and a fill
    must not. This is the one place that changes it. It returns False if there is no list to change.
    """
    if not isinstance(history, list):
        return False
    if history and history[-1] is event:  # Two views of one array share their list.
        return True
    if was_idle:
        del history[:count]
    elif count >= _MAX_EVENTS:  # The new event stands for those that it waits on.
        history[:count] = [each for each in history[:count] if _blocks_when_freed(each)]
    history.append(event)
    return True


def unfinished(events: Iterable[Any]) -> list[Any]:
    """Return the events that are pending or have failed, and flush the queues that hold them.

    The specification lets one queue wait on another's event only once that has been flushed.
    """
    found = []
    for event in events:
        if status := event.get_info(_STATUS):
            found.append(event)
            if status == _QUEUED and (owner := event.command_queue) is not None:
                owner.flush()
    return found


def _blocks_when_freed(event: Any) -> bool:
    """Return whether `event` is a pending host transfer's, whose destructor waits for it."""
    return isinstance(event, cl.NannyEvent) and event.command_execution_status > 0
