// Padding the items of a table into one array.
#include <nanobind/stl/optional.h>

#include <algorithm>
#include <atomic>
#include <string_view>

#include "arrays.h"
#include "canvas.h"
#include "fill_value.h"
#include "item_table.h"

namespace tensorfill {
namespace {

// Reading a Python number or converting one takes about as long as copying this many.
constexpr size_t kElementCostFactor = 8;

struct AxisRule {
  ptrdiff_t limit;
  Side side;
  bool keeps_end;
};

class PlacedTable final : public Items {
 public:
  PlacedTable(const ItemTable& table, const Canvas& canvas, nb::handle rules, bool guessed)
      : table_(table), canvas_(canvas), guessed_(guessed), declined_(table.size()) {
    require(table.size() == canvas.slots && (table.rank() == 0 || table.rank() == canvas.rank),
            "the items do not fit the result");
    for (int axis = 0; axis < canvas.rank; ++axis) {
      rules_[axis] = {canvas.shape[axis], Side::kRight, false};
    }
    for (nb::handle rule : rules) {
      require(PyTuple_Check(rule.ptr()) && Py_SIZE(rule.ptr()) >= 4, "bad rule");
      const auto field = [&](int index) {
        return nb::cast<ptrdiff_t>(nb::handle(PyTuple_GET_ITEM(rule.ptr(), index)));
      };
      const ptrdiff_t axis = field(0), limit = field(1);
      require(0 <= axis && axis < canvas.rank && 0 <= limit && limit <= canvas.shape[axis],
              "a rule does not fit the result");
      rules_[axis] = {limit, static_cast<Side>(field(2)),
                      PyTuple_GET_ITEM(rule.ptr(), 3) == Py_True};
    }
  }

  void find_conversions(PyArray_Descr* dtype) {
    for (nb::handle from : table_.dtypes()) {
      const bool copies = PyArray_EquivTypes(as_dtype(from), dtype);
      const NumberFormat* format = copies ? nullptr : format_of(as_dtype(from));
      const bool converts = canvas_.format && format && format->bytes == format->item_bytes;
      routes_.push_back({copies || converts, format});
      converts_ |= converts;
    }
  }

  bool reads_lists() const { return table_.first_number_dtype(); }

  Source place(size_t item, Span* spans) const override {
    const ItemTable::Entry& entry = table_[item];
    for (int axis = 0; axis < canvas_.rank; ++axis) {
      const AxisRule& rule = rules_[axis];
      const ptrdiff_t extent = table_.extent(entry, axis), count = std::min(extent, rule.limit);
      const ptrdiff_t before = gap_before(rule.side, canvas_.shape[axis] - count);
      spans[axis] = {rule.keeps_end ? extent - count : 0, count, before};
    }
    if (entry.list || !routes_[entry.dtype].is_native) return {nullptr, nullptr, nullptr};
    return {entry.data, table_.strides(entry), routes_[entry.dtype].format};
  }

  bool read_row(size_t item, const ptrdiff_t* index, size_t count, uint8_t* target) const override {
    if (!table_[item].list || !canvas_.format) return false;
    PyObject* row = table_.row_of(table_[item], index);
    return row && convert_objects(target, PySequence_Fast_ITEMS(row) + index[canvas_.rank - 1],
                                  count, {*canvas_.format, canvas_.cast, guessed_}) == count;
  }

  void note_declined(size_t item) const override {
    declined_[item].store(true, std::memory_order_relaxed);
  }

  nb::list declined() const {
    nb::list items;
    for (size_t item = 0; item < declined_.size(); ++item) {
      if (declined_[item].load(std::memory_order_relaxed)) items.append(item);
    }
    return items;
  }

  size_t cost_factor() const override {
    return converts_ || reads_lists() ? kElementCostFactor : 1;
  }

