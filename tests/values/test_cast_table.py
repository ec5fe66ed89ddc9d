import datetime
import enum
import math
import pickle
from decimal import Decimal
from fractions import Fraction
from functools import partial

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.recordings import onnx_cases
from support.strategies import same

import tensorfill
from tensorfill import HIGHEST, LOWEST, FillValueError, Quantized, full, scalar

ERROR = object()
NOON = np.datetime64("2024-02-29T12:00:00.5")


@pytest.mark.parametrize(
    ("value", "dtype", "outcomes"),
    [
        (-math.inf, "float16", [-math.inf] * 4),
        (-0.0, "int8", [0] * 4),
        (3.0, "uint4", [3] * 4),
        (0.1, "float16", [ERROR, *[1638 / 16384] * 3]),
        (2**53 + 1, "float64", [ERROR, *[2**53] * 3]),
        (1e-8, "float16", [ERROR, ERROR, 0, 0]),
        (-2.7, "int32", [ERROR, ERROR, -2, -2]),
        (-0.9, "uint8", [ERROR, ERROR, 0, 0]),
        (255.9, "uint8", [ERROR, ERROR, 255, 255]),
        (256.5, "uint8", [ERROR, ERROR, ERROR, 255]),
        (np.int64(-1), "uint8", [ERROR, ERROR, ERROR, 0]),
        (8, "int4", [ERROR, ERROR, ERROR, 7]),
        (2.0**63, "int64", [ERROR, ERROR, ERROR, 2**63 - 1]),
        (2**64 - 1, "uint64", [2**64 - 1] * 4),
        (2, "bool", [ERROR, ERROR, True, True]),
        (-1, "bool", [ERROR, ERROR, True, True]),
        (1e-300, "bool", [ERROR, ERROR, True, True]),
        (math.inf, "bool", [ERROR, ERROR, True, True]),
        (math.nan, "bool", [ERROR] * 4),
        ("Cats", "U3", [ERROR, ERROR, "Cat", "Cat"]),
        (b"Cats", "S3", [ERROR, ERROR, b"Cat", b"Cat"]),
        (NOON, "M8[D]", [ERROR, ERROR, *[np.datetime64("2024-02-29")] * 2]),
        (np.timedelta64(-1500, "ms"), "m8[s]", [ERROR, ERROR, *[np.timedelta64(-1, "s")] * 2]),
        ("3000-01-01", "M8[ns]", [ERROR, ERROR, ERROR, np.datetime64(2**63 - 1, "ns")]),
        (-1e9, "float16", [ERROR, ERROR, ERROR, -65504]),
        (1000, "float8_e4m3fn", [ERROR, ERROR, ERROR, 448]),
        (-math.inf, "float8_e4m3fn", [ERROR, ERROR, ERROR, -448]),
        (math.inf, "int16", [ERROR, ERROR, ERROR, 32767]),
        (0, "float8_e8m0fnu", [ERROR, ERROR, ERROR, 2.0**-127]),
        (math.nan, "int64", [ERROR] * 4),
        (math.nan, "float4_e2m1fn", [ERROR] * 4),
        (1j, "float32", [ERROR] * 4),
        (1j, "bool", [ERROR] * 4),
        (2 + 0j, "int8", [2] * 4),
        (1 + 1e39j, "complex64", [ERROR, ERROR, ERROR, 1 + float(np.finfo("f4").max) * 1j]),
        (None, "float32", [ERROR] * 4),
    ],
    ids=lambda part: "" if isinstance(part, list) else str(part),
)
def test_the_cast_table(value, dtype, outcomes):
    for cast, expected in zip(("exact", "checked", "truncate", "saturate"), outcomes, strict=True):
        for given_as in (value, [value] * 5, np.array([value] * 5)):
            if expected is ERROR:
                with pytest.raises(FillValueError):
                    full(5, given_as, dtype, cast=cast)
            else:
                assert same(full(5, given_as, dtype, cast=cast), np.array([expected] * 5, dtype))


class Colour(enum.IntEnum):
    RED = 3


@pytest.mark.parametrize(
    "three",
    [
        *(3, 3.0, 3 + 0j, Fraction(6, 2), Decimal("3.00"), "3", b" 3e0 ", Colour.RED, [[3]]),
        *(np.uint8(3), np.longdouble(3), ml_dtypes.bfloat16(3), ml_dtypes.int4(3)),
        *(np.array([3], ">i2"), np.array("3"), np.array(3, object)),
    ],
    ids=repr,
)
def test_every_kind_of_number(three):
    assert same(full(2, three, "int16", cast="exact"), np.int16([3, 3]))


@pytest.mark.parametrize("spelling", ["bfloat16", ml_dtypes.bfloat16])
def test_dtype_spellings(spelling):
    assert type(scalar(1, spelling)) is ml_dtypes.bfloat16


@pytest.mark.parametrize(
    "value",
    [
        True,
        7,
        2**63,
        2**64,
        1.5,
        1j,
        "Cat",
        b"ab",
        "",
        np.float16(1),
        NOON,
        None,
        [1, 2.5],
        [None, 1],
    ],
    ids=repr,
)
def test_the_value_decides_the_dtype_as_in_numpy(value):
    actual, expected = full((3, 2), value), np.full((3, 2), value)
    assert (actual.dtype, actual.tolist()) == (expected.dtype, expected.tolist())


