// The items of a batch: where each one's elements lie, and its shape. It holds no Python object
// for a row of flat storage, and runs none of the caller's code.
#pragma once

#include <vector>

#include "tensor_reader.h"
#include "values.h"

namespace tensorfill {

class ItemTable {
 public:
  enum class Kind : uint8_t { kList, kArray, kRun, kTensor, kOpaqueTensor };

  struct Entry {
    const uint8_t* data;  // Null for a list.
    PyObject* object;     // The item, or the array that a run lies in.
    size_t geometry;      // Where its shape, and an array's strides after that, begin.
    int dtype;            // An index into dtypes(), or -1 for a list or an empty item.
    uint8_t rank;         // 0 for an empty item that takes its rank from the others.
    Kind kind;
  };

  // Items that are not lists of numbers, arrays or tensors that `reader` takes go into unread().
  ItemTable(nb::handle items, nb::handle reader);
  ItemTable(nb::list segments, int axis);

  size_t size() const { return entries_.size(); }
  const Entry& operator[](size_t item) const { return entries_[item]; }
  const ptrdiff_t* shape(const Entry& entry) const { return geometry_.data() + entry.geometry; }
  const ptrdiff_t* strides(const Entry& entry) const { return shape(entry) + entry.rank; }
  ptrdiff_t extent(const Entry& entry, int axis) const {
    return entry.rank ? shape(entry)[axis] : 0;
  }

  // -1 when the items' ranks differ, and 0 when no item has one.
  int rank() const { return rank_; }
  // Of the arrays and tensors that have elements.
  const std::vector<PyArray_Descr*>& dtypes() const { return dtypes_; }
  bool has_lists() const { return first_number_dtype_; }
  // The innermost list at `index`, or null if the nesting does not match the shape, or no longer.
  PyObject* row_of(const Entry& entry, const ptrdiff_t* index) const;
  // False if Python code has resized an item since the table was made. A run cannot tell, so the
  // values that it lies in need a table of their own.
  bool is_current() const;

 private:
  friend void bind_item_table(nb::module_& module);

  bool is_current(const Entry& entry) const;
  void add_entry(const Entry& entry);
  bool add_list(PyObject* list);
  bool add_tensor(PyObject* tensor);
  ptrdiff_t* add_geometry(size_t count);
  void add_strided(Entry entry, const npy_intp* sizes, const npy_intp* strides,
                   PyArray_Descr* dtype);
  int index_of(PyArray_Descr* dtype);
  void measure();
  nb::tuple scan_lists() const;

  nb::object items_, reader_object_;
  const TensorReader* reader_ = nullptr;
  std::vector<Entry> entries_;
  std::vector<ptrdiff_t> geometry_;
  size_t geometry_used_ = 0;
  std::vector<PyArray_Descr*> dtypes_;
  std::vector<nb::object> dtype_owners_;
  nb::object unread_ = nb::none();
  int rank_ = 0;
  npy_intp largest_[NPY_MAXDIMS];
  uint64_t varying_axes_ = 0;
  PyArray_Descr* first_number_dtype_ = nullptr;
  size_t tensor_count_ = 0;
  bool has_gradients_ = false, has_opaque_tensors_ = false, has_empty_items_ = false;
};

}  // namespace tensorfill
