"""The check of an int8 mask, which PyOpenCL's comparisons give, without reading it all back."""

import numpy as np

from tensorfill._backends.opencl import fill, views
from tensorfill._backends.opencl.commands import submit
from tensorfill._backends.opencl.geometry import dense_geometry
from tensorfill._backends.opencl.programs import program_for
from tensorfill._backends.opencl.views import View

# A smaller mask is read back, which takes no longer than a launch and the read of its answer.
_MIN_CHECKED_ON_DEVICE = 1 << 16
_BYTES_PER_WORK_ITEM = 64


def has_only_bits(mask: View) -> bool:
    """Return whether every element is 0 or 1. This waits for the mask."""
    queue, size = mask.queue, mask.geometry.nbytes
    if size < _MIN_CHECKED_ON_DEVICE:
        return bool(fill.download(mask).view(np.uint8).max(initial=0) <= 1)
    is_dense = (
        mask.geometry.strides == dense_geometry(mask.geometry.shape, mask.geometry.dtype).strides
    )
    if mask.address or views.is_write_only(mask.base) or not is_dense:
        mask = fill.dense_copy(mask)
    found = views.upload(queue, np.zeros(1, np.uint8))
    program = program_for(queue)
    group = program.style.group_size
    items = -(-size // (_BYTES_PER_WORK_ITEM * group)) * group
    offset, count = (np.int64(each).tobytes() for each in (mask.geometry.offset, size))
    arguments = found.base, None, mask.base, offset, count
    command = program.kernels["find_non_bits", ()], (items,), (group,), arguments
    submit(queue, [command], (found.events, mask.events))
    return not fill.download(found)[0]
