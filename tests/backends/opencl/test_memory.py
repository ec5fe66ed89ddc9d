"""Awkward places for bytes: seams of tiles, many axes, aliases, foreign and huge buffers."""

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.opencl import TINY_TILE_STYLES, foreign_queue, styled_queue
from support.strategies import (
    NUMERIC_DTYPES,
    as_bytes,
    broadcastable,
    layouts,
    random_array,
    random_bytes,
    seeds,
)

import tensorfill
from tensorfill._backends.opencl import programs
from tensorfill._backends.opencl.programs import Program

pytestmark = [pytest.mark.drivers, pytest.mark.slow]


@pytest.fixture(params=TINY_TILE_STYLES)
def styled(request):
    return styled_queue(TINY_TILE_STYLES[request.param])


def twin_views(queue, layout, seed):
    host = random_bytes(layout.size, seed)
    whole = cla.to_device(queue, host)
    place = {"offset": layout.offset, "strides": layout.strides, "events": whole.events}
    return host, whole, cla.Array(queue, layout.shape, layout.dtype, data=whole.data, **place)


@given(layouts(), seeds, st.data())
def test_fills_across_tiny_tiles_with_device_masks(styled, layout, seed, data):
    host, whole, x = twin_views(styled, layout, seed)
    shape = data.draw(st.one_of(st.just(()), broadcastable(layout.shape)))
    value, selected, where = random_array(shape, layout.dtype, seed), True, None
    if data.draw(st.booleans()):
        mask_layout = data.draw(layouts(np.dtype("u1"), data.draw(broadcastable(layout.shape))))
        mask_host, mask_whole, where = twin_views(styled, mask_layout, seed + 1)
        mask_host &= 0x82  # Any byte but zero selects.
        mask_whole.set(mask_host)
        selected = mask_layout.over(mask_host) != 0
    tensorfill.fill(x, value, where=where)
    np.copyto(as_bytes(layout.over(host)), as_bytes(value), where=selected)
    assert whole.get().tobytes() == host.tobytes()


@given(st.sampled_from(NUMERIC_DTYPES).flatmap(layouts), seeds, st.booleans(), st.data())
def test_python_numbers_and_rows_of_them(styled, layout, seed, is_row, data):
    host, whole, x = twin_views(styled, layout, seed)
    selected, where = True, None
    if data.draw(st.booleans()):
        mask_layout = data.draw(layouts(np.dtype("u1"), layout.shape))
        mask_host, mask_whole, where = twin_views(styled, mask_layout, seed + 1)
        mask_host &= 0x82
        mask_whole.set(mask_host)
        selected = mask_layout.over(mask_host) != 0
    for first in (0, 1):  # The second call finds its checks remembered.
        is_row = is_row and bool(layout.shape)
        value = [(first + at) % 2 for at in range(layout.shape[-1])] if is_row else first
        tensorfill.fill(x, value, where=where)
        np.copyto(layout.over(host), np.array(value, layout.dtype), where=selected)
        assert whole.get().tobytes() == host.tobytes()


def test_a_remembered_layout_is_checked_against_each_buffer(queue):
    flags = cl.mem_flags
    large, small, locked = (
        cla.Array(queue, 8, "i4", data=cl.Buffer(queue.context, access, size))
        for access, size in ((flags.READ_WRITE, 32), (flags.READ_WRITE, 31), (flags.READ_ONLY, 32))
    )
    assert tensorfill.fill(large, 1).get().tolist() == [1] * 8
    for x, message in ((small, "buffer of 31"), (locked, "READ_ONLY")):
        with pytest.raises(tensorfill.TargetError, match=message):
            tensorfill.fill(x, 1)


@pytest.mark.parametrize("period", [1, 3, 16, 20, 47, 48, 49, 64, 65])
def test_long_rows_of_any_period_and_alignment(styled, period):
    host, value = random_bytes((67, 40_003), 0), random_bytes(period, 1)
    x, repeats = cla.to_device(styled, host), 40_000 // period
    place = {"offset": 1, "strides": (40_003, period, 1), "events": x.events}
    tensorfill.fill(cla.Array(styled, (67, repeats, period), "u1", data=x.data, **place), value)
    host[:, 1 : 1 + repeats * period] = np.tile(value, repeats)
    assert x.get().tobytes() == host.tobytes()


