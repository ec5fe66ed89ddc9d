// Reads a DLPack capsule, for the dtypes that np.from_dlpack rejects and the flags that it hides.
#include "arrays.h"

namespace tensorfill {
namespace {

// The layouts are fixed by major version 1 of the DLPack ABI.
struct Tensor {
  void* data;
  int32_t device_type, device_id;
  int32_t rank;
  uint8_t type_code, bits;
  uint16_t lanes;
  const int64_t* shape;
  const int64_t* strides;  // In items; null means C order.
  uint64_t byte_offset;
};

struct VersionedTensor {
  uint32_t major, minor;
  void* manager;
  void (*deleter)(VersionedTensor*);
  uint64_t flags;
  Tensor tensor;
};

constexpr uint64_t kReadOnly = 1, kIsCopied = 2;

// The capsule stays unconsumed as the view's base, so its own destructor ends the export.
nb::object view_dlpack(nb::handle capsule, nb::callable find_dtype) {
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
  if (!tensor || tensor->rank < 0 || tensor->rank > NPY_MAXDIMS) return nb::none();

  const nb::object dtype = find_dtype(tensor->type_code, tensor->bits, tensor->lanes);
  const npy_intp item_bytes = PyDataType_ELSIZE(as_dtype(dtype));
  npy_intp shape[NPY_MAXDIMS], strides[NPY_MAXDIMS], count = 1;
  for (int axis = tensor->rank - 1; axis >= 0; --axis) {
    shape[axis] = tensor->shape[axis];
    strides[axis] = (tensor->strides ? tensor->strides[axis] : count) * item_bytes;
    count *= shape[axis];
  }
  if (count && !tensor->data) return nb::none();
  nb::object array = new_view(as_dtype(dtype), tensor->rank, shape, strides,
                              static_cast<char*>(tensor->data) + tensor->byte_offset, capsule);
  if (!writable) PyArray_CLEARFLAGS(as_array(array), NPY_ARRAY_WRITEABLE);
  return array;
}

}  // namespace

void bind_dlpack(nb::module_& module) { module.def("view_dlpack", &view_dlpack); }

}  // namespace tensorfill
