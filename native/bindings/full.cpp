// New arrays and tensors of one value.
#include <algorithm>
#include <limits>
#include <utility>

#include "../allocator.h"
#include "torch.h"
#include "write.h"

namespace tensorfill {
namespace {

nb::object full(const Shape& shape, const Value& value, bool is_fortran = false) {
  const size_t item_bytes = PyDataType_ELSIZE(value.dtype());
  // Fresh pages are zero already, and cost nothing until they are touched.
  if (shape.count() * item_bytes >= allocator::kLargeBytes && value.is_zero()) {
    const auto zeros = [&] {
      Py_INCREF(value.dtype());
      return PyArray_Zeros(shape.rank, shape.sizes, value.dtype(), is_fortran);
    };
    if (PyObject* result = zeros()) return nb::steal(result);
    PyErr_Clear();
    allocator::release_cache();
    return checked(zeros());
  }
  nb::object result = new_array(value.dtype(), shape.rank, shape.sizes, is_fortran);
  write(as_array(result), value);
  return result;
}

nb::object full_of_array(nb::handle sizes, nb::handle value) {
  PyArray_Descr* dtype = PyArray_DESCR(as_array(value));
  Shape shape;
  const bool is_bytes = !PyDataType_REFCHK(dtype);
  if (!is_bytes || !read_shape(sizes, PyDataType_ELSIZE(dtype), shape)) return nb::none();
  return full(shape, Value(value));
}

// The kind of a result, and its place.
struct Destination {
  bool is_tensor = false, is_fortran = false;
  nb::object device = nb::none();  // None for the CPU.

  void follow(nb::handle model, const torch::Tensor& tensor) {
    is_tensor = true;
    if (tensor.layout().device_type != dlpack::kCpu) device = nb::getattr(model, "device");
  }

  // find_destination of _interop, for NumPy and torch.
  bool read(nb::handle like, nb::handle given_device, nb::handle dtype) {
    if (as_text(like) == "numpy" || PyArray_CheckExact(like.ptr())) {
      return given_device.is_none() || as_text(given_device) == "cpu";
    }
    if (torch::is_tensor(like)) {
      const auto tensor = given_device.is_none() ? torch::read_if_eager(like) : std::nullopt;
      if (tensor) follow(like, *tensor);
      return tensor.has_value();
    }
    if (!like.is_none() && as_text(like) != "torch") return false;
    is_tensor = !like.is_none() || torch::numpy_dtype(dtype);
    if (given_device.is_none() || as_text(given_device) == "cpu") return true;
    if (!torch::is_device(given_device) || !torch::is_eager()) return false;
    is_tensor = true;
    if (!torch::is_cpu(given_device)) device = nb::borrow(given_device);
    return true;
  }
};

nb::object full_in(const Destination& destination, const Shape& shape, nb::handle given,
                   PyArray_Descr* dtype, nb::handle cast) {
  const Value value(given, dtype, cast);
  if (!value || !shape.fits(PyDataType_ELSIZE(value.dtype())) ||
      !value.broadcasts_to(shape.rank, shape.sizes)) {
    return nb::none();
  }
  if (!destination.is_tensor) return full(shape, value, destination.is_fortran);
  if (destination.is_fortran) return nb::none();
  if (!destination.device.is_none()) {
    return value.number() ? torch::full_on(destination.device, shape, value.number()) : nb::none();
  }
  const NewResult result(shape, value.dtype(), true);
  if (!result) return nb::none();
  write(result.memory(), value);
  return result.object();
}

nb::object full_number(nb::handle sizes, nb::handle given, nb::handle spelling, nb::handle order,
                       nb::handle like, nb::handle device, nb::handle cast) {
  Destination destination;
  destination.is_fortran = as_text(order) == "F";
  Shape shape;
  PyArray_Descr* dtype;
  const bool is_plain = (destination.is_fortran || as_text(order) == "C") &&
                        read_shape(sizes, 1, shape) && read_dtype(spelling, nullptr, dtype) &&
                        destination.read(like, device, spelling);
  return is_plain ? full_in(destination, shape, given, dtype, cast) : nb::none();
}

// Takes the model's shape, and tells whether its axes run from outermost to innermost.
template <class Size>
bool copy_shape(int rank, const Size* sizes, const Size* strides, Shape& shape) {
  shape.rank = rank;
  std::copy_n(sizes, rank, shape.sizes);
  Size outer = std::numeric_limits<Size>::max();
  for (int axis = 0; axis < rank; ++axis) {
    if (sizes[axis] <= 1 || strides[axis] == 0) continue;
    if (std::abs(strides[axis]) > std::exchange(outer, std::abs(strides[axis]))) return false;
  }
  return true;
}

nb::object full_like_number(nb::handle model, nb::handle given, nb::handle spelling,
                            nb::handle order, nb::handle sizes, nb::handle device,
                            nb::handle cast) {
  const bool keeps_order = as_text(order) == "K";
  if (!sizes.is_none() || !device.is_none() || !(keeps_order || as_text(order) == "C")) {
    return nb::none();
  }
  Destination destination;
  Shape shape;
  PyArray_Descr* dtype;
  bool is_in_order;
  if (PyArray_CheckExact(model.ptr())) {
    PyArrayObject* array = as_array(model);
    dtype = PyArray_DESCR(array);
    is_in_order =
        copy_shape(PyArray_NDIM(array), PyArray_DIMS(array), PyArray_STRIDES(array), shape);
    destination.is_tensor = torch::numpy_dtype(spelling);
    destination.is_fortran =
        keeps_order && !is_in_order && PyArray_IS_F_CONTIGUOUS(array) && shape.count();
  } else if (const auto tensor = torch::read_if_eager(model)) {
    const dlpack::Tensor& layout = tensor->layout();
    dtype = tensor->dtype();
    is_in_order = copy_shape(layout.rank, layout.shape, layout.strides, shape);
    destination.follow(model, *tensor);
  } else {
    return nb::none();
  }
  const bool is_plain =
      (is_in_order || !keeps_order || destination.is_fortran) && read_dtype(spelling, dtype, dtype);
  return is_plain ? full_in(destination, shape, given, dtype, cast) : nb::none();
}

}  // namespace

void bind_full(nb::module_& module) {
  module.def("full", &full_of_array);
  module.def("full_number", &full_number, kAny, kAny, kAny, kAny, kAny, kAny, kAny);
  module.def("full_like_number", &full_like_number, kAny, kAny, kAny, kAny, kAny, kAny, kAny);
}

}  // namespace tensorfill
