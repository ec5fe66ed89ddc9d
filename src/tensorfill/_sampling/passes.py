"""One pass over a stream: its windows in turn, and the state after each step.

A state describes the window that the last batch came from, and counts the steps taken from it. To
resume, that window is found and planned again. If the options have changed, all that it had left
is carried into the next one.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tensorfill._errors import ShapeError
from tensorfill._sampling.options import Options, read_options
from tensorfill._sampling.reading import Reader
from tensorfill._sampling.shuffling import RandomStream
from tensorfill._sampling.states import damaged, seal, unseal
from tensorfill._sampling.windows import WindowPlan, plan_window, window_size
from tensorfill._sampling.workers import Worker

_KIND = "BatchStream"
# These change at every step or belong to the source, so the window's checksum leaves them out.
_UNCHECKED = ("step", "wait", "check", "worker", "source")

State = dict[str, Any]


def _at(state: State, step: int, wait: int) -> State:
    """Return the state after `step` steps of its window. Other workers take the next `wait`."""
    # This runs at every step, and a copy that gains no key is the quickest way.
    moved = state.copy()
    moved["step"], moved["wait"], moved["check"] = step, wait, step * 65_537 + wait + 1
    return moved


def first_state(epoch: int) -> State:
    """Return the state at the start of an epoch."""
    return _at(
        seal(_KIND, {"epoch": epoch, "window": None}) | {"worker": None, "source": None}, 0, 0
    )


def read_state(given: Mapping[str, Any]) -> State:
    """Return a copy of a saved state, or raise if it is not whole."""
    unseal(_KIND, given, _UNCHECKED)
    state, step, wait = dict(given), given["step"], given["wait"]
    is_typed = {type(step), type(wait)} == {int} and isinstance(state["worker"], list | None)
    if not is_typed or _at(state, step, wait)["check"] != state["check"]:
        raise damaged()
    return state


def is_at_end(state: State) -> bool:
    """Return whether the pass has nothing more for the process that saved this state."""
    window = state["window"]
    return bool(window and window["is_last"] and state["step"] + state["wait"] >= window["steps"])


def delayed(state: State, steps: int) -> State:
    """Return the state that resumes `steps` later, or one earlier for -1."""
    wait = state["wait"] + steps
    return _at(state, state["step"], max(wait, -state["step"]))


def for_worker(state: State, worker: Worker | None, options: Options, buffer: int) -> State:
    """Return the state from which this worker takes its steps."""
    place = worker and [worker.id, worker.workers]
    if state["worker"] is None:
        return delayed(state, worker.id) | {"worker": place} if worker else state
    window = state["window"]
    if place != state["worker"] or (window and not _is_planned_with(window, options, buffer)):
        raise ShapeError(
            "the state was saved in a loader's worker, and holds that worker's part alone",
            "resume with the same num_workers, world_size and options",
            "save with num_workers=0 to be free to change them",
        )
    return state


def _is_planned_with(window: Mapping[str, Any], options: Options, buffer: int) -> bool:
    return bool(window["options"] == options.stored() and window["buffer"] == buffer)


class Pass:
    """The batches from a state on. `state` follows them, and `stride` is the number of workers.

    Only the iterator holds the reader, so the samples and the source's files go when it does.
    """

    def __init__(self, options: Options, buffer: int, state: State, stride: int) -> None:
        self._options, self._buffer, self._stride = options, buffer, stride
        # The state is made only when it is asked for.
        self._place = state, state["step"], state["wait"]
        self.epoch: int = state["epoch"]
        self.is_finished = False

    def state(self) -> State:
        state, step, wait = self._place
        return _at(state, step, wait)

    def _plan(
        self, reader: Reader, number: int, start: int, options: Options, buffer: int
    ) -> WindowPlan:
        size = window_size(buffer, options.world_size)
        ages = np.maximum(-((reader.positions - start) // size), 0)
        random = RandomStream(options.seed).branch(self.epoch).branch(number)
        return plan_window(reader.lengths, ages, options, random, reader.has_ended)

    def _next_window(self, reader: Reader, previous: State) -> tuple[State, WindowPlan]:
        options, buffer = self._options, self._buffer
        number = previous["window"]["number"] + 1 if previous["window"] else 0
        start = reader.position
        reader.read(max(window_size(buffer, options.world_size) - len(reader.samples), 0), options)
        plan = self._plan(reader, number, start, options, buffer)
        found_by, source_state = reader.describe(start)
        window = {"number": number, "steps": plan.steps, "is_last": reader.has_ended, **found_by}
        window |= {"options": options.stored(), "buffer": buffer}
        state = seal(_KIND, {"epoch": self.epoch, "window": window})
        return _at(state | {"worker": previous["worker"], "source": source_state}, 0, 0), plan

    def _first_window(self, reader: Reader) -> tuple[State, WindowPlan, int]:
        """Return the window to start in, and the first step to take from it."""
        state, step, wait = self._place
        window = state["window"]
        if window is None:
            return *self._next_window(reader, state), wait
        reader.find(window | {"source": state["source"]})
        options = read_options(**window["options"])
        plan = self._plan(reader, window["number"], window["start"], options, window["buffer"])
        if _is_planned_with(window, self._options, self._buffer):
            return state, plan, step + wait
        reader.keep(plan.left(len(reader.samples), step + min(wait, 0)))
        reader.check_fit(self._options)
        return *self._next_window(reader, state), max(wait, 0)

    def _has_more(self) -> bool:
        state, step, wait = self._place
        # With other options the steps after `step` are planned anew, and may be more.
        return not is_at_end(_at(state, step, min(wait, 0)))

    def batches(self, reader: Reader) -> Iterator[list[Any]]:
        rank, stride = self._options.rank, self._stride
        if self._has_more():
            state, plan, step = self._first_window(reader)
            while True:
                own = slice(rank, None, plan.world_size)
                starts, stops = plan.starts[own].tolist(), plan.stops[own].tolist()
                items, sample = plan.items.tolist(), reader.samples.__getitem__
                while step < len(starts):
                    self._place = state, step + 1, stride - 1
                    yield list(map(sample, items[starts[step] : stops[step]]))
                    step += stride
                del sample
                reader.keep(plan.left(len(reader.samples), plan.steps))
                if reader.has_ended:
                    break
                step -= plan.steps
                state, plan = self._next_window(reader, state)
            self._place = state, plan.steps, 0
        self.is_finished = True
