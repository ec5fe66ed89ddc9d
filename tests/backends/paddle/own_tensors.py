"""Results, dtypes, places and batches, beside Paddle's own. test_paddle.py runs this file."""

import gc
import inspect

import numpy as np
import paddle
import pytest
from support.paddles import array, assert_same, leaf, tensor
from support.strategies import same

import tensorfill
from tensorfill import DeviceError, FillValueError, Ragged, ShapeError, UnsupportedError
from tensorfill._backends.paddle import DTYPE_NAMES, tensors

VarType = paddle.base.core.VarDesc.VarType
VAR_TYPES = "BOOL UINT8 INT8 INT16 INT32 INT64 FP16 BF16 FP32 FP64 COMPLEX64 COMPLEX128"
VAR_TYPES = dict(zip(DTYPE_NAMES, f"{VAR_TYPES} FP8_E4M3FN FP8_E5M2".split(), strict=True))


def ints(*rows):
    return [paddle.to_tensor(row, "int64") for row in rows]


@pytest.mark.parametrize("name", DTYPE_NAMES)
@pytest.mark.parametrize("shape", [[], [0, 2], [2, 3]], ids=str)
def test_every_spelling_of_a_dtype(name, shape):
    expected, code = paddle.full(shape, 1, name), getattr(VarType, VAR_TYPES[name])
    for result in (
        tensorfill.full(shape, 1, getattr(paddle, name)),
        tensorfill.full(shape, 1, code),
        tensorfill.full(shape, 1, name, like="paddle"),
        tensorfill.full(shape, 1, name, device=paddle.CPUPlace()),
        tensorfill.full_like(paddle.empty(shape, name), 1),
        tensorfill.fill(paddle.empty(shape, name), 1),
        tensorfill.paddle.full(shape, 1, code),
        tensorfill.paddle.fill_constant(shape=shape, value=1, dtype=code),
        tensorfill.paddle.fill_constant(shape=shape, value=1, dtype=code.value, like="paddle"),
    ):
        assert_same(result, expected)
    assert tensorfill.full(shape, 1, code, like="numpy").dtype == name


def test_a_tensors_own_place_and_device_ask_for_paddle():
    x = paddle.ones([2])
    for device in (x.place, x.device):
        assert_same(tensorfill.full(2, 1, "float32", device=device), x)
    assert_same(tensorfill.full_like(x, 1, device="cpu"), x)


def test_memory_is_reached_without_the_private_export(monkeypatch):
    assert tensors._export is not None
    monkeypatch.setattr(tensors, "_export", None)
    x = paddle.zeros([3], "bfloat16")
    tensorfill.fill(x[::2], 7)
    assert array(x).tolist() == [7, 0, 7]


