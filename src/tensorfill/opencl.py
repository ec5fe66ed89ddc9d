"""Control over how the OpenCL kernels are compiled.

Filling needs nothing from here: give `device="opencl"`, a queue, or a PyOpenCL array.

>>> tensorfill.full((2, 2), 7, "int16", device="opencl").get()
array([[7, 7],
       [7, 7]], dtype=int16)
"""

from tensorfill._backends.opencl.programs import CompileContext

__all__ = ["CompileContext"]
