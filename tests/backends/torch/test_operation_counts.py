"""What torch is asked to do: how many operators, how large, and never a read back from a device."""

import pytest
import torch
from support.model_calls import assert_same
from support.torch_devices import DEVICES
from torch.utils._python_dispatch import TorchDispatchMode

import tensorfill as tf

# A meta tensor has no values, so any attempt to read one back raises.
off_the_host = pytest.mark.parametrize("device", sorted({"meta", *DEVICES} - {"cpu"}))

MEMBERS = {
    "mask": lambda batch: batch.mask(),
    "additive mask": lambda batch: batch.mask("float16", keep=0, pad=tf.LOWEST),
    "positions": lambda batch: batch.positions(start=2),
    "segment_ids": lambda batch: batch.segment_ids(),
    "attention_mask": lambda batch: batch.attention_mask(window=3),
}
BATCHES = {
    "padded": lambda items: tf.pad_batch(items, side="left"),
    "packed": lambda items: tf.pack_batch(items, length=40),
}


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations, self.host_elements, self.elements, self.read_backs = [], 0, 0, 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.operations.append(operation)
        result = operation(*args, **kwargs or {})
        size = result.numel() if isinstance(result, torch.Tensor) else 0
        is_on_host = result.is_cpu if size else isinstance(result, int | float)
        self.elements += size
        self.host_elements += size * is_on_host
        self.read_backs += is_on_host and not all(getattr(x, "is_cpu", True) for x in args)
        return result


def record(function, *arguments):
    with Recorder() as recorder:
        result = function(*arguments)
    return recorder, result


@off_the_host
@pytest.mark.parametrize("make", BATCHES.values(), ids=BATCHES)
@pytest.mark.parametrize("member", MEMBERS.values(), ids=MEMBERS)
def test_members_are_built_on_the_device(member, make, device):
    def batch(count, device):
        return make([torch.ones(size, device=device) for size in range(1, count + 1)])

    (few, _), (many, result) = (record(member, batch(count, device)) for count in (3, 40))
    assert few.operations == many.operations
    assert many.read_backs == 0
    assert many.host_elements <= 5 * 40  # A few integers for each item.
    expected = member(batch(40, "cpu"))
    assert (result.device.type, result.shape) == (device, expected.shape)
    if device != "meta":
        assert_same([result], [expected])


@off_the_host
@pytest.mark.parametrize(
    "call",
    [
        lambda x, lengths: tf.sequence_mask(lengths, 50, side="center"),
        lambda x, lengths: tf.causal_mask(len(x), 50, window=3, like=x),
        lambda x, lengths: tf.fill_padding(x, lengths, -1),
        lambda x, lengths: tf.fill_at(x, lengths, -1, axis=1),
        lambda x, lengths: tf.fill_band(x, -1, lower=1),
    ],
)
def test_lengths_and_indices_stay_on_the_device(call, device):
    (few, _), (many, result) = (
        record(call, torch.ones(count, 50, device=device), torch.arange(count, device=device))
        for count in (3, 40)
    )
    assert few.operations == many.operations
    assert (many.read_backs, many.host_elements, result.device.type) == (0, 0, device)


@pytest.mark.parametrize("device", DEVICES)
def test_the_backward_pass_of_unpad_is_linear(device):
    batch = tf.pad_batch([[0] * size for size in range(1, 65)])
    output = torch.ones(64, 64, device=device, requires_grad=True)
    recorder, _ = record(torch.cat(batch.unpad(output)).sum().backward)
    assert recorder.elements < 8 * output.numel()
    assert_same([output.grad], [batch.mask("float32")])


def test_a_mode_that_only_watches_refuses_nothing():
    one = torch.tensor(1)
    _, batch = record(tf.pad_batch, [[one, one], [one]], torch.tensor(9), "int8")
    assert batch.values.tolist() == [[1, 1], [1, 9]]
