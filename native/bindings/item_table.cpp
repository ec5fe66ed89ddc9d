#include "item_table.h"

#include <algorithm>
#include <utility>

#include "../walk.h"

namespace tensorfill {
namespace {

// Only a list that repeats its own rows gets larger, and Python refuses those at once.
constexpr ptrdiff_t kMaxListElements = ptrdiff_t{1} << 32;

nb::handle as_handle(PyArray_Descr* dtype) {
  return dtype ? reinterpret_cast<PyObject*>(dtype) : Py_None;
}

// Finds the numbers that decide the dtype of many lists: one of each type, and the extreme ints.
struct ListScan {
  bool add(PyObject* list, const ptrdiff_t* shape, int rank) {
    if (!is_plain_sequence(list) || Py_SIZE(list) != *shape) return false;
    PyObject* const* elements = PySequence_Fast_ITEMS(list);
    if (rank == 1) return add_numbers(elements, *shape);
    return std::all_of(elements, elements + *shape,
                       [&](PyObject* element) { return add(element, shape + 1, rank - 1); });
  }

  bool add_numbers(PyObject* const* numbers, ptrdiff_t count) {
    int64_t low = lowest, high = highest;  // Locals stay in registers.
    for (ptrdiff_t at = 0; at < count; ++at) {
      if (int64_t value; PyLong_CheckExact(numbers[at]) && read_int(numbers[at], value)) {
        low = std::min(low, value);
        high = std::max(high, value);
      } else if (!add_sample(numbers[at])) {
        return false;
      }
    }
    lowest = low;
    highest = high;
    return true;
  }

  bool add_sample(PyObject* number) {
    if (!dtype_of_number(number)) return false;
    const auto is_alike = [&](nb::handle seen) { return Py_TYPE(seen.ptr()) == Py_TYPE(number); };
    if (std::none_of(samples.begin(), samples.end(), is_alike)) {
      samples.push_back(nb::borrow(number));
    }
    return true;
  }