def test_a_scalar_of_the_dtype_keeps_its_bits():
    for dtype, bits in (("float32", np.uint32(0x7F800001)), ("bfloat16", np.uint16(0xFF81))):
        signalling = np.array(bits).view(dtype)
        assert full(3, signalling[()], dtype).tobytes() == bits.tobytes() * 3
    assert full(1, -1, "int4").tobytes() == b"\x0f"
    assert full(1, 1 + 2j, ">c8").tobytes() == bytes.fromhex("3f80000040000000")


@pytest.mark.parametrize("dtype", ["int2", "uint4", "int8", "uint64", ">i8", "float32", "c16"])
def test_lowest_and_highest(dtype):
    native = np.dtype(dtype).newbyteorder("=")
    info = (np.finfo if native.kind in "fc" else ml_dtypes.iinfo)(native)
    assert full(2, [LOWEST, HIGHEST], dtype).tolist() == [info.min, info.max]


def test_symbols_pickle_under_public_names():
    assert pickle.loads(pickle.dumps(LOWEST)) is LOWEST
    quantized = Quantized(1.5, scale=0.5, ties="away")
    assert pickle.loads(pickle.dumps(quantized)) == quantized
    assert b"tensorfill._" not in pickle.dumps([HIGHEST, quantized, FillValueError("x")])


@pytest.mark.parametrize(
    ("value", "dtype", "message"),
    [
        (LOWEST, None, "pass dtype"),
        (HIGHEST, "U3", "no limits"),
        (Quantized(1, scale=1), "float32", "integer dtype"),
        (Quantized(math.nan, scale=1), "int8", "real number"),
        (np.timedelta64(1, "s"), "int64", "not a number"),
        ({1: 2}, "int64", "not a number"),
        (np.ma.masked, "float32", None),
        ("é", "S4", "encode it"),
        (NOON, "m8[s]", "not a duration"),
        (np.timedelta64(1, "M"), "m8[D]", "months"),
        ("2024-02-29T" + "0" * 30, "M8", "ISO 8601"),
        *(
            (text, "M8[ms]", "ISO 8601")
            for text in (
                "2024-01-01T12:30.5",
                "2024.5",
                "2024-01-0130",
                "20240229",
                "2024-01-01T00+99:99",
            )
        ),
        ("2023-02-29", "M8[D]", "ISO 8601"),
        ((1, 2, 3), "i4,i4", "3 fields"),
        ((1, 300), "i4,u1", "field 'f1'.*300"),
    ],
)
def test_errors_say_why(value, dtype, message):
    with pytest.raises(FillValueError if message else tensorfill.UnsupportedError, match=message):
        full(2, value, dtype)


def test_bad_names():
    with pytest.raises(FillValueError, match="exact, checked, truncate, saturate"):
        full(2, 1, cast="unsafe")
    with pytest.raises(tensorfill.UnsupportedError, match="'float33' is not a dtype"):
        full(2, 1, "float33")


@pytest.mark.parametrize(
    ("value", "options", "dtype", "expected"),
    [
        (2.5, {}, "int8", 2),
        (-2.5, {"ties": "away"}, "int8", -3),
        (0.49999997, {"ties": "away"}, "int8", 0),
        (1000, {"zero_point": 10}, "uint8", 255),
        (-math.inf, {}, "int16", -32768),
        (1e300, {}, "uint16", 65535),
        (9, {"zero_point": -1}, "int4", 7),
    ],
)
def test_quantized(value, options, dtype, expected):
    assert scalar(Quantized(value, scale=1, **options), dtype, cast="exact") == expected


@given(st.floats(-1000, 1000), st.floats(1e-3, 10), st.integers(-50, 50))
def test_quantized_divides_in_float32(value, scale, zero_point):
    expected = np.clip(np.rint(np.float32(value) / np.float32(scale)) + zero_point, -32768, 32767)
    assert scalar(Quantized(value, scale=scale, zero_point=zero_point), "int16") == expected


def test_onnx_quantize_linear():
    [(_, _, inputs, output)] = [
        case
        for case in onnx_cases("quantizelinear", "QuantizeLinear")
        if case[0] == "test_quantizelinear"
    ]
    values, scale, zero_point = inputs.values()
    quantized = partial(Quantized, scale=scale, zero_point=zero_point)
    for value in (quantized(values), list(map(quantized, values))):
        assert same(full(output.shape, value, output.dtype), output)


@pytest.mark.parametrize(
    "options",
    [
        {"scale": 0},
        {"scale": -1},
        {"scale": math.inf},
        {"scale": 1e-60},
        {"zero_point": 0.5},
        {"ties": "up"},
    ],
)
def test_bad_quantization(options):
    with pytest.raises(FillValueError):
        Quantized(1, **{"scale": 1, **options})


