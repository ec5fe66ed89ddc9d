"""Graphs that outlive the call: make_fx, torch.export and ONNX."""

import numpy as np
import onnxruntime
import pytest
import torch
from support import hard_constants
from support.model_calls import assert_same, documented, inputs, joined
from support.processes import run_python
from torch._dynamo.exc import Unsupported
from torch.fx.experimental.proxy_tensor import make_fx

import tensorfill as tf

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized]

DYNAMIC = torch.export.Dim.DYNAMIC
SHAPES = ({0: DYNAMIC, 1: DYNAMIC}, {0: DYNAMIC})


class Model(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.eval()

    def forward(self, x, lengths):
        return self.function(x, lengths)


def tensors(*shape):
    return tuple(map(torch.tensor, inputs(*shape)))


@pytest.mark.parametrize(
    "options",
    [{}, {"pre_dispatch": True}, {"tracing_mode": "fake"}, {"tracing_mode": "symbolic"}],
    ids=str,
)
def test_make_fx(options):
    every_call = joined(documented("make_fx"))
    graph = make_fx(every_call, **options)(*tensors(5, 6))
    x, lengths = inputs(7, 4) if options.get("tracing_mode") == "symbolic" else inputs(5, 6)
    arrays = -x, 3 - lengths
    assert_same(graph(*map(torch.tensor, arrays)), every_call(*arrays))


def test_a_saved_program_runs_without_tensorfill(tmp_path):
    every_call = joined(documented("export"))
    for strict in (False, True):
        program = torch.export.export(
            Model(every_call), tensors(5, 6), dynamic_shapes=SHAPES, strict=strict
        )
        torch.export.save(program, tmp_path / f"{strict}.pt2")
    torch.save(tensors(7, 4), tmp_path / "inputs.pt")
    script = f"""
        import os, sys, torch

        sys.modules["tensorfill"] = None  # Importing it now fails.
        os.chdir({str(tmp_path)!r})
        modules = [torch.export.load(f"{{strict}}.pt2").module() for strict in (False, True)]
        torch.save([each(*torch.load("inputs.pt")) for each in modules], "results.pt")
    """
    run_python(script, PYTHONWARNINGS="ignore")
    loose, strict = torch.load(tmp_path / "results.pt")
    assert_same(loose + strict, every_call(*inputs(7, 4)) * 2)


def test_hard_constants_survive_saving(tmp_path):
    targets = hard_constants.without_uint64_on_old_torch(hard_constants.targets())
    program = torch.export.export(Model(lambda x, _: hard_constants.store_each(x)), (targets, 0))
    torch.export.save(program, tmp_path / "program.pt2")
    loaded = torch.export.load(tmp_path / "program.pt2").module()
    assert_same(loaded(targets, 0), hard_constants.expected(targets))


def test_onnx():
    every_call = joined(documented("ONNX"))

    def function(x, lengths):
        big = 2**53 + 1
        return [
            *every_call(x, lengths),
            *(tf.full_like(lengths, big), tf.pad(lengths, 1, fill_value=big)),
            *(tf.pad_batch([lengths, lengths[1:]], big).values, tf.pad(x, 1, fill_value=-0.0)),
            *(tf.full_like(x, tf.LOWEST, "float16"), tf.full_like(x, tf.HIGHEST, "uint32")),
        ]

    program = torch.onnx.export(
        Model(function), tensors(5, 6), dynamic_shapes=SHAPES, verbose=False
    )
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    x, lengths = inputs(7, 4)
    assert_same(session.run(None, {"x": x, "lengths": lengths}), function(x, lengths))


def test_a_batch_that_the_model_holds():
    batch = tf.pad_batch([[1, 2], [3]], like="torch")
    model = Model(lambda x, lengths: lengths + batch.lengths)
    with pytest.raises(Unsupported, match="use strict=False"):
        torch.export.export(model, tensors(2, 2), strict=True)
    program = torch.export.export(model, tensors(2, 2))
    assert program.module()(torch.ones(2, 2), torch.tensor([0, 0])).tolist() == [2, 1]
    assert_same([batch.lengths], [np.array([2, 1])])
