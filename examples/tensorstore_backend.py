"""A back end for TensorStore, whose arrays live in Zarr stores in memory, on disk or in the cloud.

It says how to allocate, fill and copy, and gets `pad`, batches and masks from those.
"""

import uuid

import numpy as np
import tensorstore as ts

import tensorfill


class TensorStoreBackend(tensorfill.extend.Backend):
    name = "tensorstore"
    dtypes = (
        *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
        *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
        *("float8_e4m3fn", "float8_e5m2"),
    )

    def __init__(self, root="memory://"):
        """New arrays are made under `root`, the URL of a folder in any key-value store."""
        self._root = ts.KvStore.open(root).result()

    def owns(self, x):
        return isinstance(x, ts.TensorStore)

    def dtype(self, x):
        return x.dtype.numpy_dtype

    def to_numpy(self, x):
        return x.read().result()

    def view(self, x, window):
        # A TensorStore's indices need not start at 0, and a negative one does not count back.
        index = [_as_bounds(part, size) for part, size in zip(window, x.shape, strict=False)]
        return _from_zero(_from_zero(x)[tuple(index)])

    def allocate(self, shape, dtype, device):
        kvstore = self._root / f"{uuid.uuid4().hex}/"
        spec = {"driver": "zarr3"}
        return ts.open(spec, kvstore=kvstore, create=True, shape=shape, dtype=dtype).result()

    def fill(self, target, value):
        target.write(value).result()

    def copy(self, target, source):
        # They may share a chunk, which a lazy copy would read while it is being rewritten.
        target.write(source.read().result()).result()


def _from_zero(x):
    return x[ts.d[:].translate_to[0]]


def _as_bounds(part, size):
    selected = range(size)[part]
    if isinstance(selected, int):
        return selected
    return slice(selected.start, selected.stop, selected.step) if selected else slice(0, 0)


def main():
    tensorfill.extend.register_backend(TensorStoreBackend())

    image = tensorfill.full((2, 3), [1, 2, 3], "uint8", like="tensorstore")
    padded = tensorfill.pad(image, ((0, 1), (2, 0)), "reflect")
    assert isinstance(padded, ts.TensorStore)
    assert np.array_equal(padded, np.pad(np.array(image), ((0, 1), (2, 0)), "reflect"))
    print("reflected:", np.array(padded).tolist())

    documents = [ts.array(np.arange(1, size + 1)) for size in (3, 1, 2)]
    batch = tensorfill.pad_batch(documents, -100, side="left")
    assert np.array(batch.values).tolist() == [[1, 2, 3], [-100, -100, 1], [-100, 1, 2]]
    assert np.array(batch.mask()).sum() == 6
    print("batch:", np.array(batch.values).tolist())

    # The value rules hold here too.
    try:
        tensorfill.fill(image, 300)
    except tensorfill.FillValueError as error:
        print("refused:", error)
    assert np.array(image).max() == 3


if __name__ == "__main__":
    main()