def test_a_result_is_an_ordinary_tensor():
    """Its memory is NumPy's, and may come from the block cache."""
    x = tensorfill.full((1200, 1000), 3, paddle.float32)
    gc.collect()
    tensorfill.full((1200, 1000), 9, "float32")
    assert float(x.add_(x).mean()) == 6
    x.stop_gradient = False
    (x * x).sum().backward()
    assert float(x.grad.mean()) == 12


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_memory_order(dtype):
    x = paddle.ones([2, 3, 4], dtype).transpose([1, 2, 0])
    result = tensorfill.full_like(x, [5, 6])
    assert result.stride() == x.stride()
    assert result.astype("float32").sum([0, 1]).tolist() == [60, 72]
    assert tensorfill.full((2, 3), 1, dtype, like=x, order="F").stride() == [1, 2]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tensorfill.full(2, 1, "uint16", like="paddle"), UnsupportedError, "bfloat16"),
        (lambda: tensorfill.full(2, 1, paddle.uint64), UnsupportedError, "no uint64"),
        (lambda: tensorfill.full(2, "a", like="paddle"), UnsupportedError, "Paddle has no"),
        (lambda: tensorfill.full(2, 1, ">f4", like="paddle"), UnsupportedError, "Paddle has no"),
        (lambda: tensorfill.full(2, 1, VarType.RAW), UnsupportedError, "no type of number"),
        (lambda: tensorfill.full(2, 1, paddle.pstring), UnsupportedError, "no type of number"),
        (lambda: tensorfill.full(2, 1, device="gpu:99"), DeviceError, "it has 'cpu'"),
        (lambda: tensorfill.full([1] * 10, 1, paddle.int8), ShapeError, "limit is 9"),
        (lambda: tensorfill.full(2, 300, paddle.uint8), FillValueError, "300"),
        (lambda: tensorfill.pad_batch([["a"]], "", like="paddle"), UnsupportedError, "has no"),
        (lambda: tensorfill.fill(paddle.eye(2).to_sparse_coo(2), 1), UnsupportedError, "sparse"),
        (lambda: tensorfill.paddle.full(2, 1, device="cuda:99"), DeviceError, "Paddle cannot"),
        (lambda: tensorfill.paddle.full(2, 1, pin_memory=True), DeviceError, "pins"),
    ],
)
def test_what_paddle_cannot_serve(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_refused_fill_leaves_no_trace():
    x = paddle.ones([2, 3], "uint8")
    for options in ({"fill_value": 300}, {"fill_value": 1, "where": paddle.ones([2], "bool")}):
        with pytest.raises((FillValueError, ShapeError)):
            tensorfill.fill(x, **options)
    assert (x.tolist(), x.inplace_version) == ([[1] * 3] * 2, 0)


def test_a_tensor_without_memory_is_refused():
    with paddle.LazyGuard():
        layer = paddle.nn.Linear(2, 2)
    with paddle.no_grad(), pytest.raises(UnsupportedError, match="no memory"):
        tensorfill.fill(layer.weight, 1)


def test_a_static_graph_is_refused():
    paddle.enable_static()
    try:
        x = paddle.static.data("x", [-1, 3])
        for call in (
            lambda: tensorfill.fill(x, 1),
            lambda: tensorfill.full_like(x, 1),
            lambda: tensorfill.pad(x, 1),
            lambda: tensorfill.pad_batch([x]),
            lambda: tensorfill.full(2, 1, like="paddle"),
        ):
            with pytest.raises(UnsupportedError, match="static graph"):
                call()
    finally:
        paddle.disable_static()


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
@pytest.mark.parametrize("is_live", [False, True])
def test_pad_equals_paddles(mode, is_live):
    x = paddle.arange(24.0).reshape([1, 2, 3, 4])
    x.stop_gradient = not is_live
    ours = {"replicate": "edge", "circular": "wrap"}.get(mode, mode)
    result = tensorfill.pad(x, {2: (2, 0), 3: (1, 3)}, ours)
    expected = paddle.nn.functional.pad(x, [1, 3, 2, 0], mode)
    assert_same(result, expected)
    if is_live:
        weights = paddle.arange(float(result.size)).reshape(result.shape)
        assert_same(*(paddle.grad((y * weights).sum(), x)[0] for y in (result, expected)))


def test_masks_equal_paddles():
    (lengths,) = ints([[2, 0], [5, 3]])
    expected = paddle.nn.functional.sequence_mask(lengths, 4)
    assert_same(tensorfill.sequence_mask(lengths, 4, paddle.int64), expected)
    assert_same(tensorfill.sequence_mask(lengths, 4), expected.astype("bool"))
    causal = tensorfill.causal_mask(3, dtype=paddle.float32, keep=0, pad="-inf")
    assert_same(causal, paddle.triu(paddle.full([3, 3], -np.inf), 1))


@pytest.mark.parametrize("call", [tensorfill.pad_batch, tensorfill.pack_batch])
@pytest.mark.parametrize("is_live", [False, True])
def test_every_member_of_a_batch_is_paddles(call, is_live):
    rows = [[1, 2, 3], [], [4]]
    items = [leaf(row) if is_live else leaf(row).detach() for row in rows]
    batch, twin = call(items, -1), call([np.float32(row) for row in rows], -1)
    for member in (
        lambda b: b.values,
        lambda b: b.lengths,
        lambda b: b.mask(),
        lambda b: b.positions(),
        lambda b: b.segment_ids(),
        lambda b: b.attention_mask("bfloat16", keep=0, pad="-inf"),
        lambda b: b.unpad()[0],
        lambda b: b.unpad()[1],
        lambda b: b.to("cpu").values,
    ):
        assert same(array(member(batch)), member(twin))


def test_merged_prefixes():
    rows = [[1, 2, 3], [1, 2, 4]]
    batch, twin = tensorfill.merge_prefixes(ints(*rows)), tensorfill.merge_prefixes(rows)
    assert same(array(batch.attention_mask()), twin.attention_mask())
    assert [array(each).tolist() for each in batch.unpad()] == rows


@pytest.mark.parametrize("rows", [ints([1], [2, 3, 4]), paddle.to_tensor([[1, 0], [4, 5]])])
def test_map_batches(rows):
    sums = tensorfill.map_batches(lambda each: tensorfill.pad_batch(each).values.sum(1), rows)
    assert_same(paddle.stack(sums), *ints([1, 9]))


def test_the_collator_in_paddles_loader():
    class Samples(paddle.io.Dataset):
        def __len__(self):
            return 4

        def __getitem__(self, index):
            return {"ids": [7] * (index + 1), "label": index}

    collator = tensorfill.Collator({"ids": -1}, like="paddle")
    first, _ = paddle.io.DataLoader(Samples(), batch_size=2, collate_fn=collator)
    assert_same(first["ids"], *ints([[7, -1], [7, 7]]))
    assert_same(first["label"], *ints([0, 1]))
    given = [{"ids": ids, "label": ids[0]} for ids in ints([1], [2, 3])]
    batch = tensorfill.Collator({"ids": 0})(given)
    assert_same(batch["ids"], *ints([[1, 0], [2, 3]]))
    assert_same(batch["label"], *ints([1, 2]))


def with_lod(x, levels):
    x.get_tensor().set_lod(levels)
    return x


LEVELS = [[0, 1, 3], [0, 2, 2, 5]]


@pytest.mark.parametrize("form", ["tensor", "live", "dense"])
@pytest.mark.parametrize(
    "call",
    [
        lambda x: tensorfill.pad_batch(x, -1).values,
        lambda x: tensorfill.pad_batch(x, -1, axis=(0, 1)).values,
        lambda x: tensorfill.pack_batch(x, -1, length=4).values,
        lambda x: Ragged.from_items(x)[2],
        lambda x: tensorfill.paddle.fill_constant_batch_size_like(x, shape=[-1, 2]),
    ],
)
def test_a_lod_means_what_a_ragged_does(form, call):
    values = np.arange(10, dtype="f4").reshape(5, 2)
    if form == "dense":
        result = call(paddle.base.create_lod_tensor(values, [[1, 2], [2, 0, 3]], paddle.CPUPlace()))
    else:
        result = call(with_lod(leaf(values) if form == "live" else tensor(values), LEVELS))
        assert result.get_tensor().lod() == []
        result = array(result)
    assert same(result, call(Ragged(values, LEVELS)))


def test_batch_size_like_equals_paddles():
    x = with_lod(paddle.ones([5, 2]), LEVELS)
    for axis in (0, 1):
        expected = paddle._C_ops.full_batch_size_like(x, [4, -1], paddle.int32, 7, axis, 1, x.place)
        result = tensorfill.paddle.fill_constant_batch_size_like(
            x, shape=[4, -1], value=7, dtype=2, input_dim_idx=axis, output_dim_idx=1
        )
        assert_same(result, expected)


def test_a_stale_lod_is_refused():
    x = with_lod(paddle.ones([4, 2]), [[0, 1, 4]])
    x.get_tensor()._set_dims([2, 4])
    with pytest.raises(ShapeError, match="LoD ends at 4"):
        tensorfill.pad_batch(x)


@pytest.mark.parametrize("name", ["full", "full_like"])
def test_the_signatures_are_paddles(name):
    def described(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(each.name, each.kind, each.default) for each in parameters]

    assert described(tensorfill.paddle) == described(paddle)


@pytest.mark.parametrize("value", [True, 7, -3.7, "1.5", "inf", 1 + 2j, np.int32(3), -0.0], ids=str)
def test_full_equals_paddles(value):
    for shape in ([2, *ints([3])], *ints([2, 3])):
        assert_same(tensorfill.paddle.full(shape, value), paddle.full(shape, value))
    x = paddle.ones([2, 3], "complex64" if type(value) is complex else "bfloat16").T
    assert_same(result := tensorfill.paddle.full_like(x, value), paddle.full_like(x, value))
    assert result.is_contiguous()


def test_any_paddle_input_gives_a_paddle_tensor():
    (two,), ours, x = ints([2]), tensorfill.paddle, np.zeros(2, "f4")
    for result in (
        ours.fill_constant(shape=[two], value=2),
        ours.fill_constant(shape=[2], value=two),
        ours.fill_constant(shape_tensor=two, value=2),
        ours.fill_constant(shape_tensor_list=[two], value=2),
        ours.fill_constant(shape=[2], value_tensor=two),
        ours.fill_constant_batch_size_like(x, shape=[-1], value=two),
        ours.full_like(x, two),
    ):
        assert_same(result, paddle.full([2], 2.0))


def test_the_options_of_full():
    full = tensorfill.paddle.full
    assert_same(full([2], paddle.to_tensor(-3.7), "int16"), paddle.full([2], -3.7, "int16"))
    assert_same(full([2], 1, device=paddle.CPUPlace()), paddle.ones([2]))
    result = full([2], 1, requires_grad=True)
    assert (result.stop_gradient, result.is_leaf) == (False, True)
    out = paddle.zeros([2], "int64")
    assert full([2], 2**63 - 1, out=out) is out
    with pytest.raises(ShapeError, match="out has shape"):
        full([3], 1, out=out)
    with pytest.raises(tensorfill.TargetError, match="out is of int64"):
        full([2], 1, "int32", out=out)
    assert out.tolist() == [2**63 - 1] * 2
    paddle.set_default_dtype("float64")
    try:
        assert_same(full(*ints([2]), 0.1), paddle.full([2], 0.1))
    finally:
        paddle.set_default_dtype("float32")


@pytest.mark.parametrize("value", [2**53 + 1, 2**63 - 1])
def test_full_like_keeps_the_digits_that_paddle_loses(value):
    (x,) = ints([0])
    assert tensorfill.paddle.full_like(x, value).tolist() == [value]
    assert paddle.full_like(x, value).tolist() != [value]