def test_rows_of_every_short_length(styled):
    host = random_bytes((70, 9, 83), 0)
    x = cla.to_device(styled, host)
    for length in range(1, 71):
        tensorfill.fill(x[length - 1, :, 3 : 3 + length], length)
        host[length - 1, :, 3 : 3 + length] = length
    assert x.get().tobytes() == host.tobytes()


@pytest.mark.parametrize("shape", [(3,) * 11, (3, 500, 3, 4, 3)])
def test_many_axes_that_do_not_merge(styled, shape):
    host, window = np.zeros(shape, np.uint16), (slice(1, None),) * len(shape)
    x, value = cla.to_device(styled, host), random_array(host[window].shape, host.dtype, 0)
    tensorfill.fill(x[window], value)
    host[window] = value
    assert x.get().tobytes() == host.tobytes()


@pytest.fixture(scope="module", params=[(), ("-D__AVX512BW__",)], ids=["native", "as-with-avx512"])
def cpu_style_queue(request):
    """The macro only changes which loop cpu.cl chooses, so any processor can run both."""
    queue, build = foreign_queue(), programs._build
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(programs, "style_for", lambda _: programs.CPU_STYLE)
        patch.setattr(programs, "_build", lambda *given: build(*given[:2], request.param))
        programs.program_for(queue)
    return queue


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8", "c16"])
def test_blocks_of_64_cells_with_every_count_of_selected_ones(cpu_style_queue, dtype, step):
    random = np.random.default_rng(0)
    blocks = [random.permutation(64) < count for count in range(65)]
    selected = np.concatenate([*blocks, blocks[40][:37]])
    mask = selected * random.choice(np.array([1, 2, 0x80, 0xFF], np.uint8), len(selected))
    host = random_bytes((len(mask) * step + 2) * np.dtype(dtype).itemsize, 1).view(dtype)
    whole = cla.to_device(cpu_style_queue, host)
    tensorfill.fill(whole[1:-1:step], 7, where=cla.to_device(cpu_style_queue, mask))
    host[1:-1:step][selected] = 7
    assert whole.get().tobytes() == host.tobytes()


def test_a_mask_inside_its_target_is_read_first(queue):
    host = np.zeros(100_000, np.uint8)
    host[4096::7] = 1
    x = cla.to_device(queue, host)
    tensorfill.fill(x[1:], 1, where=x[:-1])
    x.finish()
    alias = cla.Array(queue, 90_000, "u1", data=x.data.get_sub_region(4096, 90_000))
    tensorfill.fill(x[4097:94_097], 1, where=alias)
    host[4097::7] = host[4098:94_097:7] = 1
    assert x.get().tobytes() == host.tobytes()


@pytest.fixture
def launched(monkeypatch):
    """The buffers of each kernel, target first. Drivers hide undefined uses, so tests look here."""
    found, commands = [], Program.commands

    def record(self, launches, arguments, *rest):
        found.append([each for each in arguments if isinstance(each, cl.MemoryObjectHolder)])
        return commands(self, launches, arguments, *rest)

    monkeypatch.setattr(Program, "commands", record)
    return found


def test_no_kernel_reads_a_write_only_buffer(queue, launched):
    host = np.arange(100, dtype=np.uint8) % 3
    flags = cl.mem_flags.WRITE_ONLY | cl.mem_flags.COPY_HOST_PTR
    source = cla.Array(queue, 100, "u1", data=cl.Buffer(queue.context, flags, hostbuf=host))
    window = slice(90, 20, -3)
    x = tensorfill.full((2, 24), 0, "uint8", device=queue)
    tensorfill.fill(x, 9, where=source[window])
    assert x.get().tobytes() == np.where(host[window], 9, 0).astype("u1").tobytes() * 2
    assert tensorfill.pad(source[window], 1).get().tobytes() == np.pad(host[window], 1).tobytes()
    assert tensorfill.full(24, source[window], device="cpu").tobytes() == host[window].tobytes()
    read = [buffer for buffers in launched for buffer in buffers[1:]]
    assert read
    assert not any(buffer.flags & cl.mem_flags.WRITE_ONLY for buffer in read)


