#include "../fill.h"

#include <algorithm>

#include "../allocator.h"
#include "arrays.h"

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

void write(PyArrayObject* target, PyArrayObject* value, PyArrayObject* mask) {
  const auto item_bytes = static_cast<size_t>(PyArray_ITEMSIZE(target));
  require(!mask || PyArray_ITEMSIZE(mask) == 1, "a mask has one byte for each element");
  Walk walk;
  walk.rank = PyArray_NDIM(target);
  size_t bytes = item_bytes;
  for (int axis = 0; axis < walk.rank; ++axis) {
    walk.axes[axis] = {PyArray_DIM(target, axis), {PyArray_STRIDE(target, axis), 0, 0}};
    bytes *= walk.axes[axis].size;
  }
  broadcast_into(walk, value, &Steps::value);
  if (mask) broadcast_into(walk, mask, &Steps::mask);
  const FillOperands operands = {bytes_of(target), bytes_of(value), mask ? bytes_of(mask) : nullptr,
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

bool is_large_and_zero(const Shape& shape, PyArrayObject* value) {
  const size_t bytes = PyArray_MultiplyList(shape.sizes, shape.rank) * PyArray_ITEMSIZE(value);
  return bytes >= allocator::kLargeBytes && PyArray_IS_C_CONTIGUOUS(value) &&
         std::all_of(bytes_of(value), bytes_of(value) + PyArray_NBYTES(value),
                     [](uint8_t byte) { return byte == 0; });
}

nb::object full(nb::handle sizes, nb::handle value_object) {
  PyArrayObject* value = as_array(value_object);
  PyArray_Descr* dtype = PyArray_DESCR(value);
  Shape shape;
  if (PyDataType_REFCHK(dtype) || !read_shape(sizes, PyArray_ITEMSIZE(value), shape)) {
    return nb::none();
  }
  if (is_large_and_zero(shape, value)) {
    Py_INCREF(dtype);
    return checked(PyArray_Zeros(shape.rank, shape.sizes, dtype, 0));
  }
  nb::object result = new_array(dtype, shape.rank, shape.sizes);
  write(as_array(result), value, nullptr);
  return result;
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
  module.def("fill", &fill, nb::arg(), nb::arg(), nb::arg().none());
  module.def("full", &full, nb::arg().none(), nb::arg());
  module.def("simplify_walk", &simplify_walk);
}

}  // namespace tensorfill
