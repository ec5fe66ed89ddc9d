"""JAX's transforms, on four host devices. tests/backends/jax/test_jax.py runs this file.

Its name keeps it out of the main run, where JAX's threads would make later forks unsafe.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from support.model_calls import CALLS, assert_same, documented, inputs, joined

import tensorfill as tf

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 4)

MESH = jax.make_mesh((4,), ("rows",), (AxisType.Auto,))
ARRAYS = inputs(4, 8, "int32")
every_call = joined(documented("JAX"))


def expected(*arrays):
    """Without x64, JAX's indices are int32."""
    return [x.astype("int32") if x.dtype == "int64" else x for x in every_call(*arrays)]


def sharded(array, mesh=MESH):
    return jax.device_put(array, NamedSharding(mesh, P("rows")))


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_calls(transform):
    results = transform(every_call)(*map(jnp.asarray, ARRAYS))
    assert all(isinstance(each, jax.Array) for each in results)
    assert_same(results, expected(*ARRAYS))


def test_sharded_inputs():
    assert_same(jax.jit(every_call)(*map(sharded, ARRAYS)), expected(*ARRAYS))


def test_vmap_inside_scan_inside_grad():
    def loss(xs, lengths):
        _, results = jax.lax.scan(lambda _, x: (0, jax.vmap(every_call)(*x)), 0, (xs, lengths))
        return xs.sum(), results

    other = -ARRAYS[0], 3 - ARRAYS[1]
    stacked = (np.stack(pair)[None] for pair in zip(ARRAYS, other, strict=True))
    _, results = jax.jit(jax.grad(loss, has_aux=True))(*stacked)
    for at, arrays in enumerate((ARRAYS, other)):
        assert_same([np.asarray(each)[0, at] for each in results], expected(*arrays))


def test_shard_map():
    arrays = inputs(12, 8, "int32")
    mapped = jax.shard_map(every_call, mesh=MESH, in_specs=P("rows"), out_specs=P("rows"))
    shards = zip(*(np.split(each, 4) for each in arrays), strict=True)
    parts = zip(*(expected(*each) for each in shards), strict=True)
    assert_same(jax.jit(mapped)(*arrays), list(map(np.concatenate, parts)))


@pytest.mark.parametrize("value", [2, [2, 3]])
def test_a_scan_carry_inside_shard_map(value):
    def total(x):
        return jax.lax.scan(lambda sum, _: (sum + x, None), tf.full_like(x, value), length=3)[0]

    mapped = jax.shard_map(total, mesh=MESH, in_specs=P("rows"), out_specs=P("rows"))
    assert jax.jit(mapped)(jnp.ones((4, 2))).tolist() == (np.full((4, 2), value) + 3).tolist()


@pytest.mark.parametrize("name", sorted(CALLS.keys() - set(documented("JAX"))))
def test_calls_in_place_are_refused(name):
    with pytest.raises(tf.TargetError, match="immutable"):
        jax.jit(CALLS[name])(*ARRAYS)


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_a_sharding_is_kept_where_jax_keeps_it(kind):
    x = sharded(ARRAYS[0], jax.make_mesh((4,), ("rows",), (kind,)))
    for value in (2, list(range(8))):
        assert tf.full_like(x, value).sharding.is_equivalent_to(x.sharding, 2)
    assert_same([tf.full_like(jnp.zeros((4, 8)), 2) + x], [ARRAYS[0] + 2])
    assert tf.full_like(x, 2, shape=3).tolist() == [2, 2, 2]
    assert_same(
        [tf.pad(x, ((0, 0), (1, 2)), "wrap")], [np.pad(ARRAYS[0], ((0, 0), (1, 2)), "wrap")]
    )


def test_padding_to_a_size_that_the_devices_do_not_divide():
    assert_same([tf.pad(sharded(ARRAYS[0]), (0, 1))], [np.pad(ARRAYS[0], (0, 1))])


def test_a_committed_array_keeps_its_device():
    x = jax.device_put(ARRAYS[0], device := jax.devices()[2])
    batch = tf.pad_batch([x, x[:1]])
    for result in (tf.full_like(x, 1), tf.pad(x, 1), batch.values, batch.mask(), batch.lengths):
        assert result.devices() == {device}


def test_hard_constants():
    constants = [
        *((2**53 + 1, "int64"), (tf.HIGHEST, "uint64"), (np.int64(2**53 + 1), "int64")),
        *((tf.LOWEST, dtype) for dtype in ("float16", "bfloat16", "float8_e4m3fn")),
        *((value, "float32") for value in (-0.0, "nan", "-nan", 1e-45, [-0.0, 1e-45])),
    ]

    def store(targets):
        return [
            result
            for x, (value, _) in zip(targets, constants, strict=True)
            for result in (
                tf.full_like(x, value),
                tf.pad(x, ((1, 0), (0, 0)), fill_value=value),
                tf.pad_batch([x, x[:1]], value).values,
            )
        ]

    targets = [np.ones((3, 2), dtype) for _, dtype in constants]
    with jax.enable_x64():
        assert_same(jax.jit(store)(targets), store(targets))