def test_strings():
    assert same(full(2, "Cat", dtype=str), np.array(["Cat"] * 2))
    assert same(full(2, ["a", "bcd"], ">U"), np.array(["a", "bcd"], ">U3"))
    assert same(full(1, 12.5, bytes), np.array([b"12.5"]))
    assert full(2, "é" * 40, np.dtypes.StringDType()).tolist() == ["é" * 40] * 2
    assert full(2, None, np.dtypes.StringDType(na_object=None)).tolist() == [None] * 2


def test_an_object_is_one_element():
    for value in ([], (1, 2, 3), np.arange(3), None):
        assert [each is value for each in full(3, value, object)] == [True] * 3


def test_records():
    dtype = np.dtype(
        [("id", ">u2"), ("rgb", "u1", 3), ("inner", [("x", "f2"), ("s", "U2")])], align=True
    )
    expected = np.zeros(2, dtype)
    expected[:] = (7, [1, 2, 3], (-65504, "ab"))
    assert same(full(2, (7, [1, 2, 3], (LOWEST, "ab")), dtype), expected)
    assert same(full(2, expected[0], dtype), expected)
    assert full(2, [(1, 2.5), (3, 4)], "i4,f4").tolist() == [(1, 2.5), (3, 4.0)]
    assert full(1, 5, "i4,f4").tolist() == [(5, 5.0)]
    assert full(1, (1, []), "i4,O").tolist() == [(1, [])]
    assert same(full(2, [1, 2, 3], ("i2", 3)), np.int16([[1, 2, 3]] * 2))
    assert same(full((), 1, (("i1", 3), 2)), np.ones((2, 3), "i1"))


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        ("NaT", "M8[s]", "NaT"),
        (np.timedelta64("NaT", "s"), ">m8[ms]", "NaT"),
        ("2024-03", "M8[h]", "2024-03-01T00"),
        ("2024-03-01T01:00+01:00", "M8[M]", "2024-03"),
        ("9999-01-01T00:00:00.000000000", "M8[s]", "9999-01-01"),
        (np.datetime64("-0044", "Y"), "M8[D]", "-0044-01-01"),
        (datetime.date(1969, 12, 31), "M8[12h]", "1969-12-31"),
        (datetime.datetime(2000, 1, 1, tzinfo=datetime.UTC), "M8[Y]", "2000"),
        (datetime.timedelta(days=14), "m8[W]", 2),
        (5, "m8[s]", 5),
        (NOON, "M8", NOON),
        ("2024-02-29T13:00:00.5+01:00", "M8", NOON),
        (datetime.timedelta(seconds=1), "m8", np.timedelta64(10**6, "us")),
    ],
)
def test_times(value, dtype, expected):
    assert same(full(1, value, dtype, cast="exact"), np.array([expected], dtype))


@given(st.integers(-(10**11), 10**11), st.sampled_from(["Y", "M", "W", "D", "3h"]))
def test_a_cut_date_is_the_period_that_holds_it(seconds, unit):
    moment = np.datetime64(seconds, "s")
    assert scalar(moment, f"M8[{unit}]", cast="truncate") == moment.astype(f"M8[{unit}]")


TIMES = [
    "M8[Y]",
    "M8[M]",
    "M8[W]",
    "M8[7h]",
    "M8[s]",
    ">M8[ns]",
    "m8[M]",
    "m8[D]",
    "m8[3ms]",
    "m8[as]",
]
ticks = st.one_of(st.integers(-99, 99), st.integers(-(2**63), 2**63 - 1), st.just(-(2**63)))
time_arrays = st.builds(
    lambda counts, dtype: np.array(counts).astype(dtype),
    st.lists(ticks, min_size=2),
    st.sampled_from([*TIMES, "i8"]),
)
texts = st.lists(st.text("a\xe9\0", max_size=4), min_size=2)
text_arrays = st.one_of(
    texts,
    texts.map(np.array),
    texts.map(lambda each: np.array(each, "T")),
    st.lists(st.binary(max_size=4), min_size=2).map(np.array),
)


@settings(max_examples=500)
@given(
    st.one_of(
        st.tuples(time_arrays, st.sampled_from(TIMES)),
        st.tuples(text_arrays, st.sampled_from(["U2", ">U4", "S2", "S4", "T"])),
    ),
    st.sampled_from(["checked", "truncate"]),
)
def test_whole_arrays_convert_as_their_elements_do(pair, cast):
    values, dtype = pair
    try:
        expected = [full(1, value, dtype, cast=cast) for value in values]
    except FillValueError:
        with pytest.raises(FillValueError):
            full(len(values), values, dtype, cast=cast)
    else:
        assert full(len(values), values, dtype, cast=cast).tolist() == [
            each.item() for each in expected
        ]


def test_a_trailing_nul_counts_toward_a_length():
    with pytest.raises(FillValueError, match="length 3"):
        full(2, np.array(["", "aa\0"], "T"), "U2")


def test_a_record_with_the_same_fields_in_another_order():
    record = np.array((1, 2), [("b", "i4"), ("a", "i4")])
    with pytest.raises(tensorfill.FillValueError, match="in another order"):
        tensorfill.full(1, record, [("a", "i4"), ("b", "i4")])
