"""What mypy tells a user. Each line that must fail has an ignore, which mypy checks is needed."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized]

PROGRAM = """
from typing import Any, assert_type

import numpy as np
import torch

import tensorfill
from tensorfill import Batch, Collator, pack_batch, pad, pad_batch

Array = np.ndarray[Any, np.dtype[Any]]
tensor = torch.zeros(2)
array: Array = np.zeros(2)

assert_type(tensorfill.__version__, str)
assert_type(tensorfill.full((2, 2), 1), Array)
assert_type(tensorfill.full(2, 1, "float16"), Array)
assert_type(tensorfill.full(2, 1, torch.float16), torch.Tensor)
assert_type(tensorfill.full(2, 1, like="torch"), torch.Tensor)
assert_type(tensorfill.full(2, 1, like=tensor), torch.Tensor)
assert_type(tensorfill.full_like(tensor, 1), torch.Tensor)
assert_type(tensorfill.fill(tensor, 1), torch.Tensor)
assert_type(tensorfill.fill_band(tensor, 1, lower=1), torch.Tensor)
assert_type(tensorfill.causal_mask(2, like=tensor), torch.Tensor)
assert_type(pad(tensor, 1), torch.Tensor)
assert_type(pad([1, 2], 1, "reflect"), Array)
assert_type(pad_batch([[1], []]), Batch[Array])
assert_type(pad_batch([tensor], side="left").mask(), torch.Tensor)
assert_type(pad_batch([[1]], like="torch").values, torch.Tensor)
assert_type(pack_batch([tensor], length=4).cu_seqlens(), tuple[torch.Tensor, int])
Collator({"ids": 0}, side="left", multiple_of=8, like="torch")
assert_type(Collator({"ids": tensorfill.Field(0, length=8)})([{"ids": [1]}]), dict[Any, Any])
assert_type(Collator({0: 0})([([1], 2)]), tuple[Any, ...])

pad_batch([[1]], side="rigth")  # type: ignore[call-overload]
pad_batch([[1]], max_lenght=3)  # type: ignore[call-overload]
pad(array, 1, "mirror")  # type: ignore[call-overload]
tensorfill.fill(array, 1, cast="clamp")  # type: ignore[arg-type]
tensorfill.sequence_mask([1], side="top")  # type: ignore[call-overload]
Collator({"ids": 0}, side="rigth")  # type: ignore[arg-type]
Collator({"ids": 0}, multiple=8)  # type: ignore[call-arg]
tensorfill.Field(0, lenght=8)  # type: ignore[call-arg]
tensorfill.Field(combine="join")  # type: ignore[arg-type]
tensorfill.huggingface.PaddingCollator(None, pad_to_multiple_of=8)  # type: ignore[call-arg]
"""
# Following all of torch takes mypy a minute, and these are all that the signatures name.
TORCH_STUB = """
class dtype: ...
class Tensor:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> dtype: ...
float16: dtype
def zeros(size: int) -> Tensor: ...
"""


def test_results_are_typed_and_misspellings_are_errors(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "torch.pyi").write_text(TORCH_STUB)
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\nstrict = true\nmypy_path = {Path(__file__).parents[1] / 'src'}\n"
        "follow_imports = silent\n"
        "[mypy-array_api_compat.*,dask.*,jax.*,moderngl.*,pyopencl.*,tensorfill._backends.torch.*]\n"
        "follow_imports = skip\nfollow_imports_for_stubs = true\n"
    )
    command = [sys.executable, "-m", "mypy", "--config-file", "mypy.ini", "program.py"]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert finished.stdout.startswith("Success"), finished.stdout + finished.stderr
