// The pack planner, a reader for the lists of lengths that it is often given, and the numbering
// of packed sequences.
#include "../packing.h"

#include <algorithm>
#include <new>
#include <numeric>

#include "arrays.h"

namespace tensorfill {
namespace {

int64_t* int64_vector(nb::handle object, size_t min_count, bool is_written) {
  PyArrayObject* array = as_array(object);
  require(PyArray_EquivTypenums(PyArray_TYPE(array), NPY_INT64) && PyArray_NDIM(array) == 1 &&
              PyArray_ISCARRAY_RO(array),
          "expected a contiguous int64 vector");
  require(size_t(PyArray_SIZE(array)) >= min_count, "the vector is too short");
  require(!is_written || PyArray_ISWRITEABLE(array), "the vector is read-only");
  return static_cast<int64_t*>(PyArray_DATA(array));
}

// Only exact ints are read, so no Python code runs that could change the list.
bool try_read_integers(nb::handle numbers, nb::handle target) {
  if (!is_plain_sequence(numbers.ptr())) return false;
  const size_t count = PySequence_Fast_GET_SIZE(numbers.ptr());
  PyObject** objects = PySequence_Fast_ITEMS(numbers.ptr());
  int64_t* integers = int64_vector(target, count, true);
  for (size_t at = 0; at < count; ++at) {
    if (!PyLong_CheckExact(objects[at])) return false;
    int overflow;
    integers[at] = PyLong_AsLongLongAndOverflow(objects[at], &overflow);
    if (overflow) return false;
  }
  return true;
}

nb::object plan(nb::handle lengths, int64_t capacity, bool in_order, size_t max_items,
                nb::handle items, nb::handle offsets) {
  const int64_t* length_data = int64_vector(lengths, 0, false);
  const size_t count = PyArray_SIZE(as_array(lengths));
  int64_t* item_data = int64_vector(items, count, true);
  int64_t* offset_data = int64_vector(offsets, count + 1, true);
  require(count <= kMaxPackedItems && capacity >= 0 && max_items > 0, "a limit is out of range");
  const PackRule rule = {in_order ? PackStrategy::kInOrder : PackStrategy::kBestFit, capacity,
                         max_items};
  std::optional<size_t> rows;
  bool is_out_of_memory = false;
  without_gil(count * sizeof(int64_t), [&] {
    try {
      rows = plan_packs(length_data, count, rule, item_data, offset_data);
    } catch (const std::bad_alloc&) {
      is_out_of_memory = true;
    }
  });
  if (is_out_of_memory) throw std::bad_alloc();
  return rows ? nb::cast(*rows) : nb::none();
}

nb::tuple number_sequences(nb::handle offsets, int64_t start, nb::handle sizes) {
  PyArrayObject* array = as_array(offsets);
  require(PyArray_TYPE(array) == NPY_INT32 && PyArray_NDIM(array) == 1 &&
              PyArray_ISCARRAY_RO(array) && PyArray_SIZE(array) > 0,
          "expected a contiguous int32 vector");
  const auto* first = static_cast<const int32_t*>(PyArray_DATA(array));
  const int32_t* last = first + PyArray_SIZE(array) - 1;
  Shape shape;
  require(read_shape(sizes, sizeof(int64_t), shape) && *first == 0 &&
              std::is_sorted(first, last + 1) && size_t(*last) == shape.count(),
          "the offsets do not cover the shape");
  require(start <= INT64_MAX - *last, "the positions overflow");
  const nb::object positions = checked(PyArray_SimpleNew(shape.rank, shape.sizes, NPY_INT64));
  const nb::object numbers = checked(PyArray_SimpleNew(shape.rank, shape.sizes, NPY_INT32));
  auto* position_data = static_cast<int64_t*>(PyArray_DATA(as_array(positions)));
  auto* number_data = static_cast<int32_t*>(PyArray_DATA(as_array(numbers)));
  for (const int32_t* at = first; at < last; ++at) {
    std::iota(position_data + at[0], position_data + at[1], start);
    std::fill(number_data + at[0], number_data + at[1], static_cast<int32_t>(at - first));
  }
  return nb::make_tuple(positions, numbers);
}

}  // namespace

void bind_packing(nb::module_& module) {
  module.attr("MAX_PACKED_ITEMS") = kMaxPackedItems;
  module.def("try_read_integers", &try_read_integers);
  module.def("number_sequences", &number_sequences);
  module.def("plan_packs", &plan);
}

}  // namespace tensorfill
