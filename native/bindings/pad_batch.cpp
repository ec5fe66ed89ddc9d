// Writing a batch, or its mask or positions, as a placement directs.
#include <algorithm>
#include <array>
#include <atomic>

#include "canvas.h"
#include "item_table.h"

namespace tensorfill {
namespace {

// Reading a Python number or converting one takes about as long as copying this many.
constexpr size_t kElementCostFactor = 8;
// Placing this many items takes about as long as a read from memory.
constexpr size_t kItemsAhead = 8;

// The Placement record of _geometry/placement.py, checked against the canvas that it is for.
class Placement {
 public:
  Placement(nb::handle record, Canvas& canvas) : canvas_(canvas) {
    const auto [shape, axes, packing] = fields<3>(record);
    count_ = canvas.slots;
    std::fill_n(axes_, canvas.rank, Axis{});
    if (!packing.is_none()) count_ = PyArray_SIZE(as_array(fields<3>(packing)[0]));
    for (nb::handle each : nb::borrow<nb::tuple>(axes)) {
      const auto [axis_number, lengths, starts, skips] = fields<4>(each);
      const auto axis = nb::cast<int>(axis_number);
      require(0 <= axis && axis < canvas.rank, "an axis does not fit the result");
      axes_[axis] = {as_indices(lengths, count_), column(starts), column(skips)};
      for (size_t item = 0; item < count_; ++item) {
        const Span found = span(item, axis);
        require((found.skip | found.count | found.before) >= 0 &&
                    found.count <= canvas.shape[axis] - found.before,
                "an item does not fit the result");
      }
    }
    if (!packing.is_none()) read_packing(packing, canvas);
  }

  size_t size() const { return count_; }
  size_t source_of(size_t item) const { return sources_ ? sources_[item] : item; }
  // The kernel counts items in the order of their addresses.
  size_t item_at(size_t position) const { return order_ ? order_[position] : position; }
  bool is_ragged(int axis) const { return axes_[axis].lengths; }

  // The placement must be a packing.
  void prefetch(size_t item) const {
    __builtin_prefetch(sources_ + item);
    if (axes_[0].lengths) __builtin_prefetch(axes_[0].lengths + item);
  }

  Span span(size_t item, int axis) const {
    const auto& [lengths, starts, skips] = axes_[axis];
    if (!lengths) return {0, canvas_.shape[axis], 0};
    return {skips ? skips[item] : 0, lengths[item], starts ? starts[item] : 0};
  }

 private:
  struct Axis {
    const int64_t *lengths, *starts, *skips;
  };

  template <size_t kCount>
  static std::array<nb::handle, kCount> fields(nb::handle record) {
    require(PyTuple_Check(record.ptr()) && Py_SIZE(record.ptr()) == kCount, "bad placement");
    std::array<nb::handle, kCount> found;
    std::copy_n(PySequence_Fast_ITEMS(record.ptr()), kCount, found.begin());
    return found;
  }

  // The number 0 stands for a column of zeros.
  const int64_t* column(nb::handle object) const {
    return PyLong_CheckExact(object.ptr()) ? nullptr : as_indices(object, count_);
  }

  void read_packing(nb::handle packing, Canvas& canvas) {
    const auto [row_array, sources, order] = fields<3>(packing);
    const int64_t* rows = as_indices(row_array, count_);
    sources_ = as_indices(sources, count_);
    order_ = as_indices(order);
    const size_t placed = PyArray_SIZE(as_array(order));
    origins_.reserve(placed + 1);  // So that data() is not null.
    for (size_t position = 0, end = 0; position < placed; ++position) {
      const size_t item = order_[position];
      require(item < count_ && static_cast<size_t>(rows[item]) < canvas.slots, "bad packing");
      const Span found = span(item, 0);
      const size_t origin = rows[item] * canvas.shape[0] + found.before;
      require(origin >= end, "items overlap");
      origins_.push_back(origin);
      end = origin + found.count;
    }
    axes_[0].starts = nullptr;  // The origins include them.
    canvas.origins = origins_.data();
    canvas.origin_count = placed;
  }

  const Canvas& canvas_;
  size_t count_;
  const int64_t *sources_ = nullptr, *order_ = nullptr;
  std::vector<int64_t> origins_;
  Axis axes_[kMaxRank];
};

class PlacedTable final : public Items {
 public:
  PlacedTable(const ItemTable& table, const Placement& placement, const Canvas& canvas,
              PyArray_Descr* dtype, bool is_guess)
      : table_(table), placement_(placement), canvas_(canvas), is_guess_(is_guess) {
    require(table.rank() == 0 || table.rank() == canvas.rank, "the items do not fit the result");
    for (PyArray_Descr* from : table.dtypes()) {
      const bool copies = PyArray_EquivTypes(from, dtype);
      const NumberFormat* format = copies ? nullptr : format_of(from);
      const bool converts = canvas.format && format && format->bytes == format->item_bytes;
      routes_.push_back({copies || converts, format});
      converts_ |= converts;
    }
    for (size_t item = 0; item < placement.size(); ++item) check(item);
  }

