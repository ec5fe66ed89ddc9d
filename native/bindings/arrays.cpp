#include "arrays.h"

#include <algorithm>

#include "../allocator.h"
#include "../platform.h"
#include "values.h"

namespace tensorfill {
namespace {

PyDataMem_Handler recycling_handler = {
    "tensorfill",
    1,
    {nullptr, [](void*, size_t bytes) { return allocator::allocate(bytes); },
     [](void*, size_t count, size_t item_bytes) -> void* {
       size_t bytes;
       return __builtin_mul_overflow(count, item_bytes, &bytes) ? nullptr
                                                                : allocator::allocate_zeroed(bytes);
     },
     [](void*, void* memory, size_t bytes) { return allocator::reallocate(memory, bytes); },
     [](void*, void* memory, size_t) { allocator::deallocate(memory); }}};
PyObject* recycling_capsule;

// An array remembers the handler that made it, so ours is current only while one is made. A
// handler that the application installed, for pinned memory say, is left in charge.
class RecyclingScope {
 public:
  RecyclingScope() {
    if (checked(PyDataMem_GetHandler()).ptr() != PyDataMem_DefaultHandler) return;
    previous_ = checked(PyDataMem_SetHandler(recycling_capsule));
  }
  ~RecyclingScope() {
    if (previous_.is_valid()) Py_XDECREF(PyDataMem_SetHandler(previous_.ptr()));
  }

