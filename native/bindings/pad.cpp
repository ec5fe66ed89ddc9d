// Padding one array.
#include <algorithm>

#include "arrays.h"
#include "canvas.h"
#include "torch.h"

namespace tensorfill {
namespace {

// Below this, launching a fill for each border takes longer than writing the interior twice.
constexpr size_t kMinBytesForBorders = size_t{32} << 20;

struct Widths {
  // From an integer, a pair of them, or a pair for each axis.
  bool read(nb::handle given, int rank) {
    const bool is_per_axis = is_plain_sequence(given.ptr()) && Py_SIZE(given.ptr()) > 0 &&
                             is_plain_sequence(PySequence_Fast_ITEMS(given.ptr())[0]);
    if (rank == 0 || (is_per_axis && Py_SIZE(given.ptr()) != rank)) return false;
    for (int axis = 0; axis < rank; ++axis) {
      PyObject* pair = is_per_axis ? PySequence_Fast_ITEMS(given.ptr())[axis] : given.ptr();
      const bool is_pair = is_plain_sequence(pair);
      if ((is_pair ? Py_SIZE(pair) != 2 : is_per_axis) ||
          !read_integer(is_pair ? PySequence_Fast_ITEMS(pair)[0] : pair, before[axis]) ||
          !read_integer(is_pair ? PySequence_Fast_ITEMS(pair)[1] : pair, after[axis])) {
        return false;
      }
    }
    return true;
  }

  // What stays of an axis. False for a crop that reaches past it, or a size past 63 bits.
  bool place(int axis, npy_intp size, Span& span, npy_intp& padded) const {
    if (before[axis] < -size || after[axis] < -size) return false;
    span.skip = std::max<npy_intp>(-before[axis], 0);
    span.count = size - span.skip + std::min<npy_intp>(after[axis], 0);
    span.before = std::max<npy_intp>(before[axis], 0);
    return span.count >= 0 && !__builtin_add_overflow(size, before[axis], &padded) &&
           !__builtin_add_overflow(padded, after[axis], &padded);
  }

  npy_intp before[NPY_MAXDIMS], after[NPY_MAXDIMS];
};

class SingleArray final : public Items {
 public:
  SingleArray() {}  // Not defaulted: that would zero kilobytes of spans on every call.

  bool read(PyArrayObject* array, nb::handle given) {
    padded.rank = PyArray_NDIM(array);
    source_ = {bytes_of(array), strides_, nullptr};
    Widths widths;
    if (!widths.read(given, padded.rank)) return false;
    for (int axis = 0; axis < padded.rank; ++axis) {
      if (!widths.place(axis, PyArray_DIM(array, axis), spans_[axis], padded.sizes[axis])) {
        return false;
      }
      strides_[axis] = PyArray_STRIDE(array, axis);
    }
    return padded.fits(PyArray_ITEMSIZE(array));
  }

  bool has_shape_of(PyArrayObject* out) const {
    return PyArray_NDIM(out) == padded.rank &&
           PyArray_CompareLists(PyArray_DIMS(out), padded.sizes, padded.rank);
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

bool write(const SingleArray& item, PyArrayObject* result, nb::handle value) {
  Canvas canvas;
  if (!describe_canvas(result, as_array(value), 0, canvas)) return false;
  without_gil(PyArray_NBYTES(result), [&] { pad_items(canvas, item); });
  return true;
}

bool pad(nb::handle source, nb::handle widths, nb::handle value, nb::handle out) {
  PyArrayObject *array = as_array(source), *padded = as_array(out);
  SingleArray item;
  if (!item.read(array, widths)) return false;
  require(item.has_shape_of(padded) && PyArray_ITEMSIZE(padded) == PyArray_ITEMSIZE(array),
          "out does not fit");
  return write(item, padded, value);
}

nb::object pad_memory(PyArrayObject* array, bool is_tensor, nb::handle widths, nb::handle given,
                      nb::handle out, nb::handle cast) {
  const Value value(given, PyArray_DESCR(array), cast);
  SingleArray item;
  if (!value || PyArray_ISFORTRAN(array) || !item.read(array, widths)) return nb::none();
  if (out.is_none()) {
    const NewResult result(item.padded, value.dtype(), is_tensor);
    return result && write(item, result.memory(), value.as_array()) ? result.object() : nb::none();
  }
  if (!PyArray_CheckExact(out.ptr())) return nb::none();
  PyArrayObject* target = as_array(out);
  const bool fits = PyArray_ISWRITEABLE(target) && item.has_shape_of(target) &&
                    PyArray_EquivTypes(PyArray_DESCR(target), value.dtype()) &&
                    !Extent(array).overlaps(Extent(target)) && !value.overlaps(target);
  return fits && write(item, target, value.as_array()) ? nb::borrow(out) : nb::none();
}

// For a tensor in autograd or on a device.
nb::object pad_by_torch(const torch::Tensor& tensor, nb::handle given_widths, nb::handle given,
                        nb::handle cast) {
  const dlpack::Tensor& layout = tensor.layout();
  const CommonValue value(given, tensor.dtype(), cast);
  Widths widths;
  Shape padded;
  padded.rank = layout.rank;
  if (!value || !widths.read(given_widths, layout.rank)) return nb::none();
  nb::list pads;
  for (int axis = layout.rank - 1; axis >= 0; --axis) {
    if (Span span; !widths.place(axis, layout.shape[axis], span, padded.sizes[axis])) {
      return nb::none();
    }
    pads.append(widths.before[axis]);
    pads.append(widths.after[axis]);
  }
  const size_t item_bytes = PyDataType_ELSIZE(value.dtype);
  const bool is_small =
      padded.fits(item_bytes) && padded.count() * item_bytes < kMinBytesForBorders;
  return is_small ? tensor.pad(pads, value) : nb::none();
}

nb::object pad_number(nb::handle source, nb::handle widths, nb::handle given, nb::handle out,
                      nb::handle cast) {
  if (PyArray_CheckExact(source.ptr())) {
    return pad_memory(as_array(source), false, widths, given, out, cast);
  }
  const auto tensor = out.is_none() ? torch::read_if_eager(source) : std::nullopt;
  if (!tensor) return nb::none();
  const nb::object memory = tensor->memory();
  return memory.is_none() ? pad_by_torch(*tensor, widths, given, cast)
                          : pad_memory(as_array(memory), true, widths, given, out, cast);
}

}  // namespace

void bind_pad(nb::module_& module) {
  module.attr("MIN_BYTES_FOR_BORDERS") = kMinBytesForBorders;
  module.def("pad", &pad);
  module.def("pad_number", &pad_number, kAny, kAny, kAny, kAny, kAny);
}

}  // namespace tensorfill
