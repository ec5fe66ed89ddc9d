"""`tensorfill full`."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.strategies import same

from tensorfill._cli.full import read_shape
from tensorfill._cli.main import main

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "fsync", lambda _: None)


def full(*arguments):
    try:
        return main(["full", "-o", "x.npy", *arguments])
    except SystemExit as exit:
        return exit.code


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        *((text, (100, 200)) for text in ("100x200", "100,200", "(100, 200)", "[100,200]")),
        *((text, (100, 200)) for text in (" 100 X 200 ", "100 200", "100*200", "1e2x2e2")),
        ("100\N{MULTIPLICATION SIGN}200", (100, 200)),
        ("10_000", (10_000,)),
        ("(5,)", (5,)),
        ("0x10", (0, 10)),
        ("()", ()),
    ],
)
def test_shapes_as_people_type_them(text, shape):
    assert full(text, "1", "--dtype", "int8") == 0
    assert same(np.load("x.npy"), np.ones(shape, "int8"))


@given(st.lists(st.integers(0, 2**63), min_size=1, max_size=5).map(tuple))
def test_a_printed_shape_reads_back(shape):
    for text in (str(shape), str(list(shape)), "x".join(f"{size:_}" for size in shape)):
        assert read_shape(text) == shape


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("-1 --dtype int16", np.int16(-1)),
        ("-inf --dtype float32", np.float32("-inf")),
        ("--dtype float32 -Infinity", np.float32("-inf")),
        ("NaN --dtype float16", np.float16("nan")),
        ("lowest --dtype float16", np.float16(-65504)),
        ("HIGHEST --dtype uint64", np.uint64(2**64 - 1)),
        ("-1e3 --dtype int16", np.int16(-1000)),
        ("1e9 --dtype int8 --cast saturate", np.int8(127)),
        ("9007199254740993", np.int64(2**53 + 1)),
        ("18446744073709551615", np.uint64(2**64 - 1)),
        ("-0.0", np.float64(-0.0)),
        ("-.5", np.float64(-0.5)),
        ("-nan", -np.float64("nan")),
        ("-1+2j", np.complex128(-1 + 2j)),
        ("True", np.True_),
        ("[255,128,0] --dtype uint8", np.array([255, 128, 0], "uint8")),
        ("[1,2.5,3]", np.array([1, 2.5, 3])),
        ("lowest --dtype str", np.str_("lowest")),
        ("[a,b] --dtype S9", np.array(b"[a,b]", "S9")),
        ("--dtype str -- -overwrite", np.str_("-overwrite")),
        ("--dtype str -- --odd", np.str_("--odd")),
        ("2024-02-29 --dtype datetime64[D]", np.datetime64("2024-02-29")),
        ("-5 --dtype timedelta64[s]", np.timedelta64(-5, "s")),
    ],
)
def test_values(arguments, expected):
    assert full("2x3", *arguments.split()) == 0
    assert same(np.load("x.npy"), np.full((2, 3), expected))


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        *(
            ([text, "1"], "as in 100x200")
            for text in ("", "x", "3x", "-3", "-3x4", "1.5", "1,000", "3,,4", "(3", "1,500x2", "1_")
        ),
        (["9" * 5000, "1"], "as in 100x200"),
        (["\N{SUPERSCRIPT TWO}", "1"], "as in 100x200"),
        (["1e99", "1"], "2**63 - 1 bytes"),
        (["1x" * 64 + "1", "1"], "the limit is 64"),
        (["1e17", "1"], "No space left"),
        (["3", "abc"], "--dtype str"),
        (["3", "1,5", "--dtype", "f4"], "decimal point"),
        (["3", "255,128,0"], "write '[255,128,0]'"),
        (["3", "255, 128, 0", "--dtype", "u1"], "write '[255, 128, 0]'"),
        (["3", "lowest"], "pass --dtype"),
        (["3", "300", "--dtype", "uint8"], "[0, 255]; --cast saturate"),
        (["3", "1" + "0" * 20], "outside uint64"),
        (["3", "[1,2]"], "broadcast"),
        (["3", "[]"], "not a number"),
        (["3", "1", "--dtype", "float31"], "not a dtype"),
        (["3", "lowest", "--dtype", "bfloat16"], "65407, as uint16"),
        (["3", "1", "--dtype", "object"], "fixed size"),
        (["3", "1", "--cast", "wrap"], "invalid choice"),
        (["3", "1", "-o", "no\nfolder/x.npy"], "No such file"),
        (["1", "1970", "--dtype", "M8,i2"], "no size or unit"),
        (["1", "7", "--dtype", "U,i1"], "no size or unit"),
        (["0", "1970", "--dtype", "M8[0s]"], "unit is zero"),
        (["2", "\udcff", "--dtype", "T"], "surrogate"),
        (["3", "1", "--progress", "-o", "."], "folder"),
        (["3", "1", "-o", "-"], "'./-'"),
        (["3", "--=\n"], "ambiguous"),
        (["3"], "required: VALUE"),
        (["3", "1", "-overwrite"], "as in --overwrite"),
        (["3", "1", "-over"], "as in --over"),
        (["3", "1", "-output=y.npy"], "as in --output"),
        (["3", "1", "--cast", "-x"], "invalid choice: '-x'"),
    ],
    ids=lambda given: str(given)[:30],
)
def test_a_mistake_is_one_line_and_status_2(capsys, arguments, advice):
    assert full(*arguments) == 2
    output, error = capsys.readouterr()
    assert (output, error.count("\n")) == ("", 1)
    assert error.startswith("tensorfill full: ")
    assert advice in error
    assert not os.listdir()


def test_overwrite(capsys):
    assert full("1", "1") == 0
    assert full("1", "2") == 2
    assert "--overwrite would replace it" in capsys.readouterr().err
    assert np.load("x.npy").tolist() == [1]
    assert full("1", "3", "--overwrite") == 0
    assert np.load("x.npy").tolist() == [3]


def test_as_a_program():
    command = ["-m", "tensorfill", "full", "100x200", "-inf", "--dtype", "float32", "-o", "x.npy"]
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("'x.npy': (100, 200) of float32, 80,000 bytes\n", "")
    assert same(np.load("x.npy"), np.full((100, 200), -np.inf, "float32"))


@pytest.mark.parametrize(("option", "name"), [("-oy.npy", "y.npy"), ("-o -1.npy", "-1.npy")])
def test_a_file_name_may_touch_its_option_or_start_with_a_dash(option, name):
    assert full("1", "-1", *option.split()) == 0
    assert os.listdir() == [name]


def test_an_unknown_option_is_quoted_as_it_was_typed(capsys):
    assert full("1", "1", "-progress") == 2
    assert "unrecognized arguments: -progress (" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("redirection", "advice", "files"),
    [(">&-", "standard output is closed", []), (">/dev/full", "No space left", ["x.npy"])],
)
def test_output_that_cannot_be_written_is_one_line_of_error(redirection, advice, files):
    command = ["sh", "-c", f'"$0" -m tensorfill full 2 1 -o x.npy {redirection}', sys.executable]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.count("\n"), os.listdir()) == (2, 1, files)
    assert advice in done.stderr


def test_a_chosen_dtype_changes_no_number(tmp_path, capsys):
    path = str(tmp_path / "x.npy")
    assert main(["full", "2", f"[{2**63 + 1}, -1]", "-o", path]) == 2
    assert main(["full", "2", f"[{2**53 + 1}, 0.5]", "-o", path]) == 2
    assert capsys.readouterr().err.count("give a dtype") == 2
    assert main(["full", "2", f"[{2**63 + 1}, 1]", "-o", path]) == 0
    assert np.load(path).tolist() == [2**63 + 1, 1]
