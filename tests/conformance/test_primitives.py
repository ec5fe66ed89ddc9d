"""Every primitive on every back end that declares it, beside a NumPy twin and by bytes.

Each check goes through the public calls, with the fast paths on and then off.
"""

import contextlib
import functools

import numpy as np
import pytest
from support.backends import SUBJECTS, chosen_subjects
from support.batches import twin
from support.strategies import same

import tensorfill
from tensorfill._dispatch import fast_paths
from tensorfill._dispatch.primitives import PRIMITIVES
from tensorfill._dispatch.registry import load_kind

SIDES = ["right", "left", "center"]


class Case:
    """Random input for one subject, as NumPy arrays."""

    def __init__(self, subject, seed, copies=False):
        self.subject, self.random, self.copies = subject, np.random.default_rng(seed), copies
        self.dtype = np.dtype(subject.dtypes[seed % len(subject.dtypes)])

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def size(self, low=0, high=6):
        return int(self.random.integers(low, high + 1))

    def shape(self, min_rank=1, low=0):
        return tuple(self.size(self.pick([low, 1, 1, 1])) for _ in range(self.size(min_rank, 3)))

    def elements(self, shape):
        numbers = self.random.integers(0, 2 if self.dtype == bool else 15, shape)
        if self.dtype.kind == "V" and self.dtype.type is np.void:
            data = np.repeat(numbers.astype("u1").ravel(), self.dtype.itemsize).tobytes()
            return np.frombuffer(data, self.dtype).reshape(shape)
        return np.asarray(numbers).astype(self.dtype)

    def value(self, shape=()):
        """The argument, and its array. It is one element, or a row if `shape` allows."""
        is_row = len(shape) and shape[-1] > 1 and self.dtype != object and self.pick([0, 0, 1])
        array = self.elements(shape[-1:] if is_row else ())
        is_number = array.ndim == 0 and self.dtype.kind in "biufcO"
        return array.item() if is_number else array, array

    def fills(self, shape, write, select):
        """Check a fill of a view, and that all around it stays. `select` gives its mask."""
        subject = self.subject
        if self.copies:
            return self.fills_a_copy(shape, write, select)
        window = tuple(slice(1, 1 + 2 * size, 2) for size in shape) if subject.has_views else ...
        whole = self.elements(tuple(2 * size + 2 for size in shape) if subject.has_views else shape)
        value, array = self.value(shape)
        tensor, expected = subject.tensor(whole), whole.copy()
        subject.call(lambda x: write(x[window] if subject.has_views else x, value), tensor)
        np.copyto(expected[window], array, where=select)
        return self.equals(tensor, expected)

    def fills_a_copy(self, shape, write, select):
        source, (value, array) = self.elements(shape), self.value(shape)
        tensor, expected = self.subject.tensor(source), source.copy()
        np.copyto(expected, array, where=select)
        self.equals(self.subject.call(lambda x: write(x, value, copy=True), tensor), expected)
        self.equals(tensor, source)

    def equals(self, tensor, expected):
        actual = self.subject.array(tensor)
        if expected.dtype == object:
            assert (actual.shape, actual.tolist()) == (expected.shape, expected.tolist())
        else:
            assert same(actual, expected), (actual, expected)

    def gives(self, expected, function, *arrays):
        self.equals(self.subject.call(function, *map(self.subject.tensor, arrays)), expected)

    def items(self):
        trailing = self.pick([(), (), (2,)])
        return [self.elements((self.size(), *trailing)) for _ in range(self.size(1, 4))]


def check_fill(case):
    case.fills(case.shape(), tensorfill.fill, True)


def check_masked_fill(case):
    shape = case.shape()
    mask = case.random.random(shape[case.size(0, len(shape) - 1) :]) < 0.5
    where = case.pick([mask, mask.tolist(), mask.astype("i4"), case.subject.tensor(mask)])
    where = where if mask.size and case.subject.backend != "numpy.ma" else mask
    case.fills(shape, functools.partial(tensorfill.fill, where=where), mask)


def check_fill_spans(case):
    shape, lower, upper = case.shape(2), case.size(-3, 2), case.pick([None, 0, 2])
    diagonals = np.arange(shape[-1]) - np.arange(shape[-2])[:, None]
    band = (lower <= diagonals) & (diagonals <= (99 if upper is None else upper))
    case.fills(shape, functools.partial(tensorfill.fill_band, lower=lower, upper=upper), band)

    lengths, side = case.random.integers(0, shape[1] + 1, shape[0]), case.pick(SIDES)
    is_real = twin([np.ones(size, int) for size in [*lengths, shape[1]]], 0, **_layout(side))[0][
        :-1
    ]
    padding = (is_real == 0)[(..., *[None] * (len(shape) - 2))]
    case.fills(
        shape,
        lambda x, *value, **copy: tensorfill.fill_padding(x, lengths, *value, side=side, **copy),
        padding,
    )


