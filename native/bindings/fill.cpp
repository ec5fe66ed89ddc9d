#include "../fill.h"

#include <algorithm>

#include "../allocator.h"
#include "arrays.h"
#include "torch.h"
#include "values.h"

namespace tensorfill {
namespace {

bool broadcasts_to(PyArrayObject* operand, PyArrayObject* target) {
  const int missing = PyArray_NDIM(target) - PyArray_NDIM(operand);
  for (int axis = 0; missing >= 0 && axis < PyArray_NDIM(operand); ++axis) {
    const npy_intp size = PyArray_DIM(operand, axis);
    if (size != 1 && size != PyArray_DIM(target, missing + axis)) return false;
  }
  return missing >= 0;
}

void broadcast_into(Walk& walk, PyArrayObject* operand, ptrdiff_t Steps::* stride) {
  const int missing = walk.rank - PyArray_NDIM(operand);
  for (int axis = 0; axis < PyArray_NDIM(operand); ++axis) {
    if (PyArray_DIM(operand, axis) == 1) continue;
    walk.axes[missing + axis].strides.*stride = PyArray_STRIDE(operand, axis);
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
  for (PyArrayObject* operand : {value.array, mask}) {
    require(!operand || broadcasts_to(operand, target), "an operand does not broadcast");
  }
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

// Whether elements are either apart or, if they all get the same bytes, exactly on each other.
// What this cannot tell at a glance is left to check_overlap of _core/regions.py.
bool has_safe_strides(PyArrayObject* array, bool is_uniform) {
  if (PyArray_IS_C_CONTIGUOUS(array)) return true;
  const npy_intp item_bytes = PyArray_ITEMSIZE(array);
  npy_intp extent = item_bytes;
  for (int axis = PyArray_NDIM(array) - 1; axis >= 0; --axis) {
    const npy_intp size = PyArray_DIM(array, axis), step = std::abs(PyArray_STRIDE(array, axis));
    if (size > 1 && (is_uniform ? step % item_bytes != 0 : step < extent)) return false;
    extent += step * (size - 1);
  }
  return true;
}

// A list or tuple with one plain number for each element of the last axis: a colour.
nb::object read_row(nb::handle numbers, PyArrayObject* target, nb::handle cast_name) {
  const NumberFormat* format = format_of(PyArray_DESCR(target));
  const std::optional<Cast> cast = find_cast(cast_name.ptr());
  const npy_intp count = is_plain_sequence(numbers.ptr()) ? Py_SIZE(numbers.ptr()) : -1;
  const int rank = PyArray_NDIM(target);
  if (!format || !cast || rank == 0 || count != PyArray_DIM(target, rank - 1)) return nb::none();
  nb::object row = new_array(PyArray_DESCR(target), 1, &count);
  const npy_intp done =
      convert_objects(bytes_of(as_array(row)), PySequence_Fast_ITEMS(numbers.ptr()),
                      std::min(count, Py_SIZE(numbers.ptr())), {*format, *cast, false});
  return done == count ? row : nb::none();
}

bool fill_number(nb::handle target, nb::handle number, nb::handle where, nb::handle cast) {
  const nb::object memory = plain_memory(target);
  const nb::object selection = where.is_none() ? nb::none() : plain_memory(where);
  if (memory.is_none() || selection.is_none() != where.is_none()) return false;
  const bool is_tensor = !memory.is(target);
  PyArrayObject* array = as_array(memory);
  PyArrayObject* mask = where.is_none() ? nullptr : as_array(selection);
  const CommonValue value(number, PyArray_DESCR(array), cast);
  const nb::object row = value ? nb::none() : read_row(number, array, cast);
  if ((!value && row.is_none()) || !PyArray_ISWRITEABLE(array) ||
      !has_safe_strides(array, value && !mask) || (is_tensor && torch::is_inference(target))) {
    return false;
  }
  if (mask && (PyArray_TYPE(mask) != NPY_BOOL || !broadcasts_to(mask, array) ||
               Extent(mask).overlaps(Extent(array)))) {
    return false;
  }
  if (is_tensor) torch::mark_written(target);
  write(array, value ? Value(value) : Value(as_array(row)), mask);
  return true;
}

nb::object full(nb::handle sizes, const Value& value) {
  const size_t item_bytes = PyDataType_ELSIZE(value.dtype);
  Shape shape;
  if (PyDataType_REFCHK(value.dtype) || !read_shape(sizes, item_bytes, shape)) return nb::none();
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

nb::object full_number(nb::handle sizes, nb::handle number, nb::handle dtype, nb::handle cast) {
  PyArray_Descr* of_torch = torch::numpy_dtype(dtype);
  const auto value =
      of_torch ? CommonValue(number, of_torch, cast) : CommonValue(number, dtype, cast);
  if (!value) return nb::none();
  if (!of_torch) return full(sizes, value);
  Shape shape;
  if (!read_shape(sizes, PyDataType_ELSIZE(of_torch), shape)) return nb::none();
  const torch::NewTensor result(shape, dtype);
  if (result.memory.is_none()) return nb::none();
  write(as_array(result.memory), value);
  return result.tensor;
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
  module.def("fill_number", &fill_number, kAny, kAny, kAny, kAny);
  module.def("full_number", &full_number, kAny, kAny, kAny, kAny);
  module.def("simplify_walk", &simplify_walk);
}

}  // namespace tensorfill