 private:
  nb::object previous_;
};

bool read_size(PyObject* object, npy_intp& size) { return read_integer(object, size) && size >= 0; }

nb::object common_shape(nb::handle object, size_t item_bytes) {
  Shape shape;
  if (!read_shape(object, item_bytes, shape)) return nb::none();
  return as_tuple(shape.sizes, shape.rank);
}

nb::object empty(nb::handle sizes, nb::handle dtype) {
  Shape shape;
  require(read_shape(sizes, PyDataType_ELSIZE(as_dtype(dtype)), shape), "bad shape");
  return new_array(as_dtype(dtype), shape.rank, shape.sizes);
}

void transpose_in_place(nb::handle object, nb::handle axes) {
  PyArrayObject* array = as_array(object);
  const nb::object view = object.attr("transpose")(axes);
  std::copy_n(PyArray_DIMS(as_array(view)), PyArray_NDIM(array), PyArray_DIMS(array));
  std::copy_n(PyArray_STRIDES(as_array(view)), PyArray_NDIM(array), PyArray_STRIDES(array));
  PyArray_UpdateFlags(array, NPY_ARRAY_UPDATE_ALL);
}

// None if the elements would not lie inside the storage.
nb::object view_storage(uintptr_t address, size_t storage_bytes, size_t item_offset,
                        nb::handle sizes, nb::handle item_strides, nb::handle dtype,
                        nb::handle owner) {
  require(PyTuple_Check(sizes.ptr()) && PyTuple_Check(item_strides.ptr()) &&
              Py_SIZE(sizes.ptr()) == Py_SIZE(item_strides.ptr()),
          "expected two tuples of one length");
  const auto rank = static_cast<int>(Py_SIZE(sizes.ptr()));
  if (rank > NPY_MAXDIMS) return nb::none();
  const npy_intp item_bytes = PyDataType_ELSIZE(as_dtype(dtype));
  npy_intp shape[NPY_MAXDIMS], strides[NPY_MAXDIMS];
  size_t end = (item_offset + 1) * item_bytes;
  bool is_empty = false;
  for (int axis = 0; axis < rank; ++axis) {
    if (!read_size(PyTuple_GET_ITEM(sizes.ptr(), axis), shape[axis]) ||
        !read_size(PyTuple_GET_ITEM(item_strides.ptr(), axis), strides[axis])) {
      return nb::none();
    }
    strides[axis] *= item_bytes;
    end += (shape[axis] - 1) * strides[axis];
    is_empty |= shape[axis] == 0;
  }
  if (!is_empty && (!address || end > storage_bytes)) return nb::none();
  return new_view(as_dtype(dtype), rank, shape, strides,
                  reinterpret_cast<void*>(address + item_offset * item_bytes), owner);
}

}  // namespace

Extent::Extent(PyArrayObject* array)
    : Extent(bytes_of(array), PyArray_NDIM(array), PyArray_DIMS(array), PyArray_STRIDES(array),
             PyArray_DESCR(array)) {}

Extent::Extent(const uint8_t* data, int rank, const npy_intp* sizes, const npy_intp* strides,
               PyArray_Descr* dtype)
    : low_(reinterpret_cast<uintptr_t>(data)), high_(low_ + PyDataType_ELSIZE(dtype)) {
  for (int axis = 0; axis < rank; ++axis) {
    (strides[axis] < 0 ? low_ : high_) += (sizes[axis] - 1) * strides[axis];
  }
  if (std::count(sizes, sizes + rank, 0)) low_ = high_ = 0;
}

bool Shape::fits(size_t item_bytes) const {
  npy_intp bytes = item_bytes ? item_bytes : 1;
  return std::none_of(sizes, sizes + rank, [&](npy_intp size) {
    return size && __builtin_mul_overflow(bytes, size, &bytes);
  });
}

bool broadcasts_to(PyArrayObject* operand, int rank, const npy_intp* sizes) {
  const int missing = rank - PyArray_NDIM(operand);
  for (int axis = 0; missing >= 0 && axis < PyArray_NDIM(operand); ++axis) {
    const npy_intp size = PyArray_DIM(operand, axis);
    if (size != 1 && size != sizes[missing + axis]) return false;
  }
  return missing >= 0;
}

bool read_integer(PyObject* object, npy_intp& value) {
  if (PyLong_CheckExact(object)) {
    int overflow;
    value = PyLong_AsLongLongAndOverflow(object, &overflow);
    return !overflow;
  }
  const PyArray_Descr* dtype = dtype_of_number(object);
  return dtype && PyDataType_ISINTEGER(dtype) &&
         convert_object(reinterpret_cast<uint8_t*>(&value), object, kInt64Format, Cast::kExact);
}

bool read_shape(nb::handle object, size_t item_bytes, Shape& shape) {
  PyObject* single = object.ptr();
  const bool is_sequence =
      is_plain_sequence(single) ||
      (PyTuple_Check(single) && std::string_view(Py_TYPE(single)->tp_name) == "torch.Size");
  const Py_ssize_t rank = is_sequence ? Py_SIZE(single) : 1;
  if (rank > NPY_MAXDIMS) return false;
  PyObject* const* sizes = is_sequence ? PySequence_Fast_ITEMS(single) : &single;
  for (shape.rank = 0; shape.rank < rank; ++shape.rank) {
    if (!read_size(sizes[shape.rank], shape.sizes[shape.rank])) return false;
  }
  return shape.fits(item_bytes);
}

nb::object new_array(PyArray_Descr* dtype, int rank, const npy_intp* sizes, bool is_fortran) {
  size_t bytes = PyDataType_ELSIZE(dtype);
  for (int axis = 0; axis < rank; ++axis) bytes *= sizes[axis];
  const auto allocate = [&] {
    Py_INCREF(dtype);
    return checked(PyArray_NewFromDescr(&PyArray_Type, dtype, rank, sizes, nullptr, nullptr,
                                        is_fortran, nullptr));
  };
  if (bytes < allocator::kLargeBytes) return allocate();
  RecyclingScope recycling;
  return allocate();
}

nb::object new_view(PyArray_Descr* dtype, int rank, const npy_intp* sizes, const npy_intp* strides,
                    const void* data, nb::handle owner) {
  static char nothing;  // An empty tensor's address may be null, and NumPy would then allocate.
  Py_INCREF(dtype);
  nb::object array = checked(PyArray_NewFromDescr(&PyArray_Type, dtype, rank, sizes, strides,
                                                  data ? const_cast<void*>(data) : &nothing,
                                                  NPY_ARRAY_WRITEABLE, nullptr));
  if (PyArray_SetBaseObject(as_array(array), owner.inc_ref().ptr()) < 0) throw nb::python_error();
  return array;
}

nb::object as_tuple(const npy_intp* sizes, int count) {
  return checked(PyArray_IntTupleFromIntp(count, sizes));
}

void bind_arrays(nb::module_& module) {
  recycling_capsule =
      checked(PyCapsule_New(&recycling_handler, "mem_handler", nullptr)).release().ptr();
  module.attr("LARGE_BYTES") = allocator::kLargeBytes;
  module.def("common_shape", &common_shape, kAny, nb::arg());
  module.def("empty", &empty);
  module.def("transpose_in_place", &transpose_in_place);
  module.def("view_storage", &view_storage);
  module.def("prefer_huge_pages", [](uintptr_t address, size_t bytes) {
    platform::prefer_huge_pages(reinterpret_cast<void*>(address), bytes);
  });
}

}  // namespace tensorfill