def check_fill_at(case):
    shape = case.shape(low=1)
    axis = case.size(0, len(shape) - 1)
    indices = case.random.integers(-shape[axis], shape[axis], case.size(1))
    chosen = np.zeros(shape, bool)
    np.moveaxis(chosen, axis, 0)[indices] = True
    given = case.pick([indices.tolist(), case.subject.tensor(indices.astype("i4"))])
    given = indices if case.subject.backend == "dask" else given  # Those are not computed unasked.
    case.fills(
        shape,
        lambda x, value, **copy: tensorfill.fill_at(x, given, value, axis=axis, **copy),
        chosen,
    )


def check_full(case):
    shape = case.shape(0)
    value, array = case.value(shape)
    expected = np.broadcast_to(array, shape)
    case.gives(expected, lambda: tensorfill.full(shape, value, case.dtype, **case.subject.place))
    case.gives(expected, lambda x: tensorfill.full_like(x, value), case.elements(shape))


def check_pad(case):
    source = case.elements(case.shape())
    widths = [(case.size(0, 2), case.size(0, 2)) for _ in source.shape]
    shape = tuple(size + sum(pair) for size, pair in zip(source.shape, widths, strict=True))
    value, array = case.value(shape)
    expected = np.broadcast_to(array, shape).copy()
    inside = (
        slice(pair[0], pair[0] + size) for size, pair in zip(source.shape, widths, strict=True)
    )
    expected[tuple(inside)] = source
    case.gives(expected, lambda x: tensorfill.pad(x, widths, fill_value=value), source)
    if len(source):
        case.gives(
            source[1:],
            lambda x: tensorfill.pad(x, {0: (-1, 0)}, fill_value=case.value()[0]),
            source,
        )


def check_pad_edges(case):
    source, mode = (
        case.elements(case.shape(low=1)),
        case.pick(["edge", "reflect", "symmetric", "wrap"]),
    )
    widths = [(case.size(0, 9), case.size(0, 3)) for _ in source.shape]
    numbers = np.pad(np.arange(source.size).reshape(source.shape), widths, mode)
    case.gives(source.ravel()[numbers], lambda x: tensorfill.pad(x, widths, mode), source)


def _layout(side, **options):
    defaults = {"axis": 0, "side": side, "length": None, "max_length": None, "multiple_of": 1}
    return defaults | {"too_long": "raise"} | options


def _batch_options(case):
    too_long = case.pick(["keep_start", "keep_end"])
    sizes = {"max_length": case.pick([None, None, 3]), "multiple_of": case.pick([1, 4])}
    return _layout(case.pick(SIDES), too_long=too_long, **sizes)


def _numbered(items):
    """Items that hold each element's number in all of them, end to end."""
    ends = np.cumsum([item.size for item in items])
    return [
        np.arange(end - item.size, end).reshape(item.shape)
        for item, end in zip(items, ends, strict=True)
    ]


def check_pad_batch(case):
    items, options, (value, array) = case.items(), _batch_options(case), case.value()
    pool = np.concatenate([*(item.ravel() for item in items), array[None]], dtype=case.dtype)
    expected = pool[twin(_numbered(items), -1, **options)[0]]
    case.gives(expected, lambda *each: tensorfill.pad_batch(each, value, **options).values, *items)

    packed = np.concatenate(_numbered(items))
    packed = np.pad(
        packed, [(0, -len(packed) % 4)] + [(0, 0)] * (packed.ndim - 1), constant_values=-1
    )
    pack = functools.partial(tensorfill.pack_batch, fill_value=value, multiple_of=4)
    case.gives(pool[packed][None], lambda *each: pack(each).values, *items)
    _check_ragged(case, items)


def _check_ragged(case, items):
    """A Ragged of the back end's own tensor gives what the list of its items does."""
    lengths, values = [len(item) for item in items], np.concatenate(items, dtype=case.dtype)
    value, cut = case.value()[0], {"max_length": 2, "too_long": "keep_end"}
    for call in (
        lambda ragged: tensorfill.pad_batch(ragged, value).values,
        lambda ragged: tensorfill.pad_batch(ragged, value, **cut).values,
        lambda ragged: tensorfill.pack_batch(ragged, value, length=8).values,
        lambda ragged: tensorfill.Ragged.from_items(ragged).values,
        lambda ragged: ragged[-1],
        lambda ragged: next(iter(ragged)),
    ):
        expected = call(tensorfill.Ragged.from_lengths(values, lengths))
        case.gives(
            expected, lambda x, f=call: f(tensorfill.Ragged.from_lengths(x, lengths)), values
        )


def check_upload(case):
    if not case.subject.has_views:  # A texture cannot be a batch.
        array = case.elements(case.shape())
        return case.equals(tensorfill.gl.upload(array), array)
    items, (value, _) = case.items(), case.value()
    pad = functools.partial(tensorfill.pad_batch, items, value, case.dtype)
    return case.gives(pad().values, lambda: pad(**case.subject.place).values)


