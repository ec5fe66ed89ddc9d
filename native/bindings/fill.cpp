// Fills of existing arrays and tensors.
#include "../walk.h"
#include "torch.h"
#include "values.h"
#include "write.h"

namespace tensorfill {
namespace {

bool fill(nb::handle target, nb::handle value, nb::handle mask) {
  PyArray_Descr* dtype = PyArray_DESCR(as_array(target));
  if (PyDataType_REFCHK(dtype) || PyDataType_HASFIELDS(dtype) ||
      !PyArray_ISWRITEABLE(as_array(target)) ||
      !PyArray_EquivTypes(dtype, PyArray_DESCR(as_array(value)))) {
    return false;
  }
  write(as_array(target), Value(value), mask.is_none() ? nullptr : as_array(mask));
  return true;
}

// Whether elements are either apart or, if they all get the same bytes, exactly on each other.
// What this cannot tell at a glance is left to check_overlap of _geometry/regions.py.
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

bool fill_objects(PyArrayObject* array, nb::handle given, nb::handle cast) {
  // NumPy would unpack a 0-d array, where the rule stores it as one object.
  if (!PyArray_ISCARRAY(array) || PyArray_Check(given.ptr()) || !find_cast(cast.ptr()))
    return false;
  if (PyArray_FillWithScalar(array, given.ptr()) < 0) throw nb::python_error();
  return true;
}

// `tensor` owns the array's memory, if it is not null.
bool fill_memory(PyArrayObject* array, const torch::Tensor* tensor, nb::handle given,
                 nb::handle where, nb::handle cast) {
  if (PyArray_ISOBJECT(array)) return where.is_none() && fill_objects(array, given, cast);
  const nb::object selection = where.is_none() ? nb::none() : plain_memory(where);
  if (selection.is_none() != where.is_none()) return false;
  PyArrayObject* mask = where.is_none() ? nullptr : as_array(selection);
  const Value value(given, PyArray_DESCR(array), cast);
  const int rank = PyArray_NDIM(array);
  if (!value || !value.broadcasts_to(rank, PyArray_DIMS(array)) || value.overlaps(array) ||
      !PyArray_ISWRITEABLE(array) || !has_safe_strides(array, value.number() && !mask)) {
    return false;
  }
  if (mask && (PyArray_TYPE(mask) != NPY_BOOL || !broadcasts_to(mask, rank, PyArray_DIMS(array)) ||
               Extent(mask).overlaps(Extent(array)))) {
    return false;
  }
  if (tensor) tensor->mark_written();
  write(array, value, mask);
  return true;
}

bool fill_tensor(nb::handle target, nb::handle given, nb::handle where, nb::handle cast) {
  const auto tensor = torch::read_if_eager(target);
  if (!tensor || tensor->is_inference()) return false;
  if (const nb::object memory = tensor->memory(); !memory.is_none()) {
    return fill_memory(as_array(memory), &*tensor, given, where, cast);
  }
  const CommonValue value(given, tensor->dtype(), cast);
  return value && tensor->fill(value, where);
}

nb::object fill_number(nb::handle target, nb::handle given, nb::handle where, nb::handle cast) {
  const bool is_done = PyArray_CheckExact(target.ptr())
                           ? fill_memory(as_array(target), nullptr, given, where, cast)
                           : fill_tensor(target, given, where, cast);
  return is_done ? nb::borrow(target) : nb::none();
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
  module.def("fill_number", &fill_number, kAny, kAny, kAny, kAny);
  module.def("simplify_walk", &simplify_walk);
}

}  // namespace tensorfill