def test_no_kernel_writes_a_read_only_buffer_from_an_allocator(queue, launched):
    allocator = cl.tools.ImmediateAllocator(queue, cl.mem_flags.READ_ONLY)
    x = cla.to_device(queue, np.ones(3, np.int32), allocator=allocator)
    assert tensorfill.full_like(x, 2).get().tolist() == [2, 2, 2]
    assert tensorfill.pad(x, (1, 0)).get().tolist() == [0, 1, 1, 1]
    assert launched
    assert not any(buffers[0].flags & cl.mem_flags.READ_ONLY for buffers in launched)


def test_no_kernel_gets_a_buffer_and_its_own_sub_buffer(queue, launched):
    host = np.arange(8192, dtype=np.uint8) % 2
    whole = cla.to_device(queue, host)
    part = cla.Array(queue, 8, "u1", data=whole.data.get_sub_region(4096, 8), events=whole.events)
    tensorfill.fill(whole[:8], 5, where=part)
    tensorfill.pad(whole[:6], 1, fill_value=7, out=part)
    host[1:8:2] = 5
    host[4096:4104] = [7, *host[:6], 7]
    assert whole.get().tobytes() == host.tobytes()
    both = {whole.data.int_ptr, part.data.int_ptr}
    assert launched
    assert not any(both <= {buffer.int_ptr for buffer in buffers} for buffers in launched)


def test_padding_an_array_into_its_own_buffer(queue):
    host = np.arange(50_000, dtype=np.int32)
    x = cla.to_device(queue, host)
    tensorfill.pad(x[:-5], (3, 2), fill_value=-1, out=x)
    assert x.get().tobytes() == np.pad(host[:-5], (3, 2), constant_values=-1).tobytes()


@pytest.mark.parametrize("value", [7, np.arange(100)])
@pytest.mark.parametrize("skip", [1, 4, 24])
def test_a_buffer_over_misaligned_host_memory(queue, skip, value):
    memory = np.zeros(4100, np.uint8)[skip : skip + 4000]
    buffer = cl.Buffer(queue.context, cl.mem_flags.USE_HOST_PTR, hostbuf=memory)
    x = tensorfill.fill(cla.Array(queue, (10, 100), "u4", data=buffer), value)
    assert x.get().tobytes() == np.full((10, 100), value, "u4").tobytes()


def test_shared_virtual_memory(queue):
    allocator = cl.tools.SVMAllocator(queue.context, alignment=0, queue=queue)
    x = cla.to_device(queue, np.zeros(300, np.int32), allocator=allocator)
    tensorfill.fill(x[1:], 5)
    assert tensorfill.pad(x, (0, 1), fill_value=x[1]).get().tolist() == [0] + [5] * 300
    assert tensorfill.full(300, 6, "int32", device=queue).get().tolist() == [6] * 300


def test_offsets_past_32_bits(queue):
    """Only the corners are touched, so that a CPU device needs little real memory."""
    size = 2**32 + 4096
    if size > queue.device.max_mem_alloc_size:  # Then the refusal is all that can be checked.
        with pytest.raises(MemoryError):
            tensorfill.full(size, 1, "uint8", device=queue)
        return
    buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, size)
    ends = cla.Array(queue, (2, 4096), "u1", data=buffer, strides=(2**32, 1))
    tensorfill.fill(ends, 1)
    tensorfill.fill(ends[1, 1:], 2)
    tensorfill.fill(ends[::-1, 2:5], [[3], [4]], where=[True, False, True])
    assert [ends[row, :6].get().tolist() for row in (0, 1)] == [
        [1, 1, 4, 1, 4, 1],
        [1, 2, 3, 2, 3, 2],
    ]
