// Padding one array with a constant, or with copies of its own elements.
#include <algorithm>
#include <vector>

#include "../borders.h"
#include "../fold.h"
#include "arrays.h"
#include "canvas.h"
#include "fill_value.h"

namespace tensorfill {
namespace {

struct Widths {
  // From an integer, a pair of them, or a pair for each axis. Only `crops` lets one be negative.
  bool read(nb::handle given, int rank, const npy_intp* sizes, size_t item_bytes,
            bool crops = false) {
    const bool is_per_axis = is_plain_sequence(given.ptr()) && Py_SIZE(given.ptr()) > 0 &&
                             is_plain_sequence(PySequence_Fast_ITEMS(given.ptr())[0]);
    if (rank == 0 || (is_per_axis && Py_SIZE(given.ptr()) != rank)) return false;
    padded.rank = rank;
    for (int axis = 0; axis < rank; ++axis) {
      PyObject* pair = is_per_axis ? PySequence_Fast_ITEMS(given.ptr())[axis] : given.ptr();
      const bool is_pair = is_plain_sequence(pair);
      auto& [before, after] = pairs[axis];
      if ((is_pair ? Py_SIZE(pair) != 2 : is_per_axis) ||
          !read_integer(is_pair ? PySequence_Fast_ITEMS(pair)[0] : pair, before) ||
          !read_integer(is_pair ? PySequence_Fast_ITEMS(pair)[1] : pair, after) ||
          (!crops && (before < 0 || after < 0)) ||
          __builtin_add_overflow(sizes[axis], before, &padded.sizes[axis]) ||
          __builtin_add_overflow(padded.sizes[axis], after, &padded.sizes[axis]) ||
          padded.sizes[axis] < 0) {
        return false;
      }
    }
    return padded.fits(item_bytes);
  }

  npy_intp pairs[NPY_MAXDIMS][2];
  Shape padded;
};

class SingleArray final : public Items {
 public:
  // The layout is copied, since another thread may reshape the array once the GIL is released.
  SingleArray(PyArrayObject* array, const Widths& widths)
      : rank_(PyArray_NDIM(array)), data_(bytes_of(array)) {
    for (int axis = 0; axis < rank_; ++axis) {
      spans_[axis] = {0, PyArray_DIM(array, axis), widths.pairs[axis][0]};
      strides_[axis] = PyArray_STRIDE(array, axis);
    }
  }

  Source place(size_t, Span* spans) const override {
    std::copy_n(spans_, rank_, spans);
    return {data_, strides_, nullptr};
  }

 private:
  const int rank_;
  const uint8_t* const data_;
  Span spans_[kMaxRank];
  ptrdiff_t strides_[kMaxRank];
};

nb::object pad(nb::handle source, nb::handle given, nb::handle value, nb::handle out) {
  PyArrayObject* array = as_array(source);
  PyArray_Descr* dtype = PyArray_DESCR(array);
  Widths widths;
  const Shape& padded = widths.padded;
  if (PyDataType_HASFIELDS(dtype) || !PyArray_EquivTypes(dtype, PyArray_DESCR(as_array(value))) ||
      !widths.read(given, PyArray_NDIM(array), PyArray_DIMS(array), PyArray_ITEMSIZE(array))) {
    return nb::none();
  }
  nb::object result = out.is_none() ? new_array(dtype, padded.rank, padded.sizes) : nb::borrow(out);
  PyArrayObject* target = as_array(result);
  require(PyArray_NDIM(target) == padded.rank &&
              PyArray_CompareLists(PyArray_DIMS(target), padded.sizes, padded.rank),
          "out does not fit");
  Canvas canvas;
  if (!describe_canvas(target, as_array(value), 0, canvas)) return nb::none();
  const SingleArray item(array, widths);
  without_gil(PyArray_NBYTES(target), [&] { pad_items(canvas, item); });
  return result;
}

bool can_take_result(nb::handle out, PyArrayObject* array, nb::handle given) {
  if (!PyArray_CheckExact(out.ptr())) return false;
  PyArrayObject* target = as_array(out);
  const int rank = PyArray_NDIM(array);
  Widths widths;
  return PyArray_ISWRITEABLE(target) && PyArray_NDIM(target) == rank &&
         PyArray_EquivTypes(PyArray_DESCR(target), PyArray_DESCR(array)) &&
         widths.read(given, rank, PyArray_DIMS(array), PyArray_ITEMSIZE(array)) &&
         PyArray_CompareLists(PyArray_DIMS(target), widths.padded.sizes, rank) &&
         !Extent(target).overlaps(Extent(array));
}

nb::object try_pad(nb::handle source, nb::handle widths, nb::handle given, nb::handle out,
                   nb::handle cast) {
  PyArrayObject* array = as_array(source);
  // A new result would be in C order.
  const bool is_fortran = PyArray_IS_F_CONTIGUOUS(array) && !PyArray_IS_C_CONTIGUOUS(array);
  if (out.is_none() ? is_fortran : !can_take_result(out, array, widths)) return nb::none();
  const nb::object value = try_value(given, PyArray_DESCR(array), cast);
  if (value.is_none() ||
      (!out.is_none() && Extent(as_array(value)).overlaps(Extent(as_array(out))))) {
    return nb::none();
  }
  return pad(source, widths, value, out);
}

struct Slice {
  Slice(nb::handle given, npy_intp size) {
    Py_ssize_t stop;
    require(PySlice_Check(given.ptr()), "a copy is a pair of slices");
    if (PySlice_Unpack(given.ptr(), &start, &stop, &step) < 0) throw nb::python_error();
    count = PySlice_AdjustIndices(size, &start, &stop, step);
  }

