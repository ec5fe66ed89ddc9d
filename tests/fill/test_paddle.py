import math
import pickle

import numpy as np
import pytest
import torch
from support.recordings import paddle_cases
from support.strategies import same

import tensorfill
from tensorfill import Ragged, ShapeError
from tensorfill.paddle import fill_constant, fill_constant_batch_size_like, full, full_like


def recorded_value(case):
    match case["args"]["value"]:
        case {"float": text}:
            return float(text)
        case {"str": text}:
            return text
        case {"complex": parts}:
            return complex(*parts)
        case number:
            return number


def check(result, case):
    assert (result.dtype, list(result.shape)) == (np.dtype(case["dtype"]), case["expected_shape"])
    assert result.tobytes().hex() == case["expected_hex"] * math.prod(case["expected_shape"])


@pytest.mark.parametrize("case", paddle_cases("full"))
def test_recorded_full(case):
    shape, form, dtype = (case["args"][name] for name in ("shape", "shape_as", "dtype"))
    shape = shape if form == "list" else np.array(shape, form.removesuffix("_tensor"))
    check(tensorfill.full(shape, recorded_value(case), dtype, cast="truncate"), case)
    check(fill_constant(shape=shape, value=recorded_value(case), dtype=dtype), case)
    check(full(shape, recorded_value(case), dtype), case)


@pytest.mark.parametrize("case", paddle_cases("full_like"))
def test_recorded_full_like(case):
    x = np.zeros(case["args"]["x_shape"], case["args"]["x_dtype"])
    check(
        tensorfill.full_like(x, recorded_value(case), case["args"]["dtype"], cast="truncate"), case
    )
    check(full_like(x, recorded_value(case), case["args"]["dtype"]), case)


@pytest.mark.parametrize("case", paddle_cases("full_batch_size_like"))
def test_recorded_batch_size_like(case):
    arguments = dict(case["args"])
    x, levels = np.zeros(arguments.pop("x_shape")), arguments.pop("x_lod")
    check(fill_constant_batch_size_like(Ragged(x, levels) if levels else x, **arguments), case)


def test_precedence():
    assert same(fill_constant(), np.float32(0))
    options = {"shape": [1], "value": -3.7, "dtype": 3}
    assert fill_constant(**options).tolist() == [-3]
    options |= {"shape_tensor_list": [np.int32([2, 9])], "str_value": "9007199254740993"}
    assert fill_constant(**options).tolist() == [2**53 + 1] * 2
    options |= {"shape_tensor": np.int32([3]), "value_tensor": np.array([5])}
    assert fill_constant(**options).tolist() == [5] * 3


def test_full_has_paddles_default_dtypes():
    found = [full(1, value).dtype.name for value in (True, 7, "7", 1j)]
    assert found == ["bool", "float32", "float32", "complex128"]
    assert same(full_like(np.zeros((2, 3), "i1").T, -3.7), np.full((3, 2), -3, "i1"))
    assert torch.equal(full_like(torch.zeros(2), 7, 3), torch.full((2,), 7))


def test_out_takes_no_option_of_a_new_tensor():
    out = np.zeros(2)
    with pytest.raises(tensorfill.UnsupportedError, match="new tensor"):
        full(2, 1, out=out, requires_grad=True)
    assert not out.any()


def test_dtype_codes():
    names = {
        0: "bool",
        1: "int16",
        2: "int32",
        4: "float16",
        6: "float64",
        20: "uint8",
        22: "bfloat16",
    }
    assert {code: fill_constant(dtype=code).dtype.name for code in names} == names
    with pytest.raises(tensorfill.UnsupportedError, match="dtype code 7"):
        fill_constant(dtype=7)


def test_the_kind_and_device_of_the_result():
    assert fill_constant_batch_size_like(torch.zeros(2, device="meta"), shape=[-1]).is_meta
    assert fill_constant(shape_tensor=torch.tensor([2])).tolist() == [0, 0]
    assert fill_constant(like="torch", device="meta", force_cpu=True).is_cpu


@pytest.mark.parametrize(
    "options",
    [
        {"shape": []},
        {"shape": [-1, -1]},
        {"input_dim_idx": 2},
        {"input_dim_idx": -1},
        {"output_dim_idx": 1},
    ],
)
def test_bad_indices(options):
    with pytest.raises(ShapeError):
        fill_constant_batch_size_like(np.zeros((4, 5)), **{"shape": [-1], **options})


def test_a_value_tensor_has_one_element():
    with pytest.raises(tensorfill.FillValueError, match="one element"):
        fill_constant(shape=[2], value_tensor=np.zeros(2))


def test_ragged():
    offsets = np.int32([0, 2, 2, 5])
    ragged = Ragged(np.arange(5), [[0, 1, 3], offsets])
    offsets[1] = 99
    for each in (
        ragged,
        pickle.loads(pickle.dumps(ragged)),
        Ragged.from_lengths(range(5), [[1, 2], [2, 0, 3]]),
    ):
        assert [level.tolist() for level in each.offsets] == [[0, 1, 3], [0, 2, 2, 5]]
        assert (len(each), each.lengths.tolist(), each.values.tolist()) == (
            3,
            [2, 0, 3],
            [0, 1, 2, 3, 4],
        )
        assert not each.offsets[0].flags.writeable
    assert len(Ragged(np.zeros((0, 3)), [0])) == len(Ragged.from_lengths([], [])) == 0
    unpadded = Ragged.from_padded(torch.arange(6).reshape(2, 3), torch.tensor([1, 2]))
    assert torch.equal(unpadded.values, torch.tensor([0, 3, 4]))


@pytest.mark.parametrize(
    ("offsets", "message"),
    [
        ([], "start at 0"),
        ([1, 5], "start at 0"),
        ([0, 3, 2, 5], "falls from 3 to 2"),
        ([0, 4], "must end at 5"),
        ([[0, 3], [0, 2, 5]], "must end at 2"),
        ([0, 2.0, 5], "integer"),
        ([0, 2**64], "64 bits"),
        (np.uint64([0, 2**63]), "64 bits"),
        ([[[0, 5]]], "flat list"),
        (5, "flat list"),
    ],
)
def test_bad_offsets(offsets, message):
    with pytest.raises(ShapeError, match=message):
        Ragged(np.zeros(5), offsets)


def test_bad_lengths():
    for lengths in ([6, -1], [2**62] * 4 + [5], [4]):
        with pytest.raises(ShapeError):
            Ragged.from_lengths(np.zeros(5), lengths)
    with pytest.raises(ShapeError, match=r"lengths\[1\] is 4"):
        Ragged.from_padded(np.zeros((2, 3)), [1, 4])
