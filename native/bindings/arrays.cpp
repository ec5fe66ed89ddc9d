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

nb::object try_shape(nb::handle object, size_t item_bytes) {
  Shape shape;
  if (!read_shape(object, item_bytes, shape)) return nb::none();
  return as_tuple(shape.sizes, shape.rank);
}

nb::object empty(nb::handle sizes, nb::handle dtype, nb::handle axes) {
  Shape shape;
  require(read_shape(sizes, PyDataType_ELSIZE(as_dtype(dtype)), shape), "bad shape");
  return new_array(as_dtype(dtype), shape, axes);
}

nb::tuple integer_range(nb::handle array) {
  const int64_t* first = as_indices(array);
  const npy_intp count = PyArray_SIZE(as_array(array));
  if (count == 0) return nb::make_tuple(0, 0);
  const auto [lowest, highest] = std::minmax_element(first, first + count);
  return nb::make_tuple(*lowest, *highest);
}

}  // namespace

Extent::Extent(PyArrayObject* array)
    : Extent(bytes_of(array), PyArray_NDIM(array), PyArray_DIMS(array), PyArray_STRIDES(array),
             PyArray_ITEMSIZE(array)) {}

Extent::Extent(const uint8_t* data, int rank, const npy_intp* sizes, const npy_intp* strides,
               size_t item_bytes)
    : low_(reinterpret_cast<uintptr_t>(data)), high_(low_ + item_bytes) {
  for (int axis = 0; axis < rank; ++axis) {
    (strides[axis] < 0 ? low_ : high_) += (sizes[axis] - 1) * strides[axis];
  }
  if (std::count(sizes, sizes + rank, 0)) low_ = high_ = 0;
}

const int64_t* as_indices(nb::handle object, npy_intp count) {
  PyArrayObject* array = as_array(object);
  require(PyArray_ISSIGNED(array) && PyArray_ITEMSIZE(array) == 8 && PyArray_ISCARRAY_RO(array) &&
              (count < 0 || PyArray_SIZE(array) == count),
          "expected dense int64 of another length");
  return static_cast<const int64_t*>(PyArray_DATA(array));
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

bool read_sizes(nb::handle object, Shape& shape) {
  PyObject* single = object.ptr();
  // A tuple cannot change, so a subclass such as a framework's size type is read like one.
  const bool is_sequence = PyList_CheckExact(single) || PyTuple_Check(single);
  const Py_ssize_t rank = is_sequence ? Py_SIZE(single) : 1;
  if (rank > NPY_MAXDIMS) return false;
  PyObject* const* sizes = is_sequence ? PySequence_Fast_ITEMS(single) : &single;
  for (shape.rank = 0; shape.rank < rank; ++shape.rank) {
    if (!read_size(sizes[shape.rank], shape.sizes[shape.rank])) return false;
  }
  return true;
}

nb::object new_array(PyArray_Descr* dtype, int rank, const npy_intp* sizes,
                     const npy_intp* strides) {
  size_t bytes = PyDataType_ELSIZE(dtype);
  for (int axis = 0; axis < rank; ++axis) bytes *= sizes[axis];
  const auto allocate = [&] {
    Py_INCREF(dtype);
    return checked(
        PyArray_NewFromDescr(&PyArray_Type, dtype, rank, sizes, strides, nullptr, 0, nullptr));
  };
  if (bytes < allocator::kLargeBytes) return allocate();
  RecyclingScope recycling;
  return allocate();
}

nb::object new_array(PyArray_Descr* dtype, const Shape& shape, nb::handle axes) {
  if (axes.is_none()) return new_array(dtype, shape.rank, shape.sizes);
  Shape order;
  require(read_sizes(axes, order) && order.rank == shape.rank, "bad axes");
  npy_intp strides[NPY_MAXDIMS] = {}, step = PyDataType_ELSIZE(dtype);
  for (int at = shape.rank - 1; at >= 0; --at) {
    const npy_intp axis = order.sizes[at];
    require(axis < shape.rank && !strides[axis], "bad axes");
    strides[axis] = step;
    step *= std::max<npy_intp>(shape.sizes[axis], 1);
  }
  return new_array(dtype, shape.rank, shape.sizes, strides);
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
  module.def("try_shape", &try_shape, kAny, nb::arg());
  module.def("empty", &empty, nb::arg(), nb::arg(), nb::arg() = nb::none());
  module.def("integer_range", &integer_range);
  module.def("prefer_huge_pages", [](uintptr_t address, size_t bytes) {
    platform::prefer_huge_pages(reinterpret_cast<void*>(address), bytes);
  });
}

}  // namespace tensorfill
