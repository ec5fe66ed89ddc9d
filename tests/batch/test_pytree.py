"""A Batch is a JAX pytree. JAX makes a later fork unsafe, so each test has a process of its own."""

import pytest
from support.processes import run_python

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized]


def test_a_batch_that_is_older_than_the_import_of_jax():
    run_python(
        """
        import importlib.util, pickle, sys
        import numpy as np
        from tensorfill import ShapeError, UnsupportedError, pack_batch, pad_batch

        def items(*lengths):
            return [np.arange(1, length + 1, dtype="i4") for length in lengths]

        padded = [pad_batch(items(*x), length=4, side="left", rows=3) for x in ([2, 4], [1], [])]
        packed = [
            pack_batch(items(*x), length=4, rows=3, too_long="split")
            for x in ([2, 0, 1, 5], [1] * 12, [0])
        ]
        assert importlib.util.find_spec("jax").origin and "jax" not in sys.modules
        import jax
        assert "tensorfill" not in type(jax.__spec__.loader).__module__

        def members(batch):
            return batch.mask(), batch.positions(), batch.segment_ids(), batch.attention_mask()

        def listed(arrays):
            return [each.tolist() for each in arrays]

        for batches in (padded, packed):
            traces = []

            @jax.jit
            def step(batch):
                traces.append(batch.lengths.shape)
                return batch, members(batch), batch.lengths.sum()

            for batch in batches:
                if batch.values.dtype != "i4":
                    batch.values = batch.values.astype("i4")
                left, found, total = step(batch)
                assert isinstance(left.values, jax.Array)
                assert listed(found) == listed(members(batch)) == listed(members(left))
                assert total == batch.lengths.sum()
                for again in (left, step(left)[0], pickle.loads(pickle.dumps(left))):
                    assert listed(again.unpad()) == listed(batch.unpad())
                    for name in ("lengths", "rows", "starts", "sources"):
                        assert getattr(again, name).tolist() == getattr(batch, name).tolist()
                    assert again.cu_seqlens()[0].tolist() == batch.cu_seqlens()[0].tolist()
            assert traces == [(3,) if batches is padded else (12,)]

        nested = pad_batch([[[1, 2], [3]], [[4]]], axis=(0, 1), rows=3)
        assert jax.jit(lambda batch: batch.mask())(nested).tolist() == (nested.values > 0).tolist()

        made = jax.jit(lambda *x: pack_batch(x, length=4, end_value=9))(*items(1, 3))
        assert listed(made.unpad()) == [[1, 9], [1, 2, 3, 9]]

        floats = pad_batch([[1.0, 2.0], [3.0]], 5, "f4")
        loss = lambda batch: (batch.values * batch.mask()).sum()
        assert jax.grad(loss, allow_int=True)(floats).values.tolist() == [[1, 1], [1, 0]]
        assert jax.eval_shape(lambda batch: batch, floats).values.shape == (2, 2)
        assert jax.tree.map(lambda x: x[1:], floats).mask().tolist() == [[True, False]]

        for call, error in (
            (lambda: jax.tree.map(lambda x: x[1:], packed[0]).mask(), ShapeError),
            (lambda: jax.jit(lambda batch: batch.unpad())(floats), UnsupportedError),
        ):
            try:
                call()
            except error:
                continue
            raise AssertionError(error)
        """
    )


def test_jax_is_imported_first():
    code = """
        import jax, tensorfill
        print(jax.jit(lambda batch: batch.lengths)(tensorfill.pad_batch([[1, 2], [3]])))
        """
    assert run_python(code) == "[2 1]"
