#include "../fill.h"

#include <algorithm>

#include "../allocator.h"
#include "arrays.h"
#include "torch.h"
#include "values.h"

namespace tensorfill {
namespace {

void broadcast_into(Walk& walk, PyArrayObject* operand, ptrdiff_t Steps::* stride) {
  const int missing = walk.rank - PyArray_NDIM(operand);
  require(missing >= 0, "an operand has too many axes");
  for (int axis = missing; axis < walk.rank; ++axis) {
    const npy_intp size = PyArray_DIM(operand, axis - missing);
    if (size == 1) continue;
    require(size == walk.axes[axis].size, "an operand does not broadcast");
    walk.axes[axis].strides.*stride = PyArray_STRIDE(operand, axis - missing);
  }
}

// A value's bytes, and the array that shapes them unless they are one item.
struct Value {
  Value(PyArrayObject* array) : dtype(PyArray_DESCR(array)), data(bytes_of(array)), array(array) {}
  Value(const CommonValue& number) : dtype(number.dtype), data(number.bytes) {}

  bool is_zero() const {
    const size_t bytes = array ? PyArray_NBYTES(array) : PyDataType_ELSIZE(dtype);
    return (!array || PyArray_IS_C_CONTIGUOUS(array)) &&
           std::all_of(data, data + bytes, [](uint8_t byte) { return byte == 0; });
  }

  PyArray_Descr* dtype;
  const uint8_t* data;
  PyArrayObject* array = nullptr;
};

void write(PyArrayObject* target, const Value& value, PyArrayObject* mask = nullptr) {
  const auto item_bytes = static_cast<size_t>(PyArray_ITEMSIZE(target));
  require(!mask || PyArray_ITEMSIZE(mask) == 1, "a mask has one byte for each element");
  Walk walk;
  walk.rank = PyArray_NDIM(target);
  size_t bytes = item_bytes;
  for (int axis = 0; axis < walk.rank; ++axis) {
    walk.axes[axis] = {PyArray_DIM(target, axis), {PyArray_STRIDE(target, axis), 0, 0}};
    bytes *= walk.axes[axis].size;
  }
  if (value.array) broadcast_into(walk, value.array, &Steps::value);
  if (mask) broadcast_into(walk, mask, &Steps::mask);
  const FillOperands operands = {bytes_of(target), value.data, mask ? bytes_of(mask) : nullptr,
                                 item_bytes};
  without_gil(bytes, [&] { fill_strided(operands, walk); });
}

bool fill(nb::handle target, nb::handle value, nb::handle mask) {
  PyArray_Descr* dtype = PyArray_DESCR(as_array(target));
  if (PyDataType_REFCHK(dtype) || PyDataType_HASFIELDS(dtype) ||
      !PyArray_ISWRITEABLE(as_array(target)) ||
      !PyArray_EquivTypes(dtype, PyArray_DESCR(as_array(value)))) {
    return false;
  }
  write(as_array(target), as_array(value), mask.is_none() ? nullptr : as_array(mask));
  return true;
}

bool fill_number(nb::handle target, nb::handle number, nb::handle cast) {
  const bool is_array = PyArray_CheckExact(target.ptr());
  const nb::object memory = is_array ? nb::borrow(target) : torch::view(target);
  if (memory.is_none()) return false;
  PyArrayObject* array = as_array(memory);
  const CommonValue value(number, PyArray_DESCR(array), cast);
  if (!value || !PyArray_ISWRITEABLE(array) || (!is_array && torch::is_inference(target))) {
    return false;
  }
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
    // Items might straddle each other, which the general path looks into.
    if (PyArray_STRIDE(array, axis) & (PyArray_ITEMSIZE(array) - 1)) return false;
  }
  if (!is_array) torch::mark_written(target);
  write(array, value);
  return true;
}

nb::object full(nb::handle sizes, const Value& value) {
  const size_t item_bytes = PyDataType_ELSIZE(value.dtype);
  Shape shape;
  if (PyDataType_REFCHK(value.dtype) || !read_shape(sizes, item_bytes, shape)) return nb::none();
  // Fresh pages are zero already, and cost nothing until they are touched.
  if (shape.count() * item_bytes >= allocator::kLargeBytes && value.is_zero()) {
    Py_INCREF(value.dtype);
    return checked(PyArray_Zeros(shape.rank, shape.sizes, value.dtype, 0));
  }
  nb::object result = new_array(value.dtype, shape.rank, shape.sizes);
  write(as_array(result), value);
  return result;
}

nb::object full_number(nb::handle sizes, nb::handle number, nb::handle dtype, nb::handle cast) {
  const CommonValue value(number, dtype, cast);
  return value ? full(sizes, value) : nb::none();
}

nb::tuple simplify_walk(nb::list axes) {
  require(axes.size() <= kMaxRank, "too many axes");
  Walk walk;
  for (nb::handle axis : axes) {
    const auto field = [&](int index) { return nb::cast<ptrdiff_t>(axis[index]); };
    walk.axes[walk.rank++] = {field(0), {field(1), field(2), field(3)}};
  }
  walk.simplify();
  nb::list simplified;
  for (int axis = 0; axis < walk.rank; ++axis) {
    const auto& [size, strides] = walk.axes[axis];
    simplified.append(nb::make_tuple(size, strides.target, strides.value, strides.mask));
  }
  return nb::make_tuple(nb::make_tuple(walk.start.target, walk.start.value, walk.start.mask),
                        simplified);
}

}  // namespace

void bind_fill(nb::module_& module) {
  module.def("fill", &fill, nb::arg(), nb::arg(), kAny);
  module.def("full",
             [](nb::handle sizes, nb::handle value) { return full(sizes, as_array(value)); });
  module.def("fill_number", &fill_number, kAny, kAny, kAny);
  module.def("full_number", &full_number, kAny, kAny, kAny, kAny);
  module.def("simplify_walk", &simplify_walk);
}

}  // namespace tensorfill
