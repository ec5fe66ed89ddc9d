// From NumPy arrays to the fill kernel, for existing arrays and new ones.
#include "../fill.h"

#include <nanobind/stl/vector.h>

#include <algorithm>

#include "../allocator.h"
#include "../select.h"
#include "../spans.h"
#include "fill_value.h"
#include "values.h"

namespace tensorfill {
namespace {

void add_strides(Walk& walk, PyArrayObject* operand, ptrdiff_t Steps::* stride) {
  const int missing = walk.rank - PyArray_NDIM(operand);
  for (int axis = 0; axis < PyArray_NDIM(operand); ++axis) {
    if (PyArray_DIM(operand, axis) == 1) continue;
    walk.axes[missing + axis].strides.*stride = PyArray_STRIDE(operand, axis);
  }
}

bool broadcasts_to(PyArrayObject* operand, PyArrayObject* target) {
  return !operand || tensorfill::broadcasts_to(operand, PyArray_NDIM(target), PyArray_DIMS(target));
}

void walk_over(PyArrayObject* target, PyArrayObject* value, Walk& walk) {
  walk.rank = PyArray_NDIM(target);
  for (int axis = 0; axis < walk.rank; ++axis) {
    walk.axes[axis] = {PyArray_DIM(target, axis), {PyArray_STRIDE(target, axis), 0, 0}};
  }
  add_strides(walk, value, &Steps::value);
}

// `value` is of the target's dtype. Neither it nor the mask may overlap the target.
void write(PyArrayObject* target, PyArrayObject* value, PyArrayObject* mask) {
  const auto item_bytes = static_cast<size_t>(PyArray_ITEMSIZE(target));
  const FillOperands operands = {bytes_of(target), bytes_of(value), mask ? bytes_of(mask) : nullptr,
                                 item_bytes};
  size_t bytes = item_bytes;
  for (int axis = 0; axis < PyArray_NDIM(target); ++axis) bytes *= PyArray_DIM(target, axis);
  if (!mask && PyArray_NDIM(value) == 0 && PyArray_ISONESEGMENT(target)) {
    return without_gil(bytes, [&] { fill_dense(operands, bytes); });
  }
  require(!mask || PyArray_ITEMSIZE(mask) == 1, "a mask has one byte for each element");
  require(broadcasts_to(value, target) && broadcasts_to(mask, target), "operands must broadcast");
  Walk walk;
  walk_over(target, value, walk);
  if (mask) add_strides(walk, mask, &Steps::mask);
  without_gil(bytes, [&] { fill_strided(operands, walk); });
}

bool can_take(PyArrayObject* target, PyArrayObject* value) {
  return PyArray_ISWRITEABLE(target) && !PyDataType_HASFIELDS(PyArray_DESCR(target)) &&
         PyArray_EquivTypes(PyArray_DESCR(target), PyArray_DESCR(value));
}

bool fill(nb::handle target_object, nb::handle value_object, nb::handle mask) {
  PyArrayObject *target = as_array(target_object), *value = as_array(value_object);
  if (!can_take(target, value)) return false;
  if (PyDataType_REFCHK(PyArray_DESCR(target))) {
    if (mask.is_none() && PyArray_CopyInto(target, value) < 0) throw nb::python_error();
    return mask.is_none();
  }
  write(target, value, mask.is_none() ? nullptr : as_array(mask));
  return true;
}

bool write_spans(nb::handle target_object, nb::handle value_object, int axis, nb::handle starts,
                 nb::handle stops, nb::handle row_axis) {
  PyArrayObject *target = as_array(target_object), *value = as_array(value_object);
  if (!can_take(target, value) || PyDataType_REFCHK(PyArray_DESCR(target))) return false;
  const npy_intp count = PyArray_SIZE(as_array(starts));
  const Spans spans = {axis, row_axis.is_none() ? -1 : nb::cast<int>(row_axis), as_indices(starts),
                       as_indices(stops, count), static_cast<size_t>(count)};
  require(broadcasts_to(value, target) && 0 <= axis && axis < PyArray_NDIM(target) &&
              spans.row_axis < axis &&
              (spans.row_axis < 0 || PyArray_DIM(target, spans.row_axis) == count) &&
              std::all_of(
                  spans.starts, spans.starts + count, [](int64_t at) { return at >= 0; }) &&
              std::all_of(
                  spans.stops, spans.stops + count,
                  [&](int64_t at) { return at <= PyArray_DIM(target, axis); }),
          "the spans do not fit the target");
  Walk walk;
  walk_over(target, value, walk);
  const FillOperands operands = {bytes_of(target), bytes_of(value), nullptr,
                                 static_cast<size_t>(PyArray_ITEMSIZE(target))};
  without_gil(PyArray_NBYTES(target), [&] { fill_spans(operands, walk, spans); });
  return true;
}

bool is_dense(PyArrayObject* array) {
  const npy_intp* strides = PyArray_STRIDES(array);
  return Extent(array).bytes() == static_cast<size_t>(PyArray_NBYTES(array)) &&
         std::none_of(strides, strides + PyArray_NDIM(array), [](npy_intp by) { return by < 0; });
}

bool write_selected(nb::handle target_object, nb::handle source_object, nb::handle value_object,
                    nb::handle mask_object) {
  PyArrayObject *target = as_array(target_object), *source = as_array(source_object);
  PyArrayObject *value = as_array(value_object), *mask = as_array(mask_object);
  const auto item_bytes = static_cast<size_t>(PyArray_ITEMSIZE(target));
  if (!can_take(target, source) || !can_take(target, value) || PyArray_NDIM(value) ||
      PyDataType_REFCHK(PyArray_DESCR(target)) || !can_select(item_bytes) || !is_dense(target)) {
    return false;
  }
  require(PyArray_ITEMSIZE(mask) == 1, "a mask has one byte for each element");
  require(broadcasts_to(source, target) && broadcasts_to(mask, target), "operands must broadcast");
  Walk walk;
  walk_over(target, source, walk);
  add_strides(walk, mask, &Steps::mask);
  const SelectOperands operands = {bytes_of(target), bytes_of(source), bytes_of(mask),
                                   bytes_of(value), item_bytes};
  without_gil(PyArray_NBYTES(target), [&] { select_items(operands, walk); });
  return true;
}

struct Sizes {
  int rank;
  const npy_intp* sizes;
};

// Whether elements of a strided region share memory and would not all get the same bytes.
bool elements_collide(Sizes shape, const npy_intp* strides, npy_intp item_bytes, Sizes value,
                      bool is_masked) {
  struct Step {
    npy_intp stride, size;
    bool varies;
  } steps[NPY_MAXDIMS];
  if (item_bytes == 0 || std::count(shape.sizes, shape.sizes + shape.rank, 0)) return false;
  int count = 0;
  bool is_uniform = !is_masked && value.rank == 0;
  for (int axis = 0; axis < shape.rank; ++axis) {
    if (shape.sizes[axis] == 1) continue;
    const int value_axis = axis - shape.rank + value.rank;
    const bool varies = is_masked || (value_axis >= 0 && value.sizes[value_axis] > 1);
    steps[count++] = {std::abs(strides[axis]), shape.sizes[axis], varies};
    is_uniform &= strides[axis] % item_bytes == 0;
  }
  if (is_uniform) return false;
  std::sort(steps, steps + count, [](const Step& a, const Step& b) { return a.stride < b.stride; });
  size_t extent = item_bytes;
  for (const Step* step = steps; step != steps + count; ++step) {
    if (static_cast<size_t>(step->stride) < extent && (step->stride || step->varies)) return true;
    extent += static_cast<size_t>(step->stride) * (step->size - 1);
  }
  return false;
}

bool is_ready(PyArrayObject* operand, PyArrayObject* target) {
  return broadcasts_to(operand, target) && !Extent(operand).overlaps(Extent(target));
}

bool can_fill(nb::handle target_object, nb::handle value_object, nb::handle where) {
  if (!PyArray_CheckExact(target_object.ptr()) || !PyArray_CheckExact(value_object.ptr())) {
    return false;
  }
  PyArrayObject *target = as_array(target_object), *value = as_array(value_object);
  const bool is_masked = !where.is_none();
  if (is_masked && !(PyArray_CheckExact(where.ptr()) && PyArray_ISBOOL(as_array(where)) &&
                     is_ready(as_array(where), target))) {
    return false;
  }
  return is_ready(value, target) &&
         (PyArray_IS_C_CONTIGUOUS(target) ||
          !elements_collide({PyArray_NDIM(target), PyArray_DIMS(target)}, PyArray_STRIDES(target),
                            PyArray_ITEMSIZE(target), {PyArray_NDIM(value), PyArray_DIMS(value)},
                            is_masked));
}

bool suits_select(nb::handle source_object, nb::handle value_object, nb::handle mask) {
  if (!PyArray_CheckExact(value_object.ptr()) || !PyArray_CheckExact(mask.ptr())) return false;
  PyArrayObject *source = as_array(source_object), *value = as_array(value_object);
  return PyArray_NDIM(value) == 0 && !PyDataType_HASFIELDS(PyArray_DESCR(source)) &&
         PyArray_EquivTypes(PyArray_DESCR(source), PyArray_DESCR(value)) &&
         PyArray_ISBOOL(as_array(mask)) && broadcasts_to(as_array(mask), source);
}

bool try_fill(nb::handle target, nb::handle given, nb::handle where, nb::handle cast) {
  if (!PyArray_CheckExact(target.ptr())) return false;
  const nb::object value = try_value(given, PyArray_DESCR(as_array(target)), cast);
  return can_fill(target, value, where) && fill(target, value, where);
}

bool is_zero(PyArrayObject* value) {
  return PyArray_IS_C_CONTIGUOUS(value) &&
         std::all_of(bytes_of(value), bytes_of(value) + PyArray_NBYTES(value),
                     [](uint8_t byte) { return byte == 0; });
}

nb::object reversed_axes(int rank) {
  npy_intp axes[NPY_MAXDIMS];
  for (int at = 0; at < rank; ++at) axes[at] = rank - 1 - at;
  return as_tuple(axes, rank);
}

nb::object full(nb::handle sizes, nb::handle value_object, nb::handle axes) {
  PyArrayObject* value = as_array(value_object);
  PyArray_Descr* dtype = PyArray_DESCR(value);
  const size_t item_bytes = PyDataType_ELSIZE(dtype);
  Shape shape;
  if (PyDataType_REFCHK(dtype) || !read_shape(sizes, item_bytes, shape) ||
      !tensorfill::broadcasts_to(value, shape.rank, shape.sizes)) {
    return nb::none();
  }
  // Fresh pages are zero already, and cost nothing until they are touched.
  if (shape.count() * item_bytes >= allocator::kLargeBytes && is_zero(value) &&
      (axes.is_none() || axes.equal(reversed_axes(shape.rank)))) {
    const auto zeros = [&] {
      Py_INCREF(dtype);
      return PyArray_Zeros(shape.rank, shape.sizes, dtype, !axes.is_none());
    };
    if (PyObject* result = zeros()) return nb::steal(result);
    PyErr_Clear();
    allocator::release_cache();
    return checked(zeros());
  }
  nb::object result = new_array(dtype, shape, axes);
  write(as_array(result), value, nullptr);
  return result;
}

nb::object try_full(nb::handle sizes, nb::handle given, nb::handle spelling, nb::handle cast) {
  PyArray_Descr* dtype = nullptr;
  PyObject* name = spelling.ptr();
  if (!spelling.is_none()) {
    const bool is_numpys =
        PyArray_DescrCheck(name) || PyUnicode_CheckExact(name) || Py_IS_TYPE(name, &PyType_Type);
    if (!is_numpys || !PyArray_DescrConverter(name, &dtype)) {
      PyErr_Clear();
      return nb::none();
    }
  }
  const nb::object owner = nb::steal(reinterpret_cast<PyObject*>(dtype));
  const nb::object value = try_value(given, dtype, cast);
  return value.is_none() ? value : full(sizes, value, nb::none());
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
  using List = const std::vector<npy_intp>&;
  module.def("fill", &fill, nb::arg(), nb::arg(), kAny);
  module.def("fill_spans", &write_spans, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             kAny);
  module.def("select", &write_selected);
  module.def("full", &full, kAny, nb::arg(), kAny);
  module.def("can_fill", &can_fill, kAny, kAny, kAny);
  module.def("can_select", &suits_select, nb::arg(), kAny, kAny);
  module.def("try_fill", &try_fill, kAny, kAny, kAny, kAny);
  module.def("try_full", &try_full, kAny, kAny, kAny, kAny);
  module.def("elements_collide", [](List shape, List strides, npy_intp item_bytes, List value,
                                    bool is_masked) {
    require(shape.size() == strides.size() && shape.size() <= NPY_MAXDIMS, "bad strides");
    return elements_collide({static_cast<int>(shape.size()), shape.data()}, strides.data(),
                            item_bytes, {static_cast<int>(value.size()), value.data()}, is_masked);
  });
  module.def("simplify_walk", &simplify_walk);
}

}  // namespace tensorfill
