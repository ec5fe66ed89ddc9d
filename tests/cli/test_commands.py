import json
import subprocess
import sys

import numpy as np
import pytest

import tensorfill
from tensorfill import _native
from tensorfill._bench.harness import Contest, Row, measure
from tensorfill._cli.main import main

pytestmark = pytest.mark.slow


def test_info():
    command = [sys.executable, "-m", "tensorfill", "info"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for expected in (
        _native.instruction_set(),
        *(device.name for device in tensorfill.devices()),
        "pad_batch",
    ):
        assert expected in output


def test_bench_as_json_and_plot(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("THP_MEM_ALLOC_ENABLE", "1")
    plot = tmp_path / "plot.png"
    assert (
        main(["bench", "100 KiB", "an Arrow list", "--rounds", "1", "--json", "--plot", str(plot)])
        == 0
    )
    printed = capsys.readouterr()
    report = json.loads(printed.out)
    assert [set(row["seconds"]) for row in report["rows"]] == [
        {"tensorfill", "ndarray.fill", "torch fill_"},
        {"tensorfill", "NumPy mask"},
    ]
    assert "GB/s" in report["machine"]["bare streaming"]
    assert "fill, 100 KiB" in printed.err
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_bench_refuses_contenders_that_disagree():
    def setup():
        yield Contest(lambda: np.zeros(2), {"peer": lambda: -np.zeros(2)})

    with pytest.raises(AssertionError, match="different bytes"):
        measure(Row("signs", setup), 1)


def test_a_mistake_is_one_line_and_status_2(capsys):
    assert main(["bench", "no such row"]) == 2
    with pytest.raises(SystemExit, match="2"):
        main(["bench", "--rounds", "0"])
    assert len(capsys.readouterr().err.splitlines()) == 2


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"tensorfill {tensorfill.__version__}\n"
