"""The check of an int8 mask, which PyOpenCL's comparisons give, on its device."""

import numpy as np

from tensorfill._backends.opencl import views
from tensorfill._backends.opencl.commands import submit
from tensorfill._backends.opencl.fill import dense_copy, download
from tensorfill._backends.opencl.geometry import dense_geometry
from tensorfill._backends.opencl.programs import program_for
from tensorfill._backends.opencl.views import View

# As in the kernel find_non_bits of tiles.cl.
_BYTES_PER_WORK_ITEM = 64


def has_only_bits(mask: View) -> bool:
    """Return whether every element is 0 or 1. This waits for the mask."""
    queue, size = mask.queue, mask.geometry.nbytes
    if not size:
        return True
    is_dense = (
        mask.geometry.strides == dense_geometry(mask.geometry.shape, mask.geometry.dtype).strides
    )
    if mask.address or views.is_write_only(mask.base) or not is_dense:
        mask = dense_copy(mask)
    found = views.upload(queue, np.zeros(1, np.uint8))
    program = program_for(queue)
    group = program.style.group_size
    items = -(-size // (_BYTES_PER_WORK_ITEM * group)) * group
    offset, count = (np.int64(each).tobytes() for each in (mask.geometry.offset, size))
    arguments = found.base, None, mask.base, offset, count
    command = program.kernels["find_non_bits", ()], (items,), (group,), arguments
    submit(queue, [command], (found.events, mask.events))
    return not download(found)[0]