  Source place(size_t position, Span* spans) const override {
    const size_t item = placement_.item_at(position);
    // A packing visits the tables out of order. An entry is found through the placement's columns,
    // so those are asked for earlier still.
    if (position + 2 * kItemsAhead < canvas_.origin_count) {
      placement_.prefetch(placement_.item_at(position + 2 * kItemsAhead));
      __builtin_prefetch(&entry_of(placement_.item_at(position + kItemsAhead)));
    }
    for (int axis = 0; axis < canvas_.rank; ++axis) spans[axis] = placement_.span(item, axis);
    const ItemTable::Entry& entry = entry_of(item);
    if (!entry.data || entry.dtype < 0 || !routes_[entry.dtype].is_native) {
      return {nullptr, nullptr, nullptr};
    }
    return {entry.data, table_.strides(entry), routes_[entry.dtype].format};
  }

  bool read_row(size_t position, const ptrdiff_t* index, size_t count,
                uint8_t* target) const override {
    const ItemTable::Entry& entry = entry_of(placement_.item_at(position));
    if (entry.kind != ItemTable::Kind::kList || !canvas_.format) return false;
    PyObject* row = table_.row_of(entry, index);
    return row && convert_objects(target, PySequence_Fast_ITEMS(row) + index[canvas_.rank - 1],
                                  count, {*canvas_.format, canvas_.cast, is_guess_}) == count;
  }

  void note_failed(size_t) const override { has_failed_.store(true, std::memory_order_relaxed); }

  bool has_failed() const { return has_failed_.load(std::memory_order_relaxed); }

  size_t cost_factor() const override {
    return converts_ || table_.has_lists() ? kElementCostFactor : 1;
  }

 private:
  const ItemTable::Entry& entry_of(size_t item) const { return table_[placement_.source_of(item)]; }

  void check(size_t item) const {
    require(placement_.source_of(item) < table_.size(), "no such item");
    const ItemTable::Entry& entry = entry_of(item);
    for (int axis = 0; axis < canvas_.rank; ++axis) {
      const Span span = placement_.span(item, axis);
      require(span.count <= table_.extent(entry, axis) - span.skip ||
                  (entry.rank == 0 && !placement_.is_ragged(axis)),
              "a window does not fit its item");
    }
  }

  struct Route {
    bool is_native;
    const NumberFormat* format;
  };

  const ItemTable& table_;
  const Placement& placement_;
  const Canvas& canvas_;
  const bool is_guess_;
  bool converts_ = false;
  std::vector<Route> routes_;  // One for each of the table's dtypes.
  mutable std::atomic<bool> has_failed_ = false;
};

bool write_items(nb::handle out, const ItemTable& table, nb::handle record, nb::handle value,
                 nb::handle cast, bool is_guess) {
  PyArrayObject* result = as_array(out);
  Canvas canvas;
  if (!describe_canvas(result, as_array(value), 1, canvas)) return false;
  canvas.cast = as_cast(cast);
  const Placement placement(record, canvas);
  const PlacedTable items(table, placement, canvas, PyArray_DESCR(result), is_guess);
  // Holding the GIL is what keeps lists still while the workers read them.
  without_gil(table.has_lists() ? 0 : PyArray_NBYTES(result), [&] { pad_items(canvas, items); });
  return !items.has_failed();
}

// The elements of a mask or of positions: one for all, a vector with one for each item, or a row
// with one for each position along the last axis.
class Marks final : public Items {
 public:
  Marks(PyArrayObject* marks, const Placement& placement, const Canvas& canvas)
      : placement_(placement), rank_(canvas.rank), data_(bytes_of(marks)) {
    const int rank = PyArray_NDIM(marks);
    const size_t count = rank == 0 ? 1 : rank == 1 ? placement.size() : canvas.shape[rank_ - 1];
    require(PyArray_IS_C_CONTIGUOUS(marks) &&
                PyArray_NBYTES(marks) == npy_intp(count * canvas.item_bytes),
            "the marks do not fit");
    std::fill_n(strides_, rank_, 0);
    item_stride_ = rank == 1 ? canvas.item_bytes : 0;
    strides_[rank_ - 1] = rank == 2 ? canvas.item_bytes : 0;
  }

  Source place(size_t position, Span* spans) const override {
    const size_t item = placement_.item_at(position);
    for (int axis = 0; axis < rank_; ++axis) {
      spans[axis] = placement_.span(item, axis);
      spans[axis].skip = 0;
    }
    return {data_ + static_cast<ptrdiff_t>(item) * item_stride_, strides_, nullptr};
  }

  bool are_marks() const override { return true; }

 private:
  const Placement& placement_;
  const int rank_;
  const uint8_t* const data_;
  ptrdiff_t item_stride_, strides_[kMaxRank];
};

bool write_marks(nb::handle out, nb::handle marks, nb::handle record, nb::handle value) {
  Canvas canvas;
  if (!describe_canvas(as_array(out), as_array(value), 1, canvas)) return false;
  const Placement placement(record, canvas);
  const Marks items(as_array(marks), placement, canvas);
  without_gil(PyArray_NBYTES(as_array(out)), [&] { pad_items(canvas, items); });
  return true;
}

}  // namespace

void bind_pad_batch(nb::module_& module) {
  module.def("write_items", &write_items);
  module.def("write_marks", &write_marks);
}

}  // namespace tensorfill