  Py_ssize_t start, step, count;
};

BorderCopy read_copy(nb::handle pair, npy_intp size) {
  const Slice target(pair[0], size), source(pair[1], size);
  require(target.step == 1 && (source.count == 1 || source.count == target.count),
          "a copy's slices do not match");
  return {target.start, source.start, source.count == 1 ? 0 : source.step, target.count};
}

bool pad_edges(nb::handle source, nb::handle given, nb::list copies_by_axis, nb::handle out) {
  PyArrayObject *array = as_array(source), *target = as_array(out);
  const int rank = PyArray_NDIM(array);
  const size_t item_bytes = PyArray_ITEMSIZE(array);
  PyArray_Descr* dtype = PyArray_DESCR(array);
  Widths widths;
  if (PyDataType_HASFIELDS(dtype) || PyDataType_REFCHK(dtype) || PyArray_SIZE(array) == 0 ||
      !PyArray_EquivTypes(dtype, PyArray_DESCR(target)) || !PyArray_IS_C_CONTIGUOUS(target) ||
      !PyArray_ISWRITEABLE(target) || !widths.read(given, rank, PyArray_DIMS(array), item_bytes)) {
    return false;
  }
  require(PyArray_NDIM(target) == rank && copies_by_axis.size() == static_cast<size_t>(rank) &&
              PyArray_CompareLists(PyArray_DIMS(target), widths.padded.sizes, rank),
          "out does not fit");
  std::vector<std::vector<BorderCopy>> copies(rank);
  BorderedAxis axes[kMaxRank];
  for (int axis = 0; axis < rank; ++axis) {
    for (nb::handle pair : copies_by_axis[axis]) {
      copies[axis].push_back(read_copy(pair, widths.padded.sizes[axis]));
    }
    axes[axis] = {PyArray_DIM(array, axis), PyArray_STRIDE(array, axis), widths.pairs[axis][0],
                  widths.pairs[axis][1],    copies[axis].data(),         copies[axis].size()};
  }
  uint8_t* result = bytes_of(target);
  const uint8_t* data = bytes_of(array);
  without_gil(PyArray_NBYTES(target),
              [&] { pad_with_copies(result, data, item_bytes, axes, rank); });
  return true;
}

nb::object try_widths(nb::handle given, nb::handle sizes, size_t item_bytes, bool crops) {
  Shape shape;
  Widths widths;
  if (!read_sizes(sizes, shape) ||
      !widths.read(given, shape.rank, shape.sizes, item_bytes, crops)) {
    return nb::none();
  }
  nb::list pairs;
  for (int axis = 0; axis < shape.rank; ++axis) pairs.append(as_tuple(widths.pairs[axis], 2));
  return nb::make_tuple(nb::tuple(pairs), as_tuple(widths.padded.sizes, shape.rank));
}

void fold_edges(nb::handle target_object, nb::handle padded_object, nb::tuple befores,
                nb::list sources) {
  PyArrayObject *target = as_array(target_object), *padded = as_array(padded_object);
  const size_t rank = PyArray_NDIM(target), item_bytes = PyArray_ITEMSIZE(target);
  require(PyArray_ISCARRAY(target) && PyArray_ISCARRAY_RO(padded) && PyArray_SIZE(target) > 0 &&
              PyArray_EquivTypes(PyArray_DESCR(target), PyArray_DESCR(padded)) &&
              !PyDataType_REFCHK(PyArray_DESCR(target)) &&
              (item_bytes == 2 || item_bytes == 4 || item_bytes == 8) && rank > 0 &&
              PyArray_NDIM(padded) == PyArray_NDIM(target) && befores.size() == rank &&
              sources.size() == rank,
          "expected dense arrays of one rank and dtype");
  std::vector<FoldAxis> axes;
  for (size_t axis = 0; axis < rank; ++axis) {
    const npy_intp size = PyArray_DIM(target, axis), extra = PyArray_DIM(padded, axis) - size;
    const auto before = nb::cast<npy_intp>(befores[axis]);
    require(0 <= before && before <= extra, "the widths do not fit");
    const int64_t* indices = as_indices(sources[axis], extra);
    require(std::all_of(indices, indices + extra, [&](int64_t at) { return 0 <= at && at < size; }),
            "a source is outside its axis");
    axes.push_back({static_cast<size_t>(size), static_cast<size_t>(before),
                    static_cast<size_t>(extra - before), indices});
  }
  const Fold fold(axes, item_bytes == 2   ? Summand::kBfloat16
                        : item_bytes == 4 ? Summand::kFloat32
                                          : Summand::kFloat64);
  without_gil(PyArray_NBYTES(padded), [&] { fold.run(bytes_of(target), bytes_of(padded)); });
}

}  // namespace

void bind_pad(nb::module_& module) {
  module.def("pad", &pad, nb::arg(), kAny, nb::arg(), kAny);
  module.def("fold_edges", &fold_edges);
  module.def("pad_edges", &pad_edges);
  module.def("try_widths", &try_widths, kAny, nb::arg(), nb::arg(), nb::arg());
  module.def("try_pad", &try_pad, nb::arg(), kAny, kAny, kAny, kAny);
}

}  // namespace tensorfill
