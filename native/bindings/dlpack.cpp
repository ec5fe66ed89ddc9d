// Reads a DLPack capsule, for the dtypes that np.from_dlpack rejects and the flags that it hides.
#include "dlpack.h"

#include "arrays.h"

namespace tensorfill {

namespace {

// A writable array over the tensor's memory, or None if it has none.
nb::object view(const dlpack::Tensor& tensor, PyArray_Descr* dtype, nb::handle owner) {
  if (tensor.rank < 0 || tensor.rank > NPY_MAXDIMS) return nb::none();
  npy_intp shape[NPY_MAXDIMS], strides[NPY_MAXDIMS], count = 1;
  for (int axis = tensor.rank - 1; axis >= 0; --axis) {
    shape[axis] = tensor.shape[axis];
    strides[axis] = (tensor.strides ? tensor.strides[axis] : count) * PyDataType_ELSIZE(dtype);
    count *= shape[axis];
  }
  if (count && !tensor.data) return nb::none();
  return new_view(dtype, tensor.rank, shape, strides,
                  static_cast<char*>(tensor.data) + tensor.byte_offset, owner);
}

// The capsule stays unconsumed as the view's base, so its own destructor ends the export.
nb::object view_dlpack(nb::handle capsule, nb::callable find_dtype) {
  using namespace dlpack;
  const Tensor* tensor = nullptr;
  bool writable = false;  // A legacy capsule has no flags, and JAX's is of immutable memory.
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned")) {
    const auto* versioned =
        static_cast<VersionedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned"));
    if (versioned->major == 1) tensor = &versioned->tensor;
    writable = tensor && !(versioned->flags & (kReadOnly | kIsCopied));
  } else if (PyCapsule_IsValid(capsule.ptr(), "dltensor")) {
    tensor = static_cast<Tensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  }
  if (!tensor) return nb::none();
  const nb::object dtype = find_dtype(tensor->type_code, tensor->bits, tensor->lanes);
  nb::object array = view(*tensor, as_dtype(dtype), capsule);
  if (!writable && !array.is_none()) PyArray_CLEARFLAGS(as_array(array), NPY_ARRAY_WRITEABLE);
  return array;
}

}  // namespace

void bind_dlpack(nb::module_& module) { module.def("view_dlpack", &view_dlpack); }

}  // namespace tensorfill
