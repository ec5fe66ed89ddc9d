"""A release of torch may drop any private name. The results must then be the same."""

import importlib
import operator
import re
from pathlib import Path

import pytest
import torch
from support.model_calls import CALLS, assert_same, inputs, joined
from torch.fx.experimental.proxy_tensor import make_fx

import tensorfill as tf
from tensorfill._backends.torch import memory, private

PATHS = sorted(set(re.findall(r'_find\("([^"]+)"\)', Path(private.__file__).read_text())))


@pytest.fixture
def without(request, monkeypatch):
    """Hides a name from tensorfill alone, for torch itself needs it."""
    real = operator.attrgetter
    with monkeypatch.context() as patch:
        patch.setattr(operator, "attrgetter", lambda x: real("gone" if x == request.param else x))
        importlib.reload(private)
    assert private._find(request.param) is None
    yield
    importlib.reload(private)


@pytest.mark.parametrize("path", PATHS)
def test_this_torch_has_each_name(path):
    assert private._find(path) is not None


def test_no_other_file_uses_a_private_name():
    for path in Path(tf.__file__).parent.rglob("*.py"):
        if path != Path(private.__file__):
            assert not re.findall(r'(?<!")\btorch(?:\.\w+)*\._[a-zA-Z]', path.read_text()), path


@pytest.mark.usefixtures("without")
@pytest.mark.parametrize("without", PATHS, indirect=True)
def test_results_without_a_name():
    x, lengths = map(torch.tensor, inputs())
    assert_same(joined(CALLS)(x, lengths), joined(CALLS)(*inputs()))

    graph = make_fx(lambda n: tf.sequence_mask(n, 2))(lengths)
    assert graph(lengths * 0 + 1).tolist() == [[True, False]] * 3
    with pytest.raises(RuntimeError):
        graph(-lengths)
    assert_same(
        [torch.vmap(lambda n: tf.sequence_mask(n, 3))(lengths)], [tf.sequence_mask(lengths)]
    )

    leaf = torch.ones(2, requires_grad=True)
    tf.pad_batch([leaf, leaf[:1]], 5).values.mul_(2).sum().backward()
    assert leaf.grad.tolist() == [4, 2]
    with pytest.raises(tf.TargetError):
        tf.fill(leaf[:1], 0)
    assert leaf.tolist() == [1, 1]
    assert memory._new_shared((2,), x.numpy().dtype, 8).is_shared()
