"""Cases recorded from Paddle, and those that the onnx package generates."""

import importlib
import json
from pathlib import Path

_PADDLE = json.loads((Path(__file__).parents[1] / "data/paddle.json").read_text())["cases"]


def paddle_cases(operator):
    cases = [case for case in _PADDLE if case["op"] == operator]
    assert cases
    return cases


def onnx_cases(module, operator):
    """(name, attributes, inputs, output) for each node test of the operator."""
    import onnx

    importlib.import_module(f"onnx.backend.test.case.node.{module}")
    return [
        (
            case.name,
            {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute},
            dict(zip(filter(None, node.input), case.data_sets[0][0], strict=True)),
            case.data_sets[0][1][0],
        )
        for case in onnx.backend.test.case.node._NodeTestCases
        for node in case.model.graph.node
        if node.op_type == operator and len(case.model.graph.node) == 1
    ]
