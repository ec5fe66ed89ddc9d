"""The Texture class."""

from typing import Any

from tensorfill._backends.gl import kernels, storage
from tensorfill._backends.gl.contexts import Context, is_released
from tensorfill._errors import DeviceError, UnsupportedError
from tensorfill._geometry.texture_layout import Layout, check_layout
from tensorfill._types import Array, DType, Shape


class Texture:
    """A tensor in an OpenGL texture, from `full(device="gl")`, `gl.upload` or `gl.wrap`.

    Get one from those calls, and not from the constructor. It is used in the thread that made it,
    and freed by `release` or when it is collected.

    Examples
    --------
    >>> tensorfill.full((2, 3, 5), 7, device="gl")
    Texture(shape=(2, 3, 5), dtype=float32, layout='packed')
    """

    __module__ = "tensorfill.gl"
    __slots__ = ("__weakref__", "_context", "_dtype", "_is_owner", "_layout", "_shape", "_texture")

    def __init__(
        self,
        context: Context,
        texture: Any,
        shape: Shape,
        dtype: DType,
        layout: Layout,
        is_owner: bool = True,
    ) -> None:
        self._context, self._texture, self._is_owner = context, texture, is_owner
        self._shape, self._dtype, self._layout = shape, dtype, layout

    def __repr__(self) -> str:
        return f"Texture(shape={self._shape}, dtype={self._dtype}, layout={self._layout!r})"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a texture is not in host memory, so it cannot be read without a copy")
        return self.numpy()

    def __reduce__(self) -> Any:
        raise UnsupportedError("a texture cannot be pickled or copied", "use .numpy() or .to()")

    @property
    def shape(self) -> Shape:
        """The tensor's shape; `texture.size` has the width and height.

        Returns
        -------
        tuple of int
            The size of each axis.

        Examples
        --------
        >>> tensorfill.full((2, 3), 7, device="gl").shape
        (2, 3)
        """
        return self._shape

    @property
    def dtype(self) -> DType:
        """The tensor's dtype.

        Returns
        -------
        numpy.dtype
            float32, float16, int32, uint8 or bool. A new texture stores the last two as floats.

        Examples
        --------
        >>> tensorfill.full(3, True, device="gl").dtype
        dtype('bool')
        """
        return self._dtype

    @property
    def layout(self) -> Layout:
        """How the elements are arranged in texels.

        Returns
        -------
        str
            "unpacked", "dense" or "packed".

        Examples
        --------
        >>> tensorfill.full(3, 7, device="gl").layout
        'packed'
        """
        return self._layout

    @property
    def texture(self) -> Any:
        """The underlying moderngl texture.

        So that its methods work, the "gl" context is made current if the thread has none.

        Returns
        -------
        moderngl.Texture
            Holding it keeps the texels from being collected.

        Raises
        ------
        DeviceError
            If the texture or its context was released, or belongs to another thread or process.

        Examples
        --------
        >>> tensorfill.full((2, 3, 5), 7, device="gl").texture.size
        (3, 4)
        """
        stored = stored_of(self)
        stored.context.offer()
        return stored.texture

    def numpy(self) -> Array:
        """Read the tensor back into host memory.

        Returns
        -------
        numpy.ndarray
            A new array of the tensor's shape and dtype.

        Raises
        ------
        DeviceError
            If the texture or its context was released, or belongs to another thread or process.
        FillValueError
            If a uint8 or bool texture was overwritten with a float that its dtype cannot hold.

        Examples
        --------
        >>> tensorfill.full(2, 2**31 - 1, "int32", device="gl").numpy()
        array([2147483647, 2147483647], dtype=int32)
        """
        return kernels.download(stored_of(self))

    def to(self, layout: Layout) -> "Texture":
        """Copy the tensor into a new texture, with a shader.

        Parameters
        ----------
        layout : {"unpacked", "dense", "packed"}
            The new texture's layout, which may be the same as this one's.

        Returns
        -------
        Texture
            A texture of the same shape, dtype and context.

        Raises
        ------
        ShapeError
            If `layout` is unknown, or the tensor is too large for one texture in that layout.
        DeviceError
            If the texture or its context was released, or belongs to another thread or process.
        MemoryError
            If the device is out of memory.

        Examples
        --------
        >>> tensorfill.full((2, 3, 5), 7, device="gl").to("dense").texture.size
        (3, 3)
        """
        check_layout(layout)
        return Texture(*kernels.convert(stored_of(self), layout))

    def release(self) -> None:
        """Free the texels now; a wrapped texture stays its owner's. A second call does nothing.

        Raises
        ------
        DeviceError
            If there are texels to free, and they belong to another thread or process.

        Examples
        --------
        >>> tensorfill.full(3, 7, device="gl").release()
        """
        if self._texture is not None and self._is_owner and not self._context.is_released:
            storage.free(self._context, self._texture)
        self._texture = None


def context_of(tensor: Texture) -> Context:
    return tensor._context


def stored_of(tensor: Texture) -> kernels.Stored:
    """Return what the kernels take. Raise if this thread cannot use the texture now."""
    if tensor._texture is None or is_released(tensor._texture):
        raise DeviceError("the texture was released", "make a new one")
    tensor._context.check_usable()
    return kernels.Stored(
        tensor._context, tensor._texture, tensor.shape, tensor.dtype, tensor.layout
    )