@pytest.mark.parametrize(("value", "gradient"), [(7.0, 12), ([7.0, 8.0], [6, 6])])
def test_a_traced_value_gets_its_gradient(value, gradient):
    def loss(x, value):
        padded = tf.pad(x, ((1, 0), (0, 0)), fill_value=value)
        return (
            padded.sum()
            + tf.pad_batch([x, x[:1]], value).values.sum()
            + tf.full_like(x, value).sum()
        )

    found = jax.jit(jax.grad(loss, (0, 1)))(jnp.ones((3, 2)), jnp.asarray(value))
    assert [each.tolist() for each in found] == [[[3, 3], [2, 2], [2, 2]], gradient]


@pytest.mark.parametrize(
    ("call", "error", "reason"),
    [
        (tf.sequence_mask, tf.UnsupportedError, "no values yet"),
        (lambda n: tf.pad(n, n), tf.UnsupportedError, "no values yet"),
        (lambda n: tf.full_like(n, n, "int8"), tf.UnsupportedError, "convert it to int8"),
        (lambda n: tf.full_like(n, 1, "int64"), tf.UnsupportedError, "jax_enable_x64"),
        (lambda n: tf.full_like(n, -1e9, "float16"), tf.FillValueError, "outside float16"),
    ],
)
def test_what_cannot_be_traced_says_why(call, error, reason):
    with pytest.raises(error, match=reason):
        jax.jit(call)(jnp.array([1, 2]))


def test_python_numbers_get_the_widths_that_jax_allows():
    assert_same([tf.full(1, 7, like="jax")], [np.int32([7])])
    assert_same([tf.full(1, 0.5, like="jax")], [np.float32([0.5])])
    assert_same([tf.pad_batch([[1], []], like="jax").values], [np.int32([[1], [0]])])
    for value in (2**31, 0.1):
        with pytest.raises(tf.UnsupportedError, match="JAX would narrow"):
            tf.full(1, value, like="jax")


def test_a_batch_that_jit_closes_over_keeps_no_tracer():
    batch = tf.pad_batch([jnp.ones(2), jnp.ones(1)])
    assert jax.jit(lambda: batch.lengths + batch.mask().sum(1))().tolist() == [4, 2]
    assert batch.lengths.tolist() == [2, 1]


def test_all_that_a_collator_gives_is_jax():
    collate = tf.Collator({"ids": 0}, masks={"mask": "ids"})
    batch = collate([{"ids": jnp.arange(2)}, {"ids": jnp.arange(1)}])
    assert all(isinstance(each, jax.Array) for each in batch.values())
    assert batch["mask"].tolist() == [[1, 1], [1, 0]]


def test_unsigned_lengths_past_int32_do_not_wrap():
    lengths = jnp.array([2**31 + 5, 1], "uint32")
    mask = jax.jit(lambda lengths: tf.sequence_mask(lengths, 2))(lengths)
    assert mask.tolist() == [[True, True], [True, False]]


EXPLICIT = jax.make_mesh((4,), ("rows",), (AxisType.Explicit,))
MOVERS = {
    "a row value": lambda x: [tf.pad(x, {0: (2, 1)}, fill_value=[1, 2]), tf.full_like(x, [1, 2])],
    "reflect": lambda x: [tf.pad(x, 1, "reflect")],
    "two axes": lambda x: [tf.pad_batch([x, x.T], -1, axis=(0, 1)).values],
    "rows as items": lambda x: [tf.pad_batch(x, length=3).values],
    "packing": lambda x: [
        (batch := tf.pack_batch([x, x, x], [7, 8], length=9)).values,
        batch.attention_mask(window=2),
        *batch.unpad(),
    ],
    "from_padded": lambda x: [tf.Ragged.from_padded(x, [0, 1, 2, 1]).values],
    "masks": lambda x: [tf.sequence_mask(x, 3, side="left"), tf.causal_mask(2, like=x)],
}


@pytest.mark.parametrize("name", MOVERS)
def test_an_explicit_mesh_without_rank_promotion(name):
    array = np.arange(8, dtype="i4").reshape(4, 2)
    with jax.set_mesh(EXPLICIT), jax.numpy_rank_promotion("raise"):
        assert_same(jax.jit(MOVERS[name])(sharded(array, EXPLICIT)), MOVERS[name](array))


def test_full_like_keeps_an_explicit_sharding():
    with jax.set_mesh(EXPLICIT):
        x = sharded(np.ones((4, 2), "f4"), EXPLICIT)
        for value in (1, [1, 2]):
            result = jax.jit(lambda x, value=value: tf.full_like(x, value))(x)
            assert result.sharding.is_equivalent_to(x.sharding, 2)


@pytest.mark.parametrize(("dtype", "wide"), [("f4", "f8"), ("bfloat16", "f8"), ("c8", "c16")])
def test_widening_keeps_subnormal_numbers(dtype, wide):
    array = np.array([1e-40, -3e-39, -0.0, 1.5, -np.inf], dtype)

    def join(x):
        return tf.pad_batch([x, np.zeros(1, wide)]).values[0]

    with jax.enable_x64(True):
        assert np.asarray(jax.jit(join)(array)).tobytes() == array.astype(wide).tobytes()
        assert jax.grad(lambda x: join(x).real.sum())(array).tolist() == [1] * 5


def test_advice_can_be_followed():
    with pytest.raises(tf.TargetError, match="copy=True"):
        tf.fill(jnp.ones(2), 0, where=[True, False])
    with pytest.raises(tf.FillValueError) as caught:
        tf.pad_batch([jnp.ones(2)]).positions(start=2**31)
    assert "cast" not in str(caught.value)
