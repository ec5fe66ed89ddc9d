"""Enqueueing kernels in the order that the arrays' events ask for, without ever waiting."""

import threading
from collections.abc import Iterable, Sequence
from typing import Any

import pyopencl as cl

from tensorfill._backends.opencl.errors import translated
from tensorfill._errors import DeviceError, UnsupportedError, quote

# Array.add_event blocks once an array has 12 events. Staying well under that also keeps the
# caller's next PyOpenCL operation from blocking on our account.
_MAX_EVENTS = 6
_STATUS = cl.event_info.COMMAND_EXECUTION_STATUS
_QUEUED = cl.command_execution_status.QUEUED

# A kernel's arguments are shared state until it is enqueued, and so are the lists of events.
_lock = threading.Lock()


# A kernel, its global and local sizes, and its arguments.
Command = tuple[Any, tuple[int], tuple[int], tuple[Any, ...]]


def read_events(wait_for: Any, queue: Any) -> list[Any]:
    events = list(wait_for) if isinstance(wait_for, Iterable) else [wait_for]
    for event in events:
        if not isinstance(event, cl.Event):
            raise UnsupportedError(f"wait_for has {quote(event)}; give a list of pyopencl.Event")
        if event.context != queue.context:
            raise DeviceError(
                "wait_for has an event of another OpenCL context than the array; "
                "call its wait() first instead"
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
            event = None if commands else cl.enqueue_marker(queue, wait_for=pending or None)
            for kernel, global_size, local_size, arguments in commands:
                kernel.set_args(*arguments)
                event = cl.enqueue_nd_range_kernel(
                    queue, kernel, global_size, local_size, None, pending
                )
                pending = [event]  # The queue may be out of order.
            queue.flush()
        except cl.Error as error:
            raise translated(error, "run a fill") from error
        for history, count in zip(histories, counts, strict=True):
            if history and history[-1] is event:  # Two views of one array.
                continue
            if was_idle:
                del history[:count]
            elif count >= _MAX_EVENTS:  # The new event stands for those that it waits on.
                history[:count] = [each for each in history[:count] if _blocks_when_freed(each)]
            history.append(event)
    return event


def unfinished(events: Iterable[Any]) -> list[Any]:
    """Those that a command must wait on, failed ones included, made ready for that.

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
    """The event of a host transfer guards the host memory in this way."""
    return isinstance(event, cl.NannyEvent) and event.command_execution_status > 0
