#include "item_table.h"

#include <algorithm>

#include "../walk.h"
#include "arrays.h"
#include "torch.h"

namespace tensorfill {
namespace {

// Only a list that repeats its own rows gets larger; the Python rule refuses those at once.
constexpr ptrdiff_t kMaxListElements = ptrdiff_t{1} << 32;

const int64_t* as_indices(nb::handle object) {
  PyArrayObject* array = as_array(object);
  require(PyArray_ISSIGNED(array) && PyArray_ITEMSIZE(array) == 8 && PyArray_ISCARRAY_RO(array),
          "expected dense int64");
  return static_cast<const int64_t*>(PyArray_DATA(array));
}

struct ListScan {
  bool add(PyObject* list, const ptrdiff_t* shape, int rank) {
    if (!is_plain_sequence(list) || Py_SIZE(list) != *shape) return false;
    PyObject* const* elements = PySequence_Fast_ITEMS(list);
    return std::all_of(elements, elements + *shape, [&](PyObject* element) {
      return rank > 1 ? add(element, shape + 1, rank - 1) : add_number(element);
    });
  }

  bool add_number(PyObject* number) {
    PyArray_Descr* dtype = dtype_of_number(number);
    if (!dtype) return false;
    if (PyLong_CheckExact(number)) {
      lowest_int = std::min(PyLong_AsLongLong(number), lowest_int.value_or(LLONG_MAX));
    } else if (std::find(dtypes.begin(), dtypes.end(), dtype) == dtypes.end()) {
      dtypes.push_back(dtype);
    }
    return true;
  }

