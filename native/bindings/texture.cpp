#include "../texture.h"

#include "python.h"

namespace tensorfill {
namespace {

// A vector is one row, and a scalar one row of one column.
Matrices as_matrices(PyArrayObject* array) {
  Matrices matrices;
  matrices.elements = bytes_of(array);
  matrices.item_bytes = PyArray_ITEMSIZE(array);
  matrices.rank = 0;
  for (int axis = PyArray_NDIM(array) < 2 ? PyArray_NDIM(array) - 2 : 0; axis < PyArray_NDIM(array);
       ++axis) {
    matrices.sizes[matrices.rank] = axis < 0 ? 1 : PyArray_DIM(array, axis);
    matrices.strides[matrices.rank++] = axis < 0 ? 0 : PyArray_STRIDE(array, axis);
  }
  return matrices;
}

template <bool kPacks>
void move_blocks(nb::handle target, nb::handle source) {
  PyArrayObject* texels = as_array(kPacks ? target : source);
  PyArrayObject* tensor = as_array(kPacks ? source : target);
  const Matrices matrices = as_matrices(tensor);
  const size_t bytes = matrices.block_count() * 4 * matrices.item_bytes;
  require(!PyDataType_REFCHK(PyArray_DESCR(tensor)) && !PyDataType_REFCHK(PyArray_DESCR(texels)),
          "objects are not bytes");
  require(PyArray_ISWRITEABLE(as_array(target)), "the target is read-only");
  require(PyArray_IS_C_CONTIGUOUS(texels) && static_cast<size_t>(PyArray_NBYTES(texels)) >= bytes,
          "the texels do not hold the blocks");
  without_gil(bytes, [&] {
    kPacks ? pack_matrices(matrices, bytes_of(texels))
           : unpack_matrices(bytes_of(texels), matrices);
  });
}

}  // namespace

void bind_texture(nb::module_& module) {
  module.def("pack_blocks", &move_blocks<true>);
  module.def("unpack_blocks", &move_blocks<false>);
}

}  // namespace tensorfill