  std::vector<nb::object> samples;
  int64_t lowest = INT64_MAX, highest = INT64_MIN;
};

nb::object extents(const ItemTable& table, int axis) {
  require(axis >= 0 && (table.rank() == 0 || axis < table.rank()), "bad axis");
  const auto count = static_cast<npy_intp>(table.size());
  nb::object result = checked(PyArray_SimpleNew(1, &count, NPY_INT64));
  auto* sizes = static_cast<int64_t*>(PyArray_DATA(as_array(result)));
  for (npy_intp item = 0; item < count; ++item) sizes[item] = table.extent(table[item], axis);
  return result;
}

bool may_overlap(const ItemTable& table, nb::handle other) {
  const Extent extent(as_array(other));
  for (size_t item = 0; item < table.size(); ++item) {
    const ItemTable::Entry& entry = table[item];
    if (entry.dtype < 0) continue;
    const size_t item_bytes = PyDataType_ELSIZE(table.dtypes()[entry.dtype]);
    if (extent.overlaps(
            {entry.data, entry.rank, table.shape(entry), table.strides(entry), item_bytes})) {
      return true;
    }
  }
  return false;
}

}  // namespace

// Copying a whole Entry that was just put together would stall on its narrow stores.
[[gnu::always_inline]] inline void ItemTable::add_entry(const Entry& entry) {
  auto& [data, object, geometry, dtype, rank, kind] = entries_.emplace_back();
  data = entry.data;
  object = entry.object;
  geometry = entry.geometry;
  dtype = entry.dtype;
  rank = entry.rank;
  kind = entry.kind;
}

ItemTable::ItemTable(nb::handle items, nb::handle reader)
    : items_(checked(PySequence_Tuple(items.ptr()))), reader_object_(nb::borrow(reader)) {
  if (!reader.is_none()) reader_ = nb::cast<const TensorReader*>(reader);
  const auto count = static_cast<size_t>(PyTuple_GET_SIZE(items_.ptr()));
  entries_.reserve(count);
  geometry_.resize(2 * count);
  for (size_t index = 0; index < count; ++index) {
    PyObject* item = PyTuple_GET_ITEM(items_.ptr(), index);
    auto* array = reinterpret_cast<PyArrayObject*>(item);
    if (PyArray_CheckExact(item) && PyArray_NDIM(array)) {
      const auto rank = static_cast<uint8_t>(PyArray_NDIM(array));
      add_strided({bytes_of(array), item, 0, -1, rank, Kind::kArray}, PyArray_DIMS(array),
                  PyArray_STRIDES(array), PyArray_DESCR(array));
    } else if (!(is_plain_sequence(item) ? add_list(item) : reader_ && add_tensor(item))) {
      if (unread_.is_none()) unread_ = nb::list();
      nb::borrow<nb::list>(unread_).append(index);
      add_entry({nullptr, item, 0, -1, 0, Kind::kList});
    }
  }
  measure();
}

ItemTable::ItemTable(nb::list segments, int axis) : items_(nb::tuple(segments)) {
  size_t count = 0;
  for (nb::handle segment : items_) count += PyArray_SIZE(as_array(segment[1]));
  entries_.reserve(count);
  geometry_.resize(2 * count);
  for (nb::handle segment : items_) {
    const nb::object owner = segment[0];
    PyArrayObject* values = as_array(owner);
    const npy_intp runs = PyArray_SIZE(as_array(segment[1]));
    const int64_t *starts = as_indices(segment[1]), *stops = as_indices(segment[2], runs);
    const auto rank = static_cast<uint8_t>(PyArray_NDIM(values));
    require(axis >= 0 && axis < rank, "bad axis");
    npy_intp sizes[NPY_MAXDIMS];
    std::copy_n(PyArray_DIMS(values), rank, sizes);
    for (npy_intp run = 0; run < runs; ++run) {
      const int64_t start = starts[run], stop = stops[run];
      require(0 <= start && start <= stop && stop <= PyArray_DIM(values, axis),
              "the offsets do not fit the values");
      sizes[axis] = stop - start;
      const uint8_t* data = bytes_of(values) + start * PyArray_STRIDE(values, axis);
      add_strided({data, owner.ptr(), 0, -1, rank, Kind::kRun}, sizes, PyArray_STRIDES(values),
                  PyArray_DESCR(values));
    }
  }
  measure();
}

bool ItemTable::add_list(PyObject* list) {
  // The sizes go straight to their place. Copying them there would start a slow string move.
  const size_t geometry = geometry_used_;
  uint8_t rank = 0;
  if (Py_SIZE(list) > 0) {
    PyObject* first = list;
    for (ptrdiff_t elements = 1; is_plain_sequence(first); ++rank) {
      const ptrdiff_t size = Py_SIZE(first);
      if (rank == kMaxRank || size == 0 || __builtin_mul_overflow(elements, size, &elements) ||
          elements > kMaxListElements) {
        return false;
      }
      *add_geometry(1) = size;
      first = PySequence_Fast_ITEMS(first)[0];
    }
    PyArray_Descr* dtype = dtype_of_number(first);
    if (!dtype) return false;
    if (!first_number_dtype_) first_number_dtype_ = dtype;
  }
  add_entry({nullptr, list, geometry, -1, rank, Kind::kList});
  return true;
}

bool ItemTable::add_tensor(PyObject* tensor) {
  TensorLayout layout;
  if (!reader_->read(tensor, layout) || layout.rank == 0) return false;
  const Storage storage = reader_->storage_of(tensor, layout);
  if (storage == Storage::kTooSmall) return false;
  const bool is_opaque = storage == Storage::kOpaque;
  add_strided({is_opaque ? nullptr : layout.data, tensor, 0, -1, static_cast<uint8_t>(layout.rank),
               is_opaque ? Kind::kOpaqueTensor : Kind::kTensor},
              layout.sizes, layout.strides, layout.dtype);
  ++tensor_count_;
  has_opaque_tensors_ |= is_opaque;
  has_gradients_ = has_gradients_ || reader_->requires_grad(tensor);
  return true;
}

ptrdiff_t* ItemTable::add_geometry(size_t count) {
  // Growing by hand keeps a check for room out of each number's store.
  if (geometry_used_ + count > geometry_.size()) geometry_.resize(2 * (geometry_used_ + count));
  return geometry_.data() + std::exchange(geometry_used_, geometry_used_ + count);
}

[[gnu::always_inline]] inline void ItemTable::add_strided(Entry entry, const npy_intp* sizes,
                                                          const npy_intp* strides,
                                                          PyArray_Descr* dtype) {
  entry.geometry = geometry_used_;
  ptrdiff_t* geometry = add_geometry(2 * entry.rank);
  bool is_empty = *sizes == 0;
  geometry[0] = *sizes;
  geometry[entry.rank] = *strides;
  for (int axis = 1; axis < entry.rank; ++axis) {
    geometry[axis] = sizes[axis];
    geometry[entry.rank + axis] = strides[axis];
    is_empty |= sizes[axis] == 0;
  }
  if (!is_empty) entry.dtype = !dtypes_.empty() && dtypes_[0] == dtype ? 0 : index_of(dtype);
  add_entry(entry);
}

int ItemTable::index_of(PyArray_Descr* dtype) {
  for (size_t index = 0; index < dtypes_.size(); ++index) {
    PyArray_Descr* seen = dtypes_[index];
    if (seen == dtype || (seen->type_num == dtype->type_num && PyArray_EquivTypes(seen, dtype))) {
      return static_cast<int>(index);
    }
  }
  dtypes_.push_back(dtype);
  dtype_owners_.push_back(nb::borrow(as_handle(dtype)));
  return static_cast<int>(dtypes_.size()) - 1;
}

void ItemTable::measure() {
  const auto has_elements = [](const Entry& entry) {
    return entry.kind == Kind::kList ? entry.rank > 0 : entry.dtype >= 0;
  };
  // Empty items have no say in the rank, unless all are empty.
  auto leader = std::find_if(entries_.begin(), entries_.end(), has_elements);
  if (leader == entries_.end()) {
    leader = std::max_element(entries_.begin(), entries_.end(),
                              [](const Entry& a, const Entry& b) { return a.rank < b.rank; });
  }
  if (leader == entries_.end()) return;
  const int rank = leader->rank;
  const ptrdiff_t* first = shape(*leader);
  std::copy_n(first, rank, largest_);
  bool do_ranks_agree = true, has_empty_items = false;
  uint64_t varying_axes = 0;
  for (Entry& entry : entries_) {
    has_empty_items |= !has_elements(entry);
    if (entry.rank != rank) {
      do_ranks_agree &= !has_elements(entry);
      if (!has_elements(entry)) entry.rank = 0;
      continue;
    }
    for (int axis = 0; axis < rank; ++axis) {
      const ptrdiff_t size = shape(entry)[axis];
      largest_[axis] = std::max(largest_[axis], size);
      varying_axes |= uint64_t{size != first[axis]} << axis;
    }
  }
  rank_ = do_ranks_agree ? rank : -1;
  has_empty_items_ = has_empty_items;
  varying_axes_ = varying_axes;
}

bool ItemTable::is_current() const {
  return std::all_of(entries_.begin(), entries_.end(),
                     [&](const Entry& entry) { return is_current(entry); });
}

bool ItemTable::is_current(const Entry& entry) const {
  if (entry.kind == Kind::kList) {
    static constexpr ptrdiff_t kFirstRow[NPY_MAXDIMS] = {};
    return entry.rank ? row_of(entry, kFirstRow) != nullptr
                      : !is_plain_sequence(entry.object) || Py_SIZE(entry.object) == 0;
  }
  if (entry.dtype < 0) return true;
  if (entry.kind == Kind::kTensor) {
    return reader_->is_unchanged(entry.object, entry.data, entry.rank, shape(entry));
  }
  auto* array = reinterpret_cast<PyArrayObject*>(entry.object);
  return entry.kind != Kind::kArray ||
         (bytes_of(array) == entry.data && PyArray_NDIM(array) == entry.rank &&
          std::equal(shape(entry), shape(entry) + entry.rank, PyArray_DIMS(array)));
}

PyObject* ItemTable::row_of(const Entry& entry, const ptrdiff_t* index) const {
  PyObject* list = entry.object;
  for (int axis = 0;; ++axis) {
    if (!is_plain_sequence(list) || Py_SIZE(list) != shape(entry)[axis]) return nullptr;
    if (axis == entry.rank - 1) return list;
    list = PySequence_Fast_ITEMS(list)[index[axis]];
  }
}

nb::tuple ItemTable::scan_lists() const {
  ListScan scan;
  nb::list samples, others;
  for (size_t item = 0; item < size(); ++item) {
    const Entry& entry = entries_[item];
    if (entry.kind == Kind::kList && entry.rank &&
        !scan.add(entry.object, shape(entry), entry.rank)) {
      others.append(item);
    }
  }
  for (const nb::object& sample : scan.samples) samples.append(sample);
  if (scan.lowest <= scan.highest) samples.extend(nb::make_tuple(scan.lowest, scan.highest));
  return nb::make_tuple(samples, others);
}

void bind_item_table(nb::module_& module) {
  using Table = const ItemTable&;
  nb::class_<ItemTable>(module, "ItemTable")
      .def(nb::init<nb::handle, nb::handle>(), nb::arg(), kAny)
      .def_static("from_runs",
                  [](nb::list segments, int axis) { return ItemTable(segments, axis); })
      .def("__len__", &ItemTable::size)
      .def_ro("items", &ItemTable::items_)
      .def_ro("unread", &ItemTable::unread_)
      .def_ro("varying_axes", &ItemTable::varying_axes_)
      .def_ro("has_empty_items", &ItemTable::has_empty_items_)
      .def_ro("tensor_count", &ItemTable::tensor_count_)
      .def_ro("has_gradients", &ItemTable::has_gradients_)
      .def_ro("has_opaque_tensors", &ItemTable::has_opaque_tensors_)
      .def_prop_ro("largest",
                   [](Table table) {
                     return table.rank_ < 0 ? nb::none() : as_tuple(table.largest_, table.rank_);
                   })
      .def_prop_ro("dtypes",
                   [](Table table) {
                     nb::list dtypes;
                     for (const nb::object& dtype : table.dtype_owners_) dtypes.append(dtype);
                     return dtypes;
                   })
      .def_prop_ro("first_number_dtype",
                   [](Table table) { return nb::borrow(as_handle(table.first_number_dtype_)); })
      .def("shape",
           [](Table table, size_t item) {
             const ItemTable::Entry& entry = table.entries_.at(item);
             return as_tuple(table.shape(entry), entry.rank);
           })
      .def("is_current", [](Table table) { return table.is_current(); })
      .def("extents", &extents)
      .def("scan_lists", &ItemTable::scan_lists)
      .def("may_overlap", &may_overlap);
}

}  // namespace tensorfill
