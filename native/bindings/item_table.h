// The items of a batch: where each one's elements lie, and its shape. It holds no Python object
// for a row of flat storage, and runs no Python code once it is built.
#pragma once

#include <vector>

#include "torch.h"
#include "values.h"

namespace tensorfill {

class ItemTable {
 public:
  struct Entry {
    const uint8_t* data;  // Of an array; null for a list.
    PyObject* list;
    // An array's own instance: equal StringDTypes keep their strings in different arenas.
    PyArray_Descr* own_dtype;
    size_t geometry;  // Where its shape, and an array's strides after that, begin.
    int rank;
    int dtype;  // Of an array, as an index into dtypes().
  };

  static std::optional<ItemTable> from_sequence(nb::handle items, nb::handle to_array);
  static std::optional<ItemTable> from_alike_tensors(nb::handle items);
  static ItemTable from_runs(nb::list segments, int axis);
  static ItemTable from_corners(nb::handle source, nb::handle shapes);

  size_t size() const { return entries_.size(); }
  const Entry& operator[](size_t item) const { return entries_[item]; }
  const ptrdiff_t* shape(const Entry& entry) const { return geometry_.data() + entry.geometry; }
  const ptrdiff_t* strides(const Entry& entry) const { return shape(entry) + entry.rank; }
  // An empty list has rank 0 here, and no elements along any axis.
  ptrdiff_t extent(const Entry& entry, int axis) const {
    return entry.rank ? shape(entry)[axis] : 0;
  }

  // -1 when the items' ranks differ, and 0 when no item has one.
  int rank() const { return rank_; }
  const std::vector<ptrdiff_t>& smallest() const { return smallest_; }
  const std::vector<ptrdiff_t>& largest() const { return largest_; }
  const nb::list& dtypes() const { return dtypes_; }
  // The dtype of the first number in the first list; null when no list has one.
  PyArray_Descr* first_number_dtype() const { return first_number_dtype_; }

  bool has_placeholders() const { return has_placeholders_; }
  // The first torch tensor that was read without to_array, or None.
  nb::object first_tensor() const { return first_tensor_; }
  // The list itself, or a view of the array.
  nb::object item(size_t index) const;
  // The innermost list at `index`, or null if the nesting does not match the shape, or no longer.
  PyObject* row_of(const Entry& entry, const ptrdiff_t* index) const;
  // The dtypes of the numbers in lists other than Python ints, the lowest of those ints or None,
  // and the lists that hold something else.
  nb::tuple scan_lists() const;

 private:
  bool add_list(PyObject* list);
  bool add_plain_tensor(nb::handle item);
  void add_tensor(const torch::Tensor& tensor, bool is_placeholder);
  // Returns the shape, which the caller may shrink before calling measure_last().
  ptrdiff_t* add_array(PyArrayObject* array, const uint8_t* data);
  void measure_last();
  int index_of(PyArray_Descr* dtype);

  std::vector<Entry> entries_;
  std::vector<ptrdiff_t> geometry_, smallest_, largest_;
  int rank_ = 0;
  bool has_placeholders_ = false;
  PyArray_Descr* first_number_dtype_ = nullptr;
  nb::list dtypes_, owners_;
  nb::object first_tensor_ = nb::none();
};

}  // namespace tensorfill