 private:
  const ItemTable& table_;
  const Canvas& canvas_;
  const bool guessed_;
  bool converts_ = false;
  struct Route {
    bool is_native;
    const NumberFormat* format;
  };
  std::vector<Route> routes_;  // For each of the table's dtypes.
  mutable std::vector<std::atomic<bool>> declined_;
  AxisRule rules_[kMaxRank];
};

// The items that were declined, or None if the result is not dense bytes.
nb::object pad_batch(nb::handle out, const ItemTable& table, nb::handle rules, nb::handle value,
                     nb::handle cast, bool guessed) {
  PyArrayObject* result = as_array(out);
  Canvas canvas;
  if (!describe_canvas(result, as_array(value), 1, canvas)) return nb::none();
  canvas.cast = as_cast(cast);
  PlacedTable items(table, canvas, rules, guessed);
  items.find_conversions(PyArray_DESCR(result));
  // Holding the GIL is what keeps lists still while the workers read them.
  without_gil(items.reads_lists() ? 0 : PyArray_NBYTES(result), [&] { pad_items(canvas, items); });
  return items.declined();
}

nb::object lengths(const ItemTable& table, nb::tuple rules) {
  const npy_intp shape[] = {static_cast<npy_intp>(table.size()),
                            static_cast<npy_intp>(rules.size())};
  nb::object result = checked(PyArray_SimpleNew(2, shape, NPY_INT64));
  auto* column = static_cast<int64_t*>(PyArray_DATA(as_array(result)));
  for (nb::handle rule : rules) {
    const auto axis = nb::cast<int>(rule[0]);
    const auto limit = nb::cast<ptrdiff_t>(rule[1]);
    require(axis >= 0 && (table.rank() == 0 || axis < table.rank()), "bad axis");
    for (size_t item = 0; item < table.size(); ++item) {
      column[item * shape[1]] = std::min(table.extent(table[item], axis), limit);
    }
    ++column;
  }
  return result;
}

// plan_layout of _geometry/batch_layout.py, less its errors. `rules` gets one tuple for each axis.
bool plan_layout(const ItemTable& table, nb::handle options, Shape& shape, nb::list& rules,
                 bool& truncates) {
  const int rank = table.rank();
  if (rank <= 0 || rank >= NPY_MAXDIMS) return false;
  shape.rank = rank + 1;
  shape.sizes[0] = table.size();
  std::copy_n(table.largest().data(), rank, shape.sizes + 1);
  const std::string_view too_long = nb::borrow<nb::str>(options[1]).c_str();
  uint64_t ragged = 0;
  for (nb::handle each : options[0]) {
    // Sizes past 62 bits are declined, so that no sum overflows.
    constexpr ptrdiff_t kUnset = ptrdiff_t{1} << 62;
    ptrdiff_t fields[5];
    require(PyTuple_Check(each.ptr()) && Py_SIZE(each.ptr()) == 5, "bad options");
    for (int index = 0; index < 5; ++index) {
      const nb::handle field = PyTuple_GET_ITEM(each.ptr(), index);
      fields[index] = kUnset;
      if (!field.is_none() && !(nb::try_cast(field, fields[index]) && fields[index] < kUnset)) {
        return false;
      }
    }
    const auto [given_axis, side, length, max_length, multiple_of] = fields;
    const ptrdiff_t axis = given_axis < 0 ? given_axis + rank : given_axis;
    if (axis < 0 || axis >= rank || ragged >> axis & 1) return false;
    ragged |= uint64_t{1} << axis;
    const ptrdiff_t limit = std::min({table.largest()[axis], length, max_length});
    truncates |= limit < table.largest()[axis];
    shape.sizes[axis + 1] =
        length == kUnset ? (limit + multiple_of - 1) / multiple_of * multiple_of : length;
    rules.append(nb::make_tuple(axis, limit, side, too_long == "keep_end"));
  }
  for (int axis = 0; axis < rank; ++axis) {
    if (!(ragged >> axis & 1) && table.smallest()[axis] != table.largest()[axis]) return false;
  }
  return !(truncates && too_long == "raise");
}

// The dtype that the items choose, if one look tells. Lists are mostly uniform, so their first
// number is taken as a guess: that saves a pass over all their elements.
PyArray_Descr* evident_dtype(const ItemTable& table, bool truncates) {
  PyArray_Descr* first = table.first_number_dtype();
  if (!first) return table.dtypes().size() == 1 ? as_dtype(table.dtypes()[0]) : nullptr;
  const bool is_python_number = first->type_num == NPY_INT64 || first->type_num == NPY_DOUBLE;
  // Elements that are cut off would have a say without being read.
  return is_python_number && table.dtypes().size() == 0 && !truncates ? first : nullptr;
}

nb::object pad_batch_number(const ItemTable& table, nb::handle options, nb::handle number,
                            nb::handle dtype, nb::handle cast, nb::handle stage) {
  Shape shape;
  nb::list rule_list;
  bool truncates = false;
  if (!plan_layout(table, options, shape, rule_list, truncates)) return nb::none();
  PyArray_Descr* chosen = dtype.is_none() ? evident_dtype(table, truncates) : as_dtype(dtype);
  if (!chosen) return nb::none();
  const CommonValue value(number, chosen, cast);
  const nb::object sizes = as_tuple(shape.sizes, shape.rank);
  if (!value || !shape.fits(PyDataType_ELSIZE(value.dtype))) return nb::none();
  const nb::object result =
      stage.is_none() ? new_array(value.dtype, shape.rank, shape.sizes)
                      : stage(sizes, nb::handle(reinterpret_cast<PyObject*>(value.dtype)));
  const nb::tuple rules(rule_list);
  const nb::object declined =
      pad_batch(result, table, rules, value.as_array(), cast, dtype.is_none());
  if (declined.is_none() || PyList_GET_SIZE(declined.ptr())) return nb::none();
  return nb::make_tuple(result, lengths(table, rules), nb::make_tuple(sizes, rules));
}

nb::object common_layout(const ItemTable& table, nb::handle options) {
  Shape shape;
  nb::list rules;
  bool truncates = false;
  if (!plan_layout(table, options, shape, rules, truncates)) return nb::none();
  return nb::make_tuple(as_tuple(shape.sizes, shape.rank), nb::tuple(rules));
}

bool may_overlap(const ItemTable& table, nb::handle other) {
  const Extent extent(as_array(other));
  for (size_t item = 0; item < table.size(); ++item) {
    const ItemTable::Entry& entry = table[item];
    if (!entry.list && extent.overlaps({entry.data, entry.rank, table.shape(entry),
                                        table.strides(entry), entry.own_dtype})) {
      return true;
    }
  }
  return false;
}

nb::object summary(const ItemTable& table) {
  const int rank = std::max(table.rank(), 0);
  auto* first_number = reinterpret_cast<PyObject*>(table.first_number_dtype());
  return nb::make_tuple(table.size(), table.rank(), as_tuple(table.smallest().data(), rank),
                        as_tuple(table.largest().data(), rank), nb::tuple(table.dtypes()),
                        nb::handle(first_number ? first_number : Py_None));
}

}  // namespace

void bind_pad_batch(nb::module_& module) {
  nb::class_<ItemTable>(module, "ItemTable")
      .def_static("from_sequence", &ItemTable::from_sequence, nb::arg(), kAny)
      .def_static("from_alike_tensors", &ItemTable::from_alike_tensors)
      .def_static("from_runs", &ItemTable::from_runs)
      .def_static("from_corners", &ItemTable::from_corners)
      .def("summary", &summary)
      .def("shape",
           [](const ItemTable& table, size_t item) {
             require(item < table.size(), "no such item");
             return as_tuple(table.shape(table[item]), table[item].rank);
           })
      .def("__len__", &ItemTable::size)
      .def("first_tensor", &ItemTable::first_tensor)
      .def("has_placeholders", &ItemTable::has_placeholders)
      .def("item", &ItemTable::item)
      .def("scan_lists", &ItemTable::scan_lists)
      .def("lengths", &lengths)
      .def("may_overlap", &may_overlap);
  module.def("pad_batch",
             [](nb::handle out, const ItemTable& table, nb::handle rules, nb::handle value,
                nb::handle cast) { return pad_batch(out, table, rules, value, cast, false); });
  module.def("common_layout", &common_layout);
  module.def("pad_batch_number", &pad_batch_number, nb::arg(), nb::arg(), kAny, kAny, kAny, kAny);
}

}  // namespace tensorfill
