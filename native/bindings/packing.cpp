// The pack planner, a reader for the lists of lengths that it is often given, the numbering of
// packed sequences, and the trie that merges their prefixes.
#include "../packing.h"

#include <algorithm>
#include <new>
#include <numeric>

#include "../prefixes.h"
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

size_t size_of(nb::handle array) { return PyArray_SIZE(as_array(array)); }

// As without_gil, for work that may throw std::bad_alloc, which must wait until the GIL is back.
template <class Work>
void allocating_without_gil(size_t bytes, const Work& work) {
  bool is_out_of_memory = false;
  without_gil(bytes, [&] {
    try {
      work();
    } catch (const std::bad_alloc&) {
      is_out_of_memory = true;
    }
  });
  if (is_out_of_memory) throw std::bad_alloc();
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
  const size_t count = size_of(lengths);
  int64_t* item_data = int64_vector(items, count, true);
  int64_t* offset_data = int64_vector(offsets, count + 1, true);
  require(count <= kMaxPackedItems && capacity >= 0 && max_items > 0, "a limit is out of range");
  const PackRule rule = {in_order ? PackStrategy::kInOrder : PackStrategy::kBestFit, capacity,
                         max_items};
  std::optional<size_t> rows;
  allocating_without_gil(count * sizeof(int64_t), [&] {
    rows = plan_packs(length_data, count, rule, item_data, offset_data);
  });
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

// The items into which `offsets` divides an array that has an entry for each token.
TokenItems token_items(nb::handle tokens, nb::handle offsets) {
  const int64_t* bounds = int64_vector(offsets, 1, false);
  const int64_t count = size_of(offsets) - 1;
  require(bounds[0] == 0 && std::is_sorted(bounds, bounds + count + 1), "the offsets must rise");
  return {int64_vector(tokens, bounds[count], false), bounds, count};
}

size_t plan_trie(nb::handle tokens, nb::handle offsets, int64_t capacity, nb::handle order,
                 nb::handle shared, nb::handle rows) {
  const TokenItems items = token_items(tokens, offsets);
  require(size_t(items.count) <= kMaxPackedItems, "there are too many items");
  size_t listed = 0, row_count = 0;
  for (int64_t item = 0; item < items.count; ++item) {
    require(items.length(item) <= capacity, "an item is over the capacity");
    listed += items.length(item) > 0;
  }
  int64_t* order_data = int64_vector(order, listed, true);
  int64_t* shared_data = int64_vector(shared, items.count, true);
  int64_t* row_data = int64_vector(rows, items.count, true);
  allocating_without_gil(size_of(tokens) * sizeof(int64_t), [&] {
    row_count = plan_prefixes(items, capacity, order_data, shared_data, row_data);
  });
  return row_count;
}

void trace_trie(nb::handle offsets, nb::handle order, nb::handle shared, nb::handle origins,
                nb::handle places, nb::handle nodes) {
  const TokenItems items = token_items(places, offsets);
  const int64_t* order_data = int64_vector(order, 0, false);
  const int64_t* shared_data = int64_vector(shared, items.count, false);
  const int64_t* origin_data = int64_vector(origins, items.count, false);
  int64_t* place_data = int64_vector(places, 0, true);
  int64_t* node_data = int64_vector(nodes, 0, true);
  const size_t listed = size_of(order);
  const int64_t count = size_of(nodes) / 3;
  // The plan may have come from a pickle.
  int64_t previous_length = 0;
  for (size_t at = 0; at < listed; ++at) {
    const int64_t item = order_data[at];
    require(item >= 0 && item < items.count, "the order names no item");
    const int64_t length = items.length(item), common = shared_data[item];
    require(common >= 0 && common <= std::min(length, previous_length) && origin_data[item] >= 0 &&
                origin_data[item] <= count - (length - common),
            "an item lies outside the rows");
    previous_length = length;
  }
  without_gil(size_of(places) * sizeof(int64_t), [&] {
    trace_prefixes(items.offsets, order_data, listed, shared_data, origin_data, place_data,
                   {node_data, node_data + count, node_data + 2 * count, count});
  });
}

}  // namespace

void bind_packing(nb::module_& module) {
  module.attr("MAX_PACKED_ITEMS") = kMaxPackedItems;
  module.def("try_read_integers", &try_read_integers);
  module.def("number_sequences", &number_sequences);
  module.def("plan_packs", &plan);
  module.def("plan_prefixes", &plan_trie);
  module.def("trace_prefixes", &trace_trie);
}

}  // namespace tensorfill
