from contextlib import contextmanager

import pyopencl as cl
import pytest
from support.opencl import default_queue


@pytest.fixture
def queue():
    return default_queue()


@pytest.fixture
def gate(queue):
    """`with gate() as event:` holds back whatever waits on the event until the block ends."""

    @contextmanager
    def closed():
        event = cl.UserEvent(queue.context)
        try:
            yield event
        finally:
            event.set_status(cl.command_execution_status.COMPLETE)

    return closed
