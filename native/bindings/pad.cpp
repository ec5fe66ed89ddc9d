// Padding one array.
#include <algorithm>

#include "arrays.h"
#include "canvas.h"
#include "torch.h"

namespace tensorfill {
namespace {

class SingleArray final : public Items {
 public:
  SingleArray() {}  // Not defaulted: that would zero kilobytes of spans on every call.

  // False unless `widths` is a plain int, a pair of them, or a pair for each axis, none negative.
  bool read(PyArrayObject* array, nb::handle widths) {
    padded.rank = PyArray_NDIM(array);
    source_ = {bytes_of(array), strides_, nullptr};
    const bool is_per_axis = is_plain_sequence(widths.ptr()) && Py_SIZE(widths.ptr()) > 0 &&
                             is_plain_sequence(PySequence_Fast_ITEMS(widths.ptr())[0]);
    if (is_per_axis && Py_SIZE(widths.ptr()) != padded.rank) return false;
    npy_intp bytes = std::max<npy_intp>(PyArray_ITEMSIZE(array), 1);
    for (int axis = 0; axis < padded.rank; ++axis) {
      PyObject* given = is_per_axis ? PySequence_Fast_ITEMS(widths.ptr())[axis] : widths.ptr();
      Shape pair;
      if (!read_shape(given, 1, pair) || pair.rank != (is_plain_sequence(given) ? 2 : 1)) {
        return false;
      }
      npy_intp& size = padded.sizes[axis];
      if (__builtin_add_overflow(PyArray_DIM(array, axis), pair.sizes[0], &size) ||
          __builtin_add_overflow(size, pair.sizes[pair.rank - 1], &size) ||
          (size && __builtin_mul_overflow(bytes, size, &bytes))) {
        return false;
      }
      spans_[axis] = {0, PyArray_DIM(array, axis), pair.sizes[0]};
      strides_[axis] = PyArray_STRIDE(array, axis);
    }
    return true;
  }

  Source place(size_t, Span* spans) const override {
    std::copy_n(spans_, padded.rank, spans);
    return source_;
  }

  Shape padded;

 private:
  Source source_;
  Span spans_[kMaxRank];
  ptrdiff_t strides_[kMaxRank];
};

bool write(const SingleArray& item, nb::handle result, nb::handle value) {
  Canvas canvas;
  if (!describe_canvas(as_array(result), as_array(value), 0, canvas)) return false;
  without_gil(PyArray_NBYTES(as_array(result)), [&] { pad_items(canvas, item); });
  return true;
}

bool pad(nb::handle source, nb::handle widths, nb::handle value, nb::handle out) {
  PyArrayObject *array = as_array(source), *padded = as_array(out);
  SingleArray item;
  if (!item.read(array, widths)) return false;
  require(PyArray_NDIM(padded) == item.padded.rank &&
              PyArray_CompareLists(PyArray_DIMS(padded), item.padded.sizes, item.padded.rank) &&
              PyArray_ITEMSIZE(padded) == PyArray_ITEMSIZE(array),
          "out does not fit");
  return write(item, out, value);
}

nb::object pad_number(nb::handle source, nb::handle widths, nb::handle number, nb::handle out,
                      nb::handle cast) {
  const nb::object memory = out.is_none() ? plain_memory(source) : nb::none();
  const bool is_array = memory.is(source);
  if (memory.is_none()) return nb::none();
  PyArrayObject* array = as_array(memory);
  const CommonValue value(number, PyArray_DESCR(array), cast);
  SingleArray item;
  if (!value || PyArray_ISFORTRAN(array) || !item.read(array, widths)) return nb::none();
  const Shape& shape = item.padded;
  if (is_array) {
    const nb::object result = new_array(value.dtype, shape.rank, shape.sizes);
    return write(item, result, value.as_array()) ? result : nb::none();
  }
  const torch::NewTensor result(shape, value.dtype);
  const bool is_written = !result.memory.is_none() && write(item, result.memory, value.as_array());
  return is_written ? result.tensor : nb::none();
}

}  // namespace

void bind_pad(nb::module_& module) {
  module.def("pad", &pad);
  module.def("pad_number", &pad_number, kAny, kAny, kAny, kAny, kAny);
}

}  // namespace tensorfill
