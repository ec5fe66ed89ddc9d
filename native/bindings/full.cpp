// New arrays and tensors of one value.
#include "../allocator.h"
#include "torch.h"
#include "write.h"

namespace tensorfill {
namespace {

nb::object full(const Shape& shape, const Value& value) {
  const size_t item_bytes = PyDataType_ELSIZE(value.dtype);
  // Fresh pages are zero already, and cost nothing until they are touched.
  if (shape.count() * item_bytes >= allocator::kLargeBytes && value.is_zero()) {
    const auto zeros = [&] {
      Py_INCREF(value.dtype);
      return PyArray_Zeros(shape.rank, shape.sizes, value.dtype, 0);
    };
    if (PyObject* result = zeros()) return nb::steal(result);
    PyErr_Clear();
    allocator::release_cache();
    return checked(zeros());
  }
  nb::object result = new_array(value.dtype, shape.rank, shape.sizes);
  write(as_array(result), value);
  return result;
}

nb::object full_of_array(nb::handle sizes, nb::handle value) {
  PyArray_Descr* dtype = PyArray_DESCR(as_array(value));
  Shape shape;
  const bool is_bytes = !PyDataType_REFCHK(dtype);
  if (!is_bytes || !read_shape(sizes, PyDataType_ELSIZE(dtype), shape)) return nb::none();
  return full(shape, as_array(value));
}

// `device` is None for the CPU.
nb::object full_tensor(const Shape& shape, const CommonValue& value, nb::handle device) {
  if (!device.is_none() && !torch::is_cpu(device)) return torch::full_on(device, shape, value);
  const torch::NewTensor result(shape, value.dtype);
  if (result.memory.is_none()) return nb::none();
  write(as_array(result.memory), value);
  return result.tensor;
}

nb::object full_number(nb::handle sizes, nb::handle number, nb::handle dtype, nb::handle order,
                       nb::handle like, nb::handle device, nb::handle cast) {
  PyArray_Descr* of_torch = torch::numpy_dtype(dtype);
  const auto value =
      of_torch ? CommonValue(number, of_torch, cast) : CommonValue(number, dtype, cast);
  Shape shape;
  if (!value || as_text(order) != "C" ||
      !read_shape(sizes, PyDataType_ELSIZE(value.dtype), shape)) {
    return nb::none();
  }
  if (like.is_none() && device.is_none() && !of_torch) return full(shape, value);
  const bool is_for_torch = (like.is_none() || as_text(like) == "torch") &&
                            (device.is_none() || torch::is_device(device));
  return is_for_torch && torch::is_eager() ? full_tensor(shape, value, device) : nb::none();
}

// False if the new dtype's bytes would not fit 63 bits.
template <class Size>
bool copy_shape(const Size* sizes, int rank, const CommonValue& value, Shape& shape) {
  npy_intp bytes = PyDataType_ELSIZE(value.dtype);
  for (shape.rank = 0; shape.rank < rank; ++shape.rank) {
    const npy_intp size = shape.sizes[shape.rank] = sizes[shape.rank];
    if (size && __builtin_mul_overflow(bytes, size, &bytes)) return false;
  }
  return true;
}

nb::object full_like_number(nb::handle model, nb::handle number, nb::handle dtype, nb::handle order,
                            nb::handle sizes, nb::handle device, nb::handle cast) {
  const std::string_view letter = as_text(order);
  if (!sizes.is_none() || !device.is_none() || (letter != "K" && letter != "C")) return nb::none();
  const auto read_value = [&](PyArray_Descr* own) {
    PyArray_Descr* evident = dtype.is_none() ? own : torch::numpy_dtype(dtype);
    return evident ? CommonValue(number, evident, cast) : CommonValue(number, dtype, cast);
  };
  Shape shape;
  if (PyArray_CheckExact(model.ptr())) {
    PyArrayObject* array = as_array(model);
    const CommonValue value = read_value(PyArray_DESCR(array));
    const bool is_plain = value && PyArray_IS_C_CONTIGUOUS(array) && !torch::numpy_dtype(dtype) &&
                          copy_shape(PyArray_DIMS(array), PyArray_NDIM(array), value, shape);
    return is_plain ? full(shape, value) : nb::none();
  }
  const auto tensor = torch::read_if_eager(model);
  if (!tensor || !tensor->is_contiguous()) return nb::none();
  const dlpack::Tensor& layout = tensor->layout();
  const CommonValue value = read_value(tensor->dtype());
  if (!value || !copy_shape(layout.shape, layout.rank, value, shape)) return nb::none();
  if (layout.device_type == dlpack::kCpu) return full_tensor(shape, value, nb::none());
  return full_tensor(shape, value, nb::getattr(model, "device"));
}

}  // namespace

void bind_full(nb::module_& module) {
  module.def("full", &full_of_array);
  module.def("full_number", &full_number, kAny, kAny, kAny, kAny, kAny, kAny, kAny);
  module.def("full_like_number", &full_like_number, kAny, kAny, kAny, kAny, kAny, kAny, kAny);
}

}  // namespace tensorfill