def check_mask(case):
    (keep, kept), (pad, padding), queries = case.value(), case.value(), case.size()
    is_seen = np.tri(queries, queries + 2, 2, bool) & ~np.tri(queries, queries + 2, -1, bool)
    options = {"keep": keep, "pad": pad, "window": 3, **case.subject.place}
    expected = np.stack([padding, kept], dtype=case.dtype)[is_seen.astype(int)]
    case.gives(
        expected, lambda: tensorfill.causal_mask(queries, queries + 2, case.dtype, **options)
    )


def check_positions(case):
    items, options = [np.ones(len(item), "i4") for item in case.items()], _batch_options(case)
    is_real = twin(items, 0, **options)[0] == 1
    case.gives(is_real, lambda *each: tensorfill.pad_batch(each, **options).mask(), *items)
    expected = np.where(is_real, is_real.cumsum(1) + 1, 0)
    expected = expected.astype("i4" if case.subject.backend == "jax" else "i8")
    case.gives(
        expected, lambda *each: tensorfill.pad_batch(each, **options).positions(start=2), *items
    )


def _backend_and_device(case):
    x = case.subject.tensor(case.elements(1))
    backend = tensorfill._dispatch.select.owner_of(x).backend
    return backend, backend.device(x)


# The next two are the stuff of other primitives, and no public call is sure to reach them.


def check_allocate(case):
    (backend, device), shape = _backend_and_device(case), case.shape(0)
    tensor = backend.allocate(shape, case.dtype, device)
    assert (backend.shape(tensor), backend.dtype(tensor)) == (shape, case.dtype)


def check_copy(case):
    backend, shape = _backend_and_device(case)[0], case.shape()
    whole, source = case.elements((len(shape) + 9, *shape)), case.elements(shape)
    target = case.subject.tensor(whole)
    backend.copy(backend.view(target, (slice(2, 5),)), case.subject.tensor(source))
    expected = whole.copy()
    expected[2:5] = source
    case.equals(target, expected)


DECLARED = {(kernel.backend, kernel.primitive) for kernel in tensorfill.kernels()}


@pytest.fixture(scope="module")
def subjects():
    made = functools.cache(lambda name: SUBJECTS[name][1]())
    yield made
    if "tensorstore" in chosen_subjects():
        made("tensorstore").registration.remove()


@contextlib.contextmanager
def watching(backend, primitive):
    """Count the calls of a primitive. Being overridden, it has no fast path."""
    kernel, calls = getattr(load_kind(backend).backend, primitive), []

    def counted(*arguments):
        calls.append(primitive)
        return kernel(*arguments)

    with tensorfill.extend.register_kernel(primitive, backend, counted):
        yield calls


@pytest.mark.parametrize("has_fast_paths", [True, False], ids=["fast", "general"])
@pytest.mark.parametrize(
    ("name", "primitive"),
    [
        pytest.param(name, primitive, marks=[pytest.mark.drivers] * (backend in ("opencl", "gl")))
        for name, (backend, _) in chosen_subjects().items()
        for primitive in PRIMITIVES
        if (backend, primitive) in DECLARED
    ],
)
def test_a_primitive_equals_its_twin(subjects, name, primitive, has_fast_paths):
    subject = subjects(name)
    with contextlib.ExitStack() as stack:
        if not has_fast_paths:
            stack.enter_context(fast_paths.switched_off(*fast_paths.ALL))
        is_watched = not has_fast_paths and subject.backend is not None
        calls = stack.enter_context(watching(subject.backend, primitive)) if is_watched else None
        for seed in range(subject.cases):
            globals()[f"check_{primitive}"](Case(subject, seed + 100 * has_fast_paths))
    assert calls or not is_watched, "the check never reached the primitive"


@pytest.mark.parametrize("has_fast_paths", [True, False], ids=["fast", "general"])
@pytest.mark.parametrize(
    ("name", "primitive"),
    [
        pytest.param(name, primitive, marks=[pytest.mark.drivers] * (backend in ("opencl", "gl")))
        for name, (backend, _) in chosen_subjects().items()
        for primitive in ("fill", "masked_fill", "fill_spans", "fill_at")
        if (backend, primitive) in DECLARED or backend in ("jax", "dask")
    ],
)
def test_a_filled_copy_equals_its_twin(subjects, name, primitive, has_fast_paths):
    subject = subjects(name)
    with fast_paths.switched_off(*() if has_fast_paths else fast_paths.ALL):
        for seed in range(has_fast_paths, subject.cases, 2):
            globals()[f"check_{primitive}"](Case(subject, seed, copies=True))


def test_every_back_end_has_a_subject():
    assert {backend for backend, _ in DECLARED} == {backend for backend, _ in SUBJECTS.values()}