  std::vector<PyArray_Descr*> dtypes;
  std::optional<long long> lowest_int;
};

}  // namespace

std::optional<ItemTable> ItemTable::from_sequence(nb::handle items, nb::handle to_array) {
  // A tuple, because to_array may run code that changes a list.
  const nb::object snapshot = checked(PySequence_Tuple(items.ptr()));
  const auto count = static_cast<size_t>(PyTuple_GET_SIZE(snapshot.ptr()));
  ItemTable table;
  table.owners_.append(snapshot);
  table.entries_.reserve(count);
  table.geometry_.reserve(2 * count);
  bool is_eager = false;
  for (size_t index = 0; index < count; ++index) {
    const nb::handle item = PyTuple_GET_ITEM(snapshot.ptr(), index);
    if (is_plain_sequence(item.ptr()) && table.add_list(item.ptr())) continue;
    if (PyArray_CheckExact(item.ptr()) && PyArray_NDIM(as_array(item))) {
      table.add_array(as_array(item), bytes_of(as_array(item)));
    } else if (!(torch::is_tensor(item) && (is_eager = is_eager || torch::is_eager()) &&
                 table.add_plain_tensor(item))) {
      if (to_array.is_none()) return {};
      const nb::object array = to_array(item, index);
      table.owners_.append(array);
      table.add_array(as_array(array), bytes_of(as_array(array)));
    }
    table.measure_last();
  }
  return table;
}

std::optional<ItemTable> ItemTable::from_alike_tensors(nb::handle items) {
  const nb::tuple snapshot(items);
  const auto first = snapshot.size() ? torch::read_if_eager(snapshot[0]) : std::nullopt;
  if (!first || first->layout().rank == 0) return {};
  const dlpack::Tensor& model = first->layout();
  ItemTable table;
  table.owners_.append(snapshot);
  for (nb::handle item : snapshot) {
    const auto tensor = torch::Tensor::read(item);
    if (!tensor || tensor->dtype() != first->dtype()) return {};
    const dlpack::Tensor& layout = tensor->layout();
    if (layout.rank != model.rank || layout.device_type != model.device_type ||
        layout.device_id != model.device_id || !tensor->fits_storage()) {
      return {};
    }
    table.has_placeholders_ = table.has_placeholders_ || !tensor->holds_its_values();
    table.add_tensor(*tensor, table.has_placeholders_);
    table.measure_last();
  }
  return table;
}

void ItemTable::add_tensor(const torch::Tensor& tensor, bool is_placeholder) {
  static constexpr uint8_t kPlaceholder[16] = {};
  const dlpack::Tensor& layout = tensor.layout();
  entries_.push_back({is_placeholder ? kPlaceholder : tensor.first_byte(), nullptr, tensor.dtype(),
                      geometry_.size(), layout.rank, index_of(tensor.dtype())});
  geometry_.insert(geometry_.end(), layout.shape, layout.shape + layout.rank);
  const ptrdiff_t step = is_placeholder ? 0 : PyDataType_ELSIZE(tensor.dtype());
  for (int axis = 0; axis < layout.rank; ++axis) geometry_.push_back(layout.strides[axis] * step);
}

bool ItemTable::add_plain_tensor(nb::handle item) {
  const auto tensor = torch::Tensor::read(item);
  if (!tensor || tensor->layout().rank == 0 || !tensor->is_plain_memory()) return false;
  add_tensor(*tensor, false);
  if (first_tensor_.is_none()) first_tensor_ = nb::borrow(item);
  return true;
}

ItemTable ItemTable::from_runs(nb::list segments, int axis) {
  ItemTable table;
  size_t count = 0;
  for (nb::handle segment : segments) count += PyArray_SIZE(as_array(segment[1]));
  table.entries_.reserve(count);
  table.geometry_.reserve(2 * count);
  for (nb::handle segment : segments) {
    table.owners_.append(segment);
    PyArrayObject* values = as_array(segment[0]);
    const int64_t *starts = as_indices(segment[1]), *stops = as_indices(segment[2]);
    const npy_intp runs = PyArray_SIZE(as_array(segment[1]));
    require(axis >= 0 && axis < PyArray_NDIM(values) && PyArray_SIZE(as_array(segment[2])) == runs,
            "bad runs");
    for (npy_intp run = 0; run < runs; ++run) {
      const int64_t start = starts[run], stop = stops[run];
      require(0 <= start && start <= stop && stop <= PyArray_DIM(values, axis),
              "the offsets do not fit the values");
      table.add_array(values, bytes_of(values) + start * PyArray_STRIDE(values, axis))[axis] =
          stop - start;
      table.measure_last();
    }
  }
  return table;
}

ItemTable ItemTable::from_corners(nb::handle source_object, nb::handle shapes) {
  PyArrayObject* source = as_array(source_object);
  const int rank = PyArray_NDIM(source);
  const int64_t* sizes = as_indices(shapes);
  require(rank > 0, "a source needs an axis");
  const size_t count = PyArray_SIZE(as_array(shapes)) / rank;
  ItemTable table;
  table.owners_.append(source_object);
  table.entries_.reserve(count);
  table.geometry_.reserve(2 * rank * count);
  for (size_t item = 0; item < count; ++item, sizes += rank) {
    ptrdiff_t* shape = table.add_array(source, bytes_of(source));
    for (int axis = 0; axis < rank; ++axis) {
      require(0 <= sizes[axis] && sizes[axis] <= shape[axis], "a corner exceeds its source");
      shape[axis] = sizes[axis];
    }
    table.measure_last();
  }
  return table;
}

bool ItemTable::add_list(PyObject* list) {
  ptrdiff_t shape[kMaxRank], elements = 1;
  int rank = 0;
  if (Py_SIZE(list) > 0) {
    PyObject* first = list;
    for (; is_plain_sequence(first); first = PySequence_Fast_ITEMS(first)[0]) {
      const ptrdiff_t size = Py_SIZE(first);
      if (rank == kMaxRank || size == 0 || __builtin_mul_overflow(elements, size, &elements) ||
          elements > kMaxListElements) {
        return false;
      }
      shape[rank++] = size;
    }
    PyArray_Descr* dtype = dtype_of_number(first);
    if (!dtype) return false;
    if (!first_number_dtype_) first_number_dtype_ = dtype;
  }
  entries_.push_back({nullptr, list, nullptr, geometry_.size(), rank, -1});
  for (int axis = 0; axis < rank; ++axis) geometry_.push_back(shape[axis]);
  measure_last();
  return true;
}

ptrdiff_t* ItemTable::add_array(PyArrayObject* array, const uint8_t* data) {
  const int rank = PyArray_NDIM(array);
  require(rank > 0, "an item needs an axis");
  PyArray_Descr* dtype = PyArray_DESCR(array);
  const bool is_as_before = !entries_.empty() && entries_.back().own_dtype == dtype;
  const int index = is_as_before ? entries_.back().dtype : index_of(dtype);
  const size_t geometry = geometry_.size();
  entries_.push_back({data, nullptr, dtype, geometry, rank, index});
  for (int axis = 0; axis < rank; ++axis) geometry_.push_back(PyArray_DIM(array, axis));
  for (int axis = 0; axis < rank; ++axis) geometry_.push_back(PyArray_STRIDE(array, axis));
  return geometry_.data() + geometry;
}

void ItemTable::measure_last() {
  const Entry& entry = entries_.back();
  const ptrdiff_t* sizes = shape(entry);
  if (entry.rank == 0) return;
  if (rank_ == 0) {
    rank_ = entry.rank;
    smallest_.assign(sizes, sizes + rank_);
    largest_ = smallest_;
  }
  if (entry.rank != rank_) rank_ = -1;
  for (int axis = 0; axis < rank_; ++axis) {
    smallest_[axis] = std::min(smallest_[axis], sizes[axis]);
    largest_[axis] = std::max(largest_[axis], sizes[axis]);
  }
}

int ItemTable::index_of(PyArray_Descr* dtype) {
  const auto count = static_cast<int>(PyList_GET_SIZE(dtypes_.ptr()));
  for (int index = count - 1; index >= 0; --index) {
    auto* seen = reinterpret_cast<PyArray_Descr*>(PyList_GET_ITEM(dtypes_.ptr(), index));
    if (seen == dtype || (seen->type_num == dtype->type_num && PyArray_EquivTypes(seen, dtype))) {
      return index;
    }
  }
  dtypes_.append(nb::handle(reinterpret_cast<PyObject*>(dtype)));
  return count;
}

nb::object ItemTable::item(size_t index) const {
  const Entry& entry = entries_.at(index);
  if (entry.list) return nb::borrow(entry.list);
  return new_view(entry.own_dtype, entry.rank, shape(entry), strides(entry), entry.data, owners_);
}

PyObject* ItemTable::row_of(const Entry& entry, const ptrdiff_t* index) const {
  PyObject* list = entry.list;
  for (int axis = 0;; ++axis) {
    if (!is_plain_sequence(list) || Py_SIZE(list) != shape(entry)[axis]) return nullptr;
    if (axis == entry.rank - 1) return list;
    list = PySequence_Fast_ITEMS(list)[index[axis]];
  }
}

nb::tuple ItemTable::scan_lists() const {
  ListScan scan;
  nb::list dtypes, undecided;
  for (size_t item = 0; item < size(); ++item) {
    const Entry& entry = entries_[item];
    if (entry.list && entry.rank && !scan.add(entry.list, shape(entry), entry.rank)) {
      undecided.append(item);
    }
  }
  for (PyArray_Descr* dtype : scan.dtypes) {
    dtypes.append(nb::handle(reinterpret_cast<PyObject*>(dtype)));
  }
  return nb::make_tuple(dtypes, scan.lowest_int ? nb::cast(*scan.lowest_int) : nb::none(),
                        undecided);
}

}  // namespace tensorfill
