#include "write.h"

#include "../fill.h"

namespace tensorfill {
namespace {

void broadcast_into(Walk& walk, PyArrayObject* operand, ptrdiff_t Steps::* stride) {
  const int missing = walk.rank - PyArray_NDIM(operand);
  for (int axis = 0; axis < PyArray_NDIM(operand); ++axis) {
    if (PyArray_DIM(operand, axis) == 1) continue;
    walk.axes[missing + axis].strides.*stride = PyArray_STRIDE(operand, axis);
  }
}

}  // namespace

void write(PyArrayObject* target, const Value& value, PyArrayObject* mask) {
  const auto item_bytes = static_cast<size_t>(PyArray_ITEMSIZE(target));
  const FillOperands operands = {bytes_of(target), value.data(), mask ? bytes_of(mask) : nullptr,
                                 item_bytes};
  size_t bytes = item_bytes;
  for (int axis = 0; axis < PyArray_NDIM(target); ++axis) bytes *= PyArray_DIM(target, axis);
  const bool is_one_item = !value.array() || PyArray_NDIM(value.array()) == 0;
  if (!mask && is_one_item && PyArray_ISONESEGMENT(target)) {
    return without_gil(bytes, [&] { fill_dense(operands, bytes); });
  }
  require(!mask || PyArray_ITEMSIZE(mask) == 1, "a mask has one byte for each element");
  for (PyArrayObject* operand : {value.array(), mask}) {
    require(!operand || broadcasts_to(operand, PyArray_NDIM(target), PyArray_DIMS(target)),
            "an operand does not broadcast");
  }
  Walk walk;
  walk.rank = PyArray_NDIM(target);
  for (int axis = 0; axis < walk.rank; ++axis) {
    walk.axes[axis] = {PyArray_DIM(target, axis), {PyArray_STRIDE(target, axis), 0, 0}};
  }
  if (value.array()) broadcast_into(walk, value.array(), &Steps::value);
  if (mask) broadcast_into(walk, mask, &Steps::mask);
  without_gil(bytes, [&] { fill_strided(operands, walk); });
}

}  // namespace tensorfill
