#include "../pad.h"

#include <algorithm>

#include "arrays.h"
#include "item_table.h"

namespace tensorfill {
namespace {

// Reading a Python number or converting one takes about as long as copying this many.
constexpr size_t kElementCostFactor = 8;

// As _core/batch_layout.py's Side.
enum Side { kRight, kLeft, kCenter };

struct AxisRule {
  ptrdiff_t limit;
  int side;
  bool keeps_end;
};

// False unless the result is dense bytes and the value repeats evenly through it.
bool describe_canvas(PyArrayObject* result, PyArrayObject* value, int batch_axes, Canvas& canvas) {
  const int rank = PyArray_NDIM(result), value_rank = PyArray_NDIM(value);
  require(PyArray_ISWRITEABLE(result) && PyArray_ITEMSIZE(value) == PyArray_ITEMSIZE(result),
          "the result is read-only or of another dtype than the value");
  if (PyDataType_REFCHK(PyArray_DESCR(result)) || !PyArray_IS_C_CONTIGUOUS(result) ||
      !PyArray_IS_C_CONTIGUOUS(value) || rank <= batch_axes || value_rank > rank ||
      !PyArray_CompareLists(PyArray_DIMS(value), PyArray_DIMS(result) + rank - value_rank,
                            value_rank)) {
    return false;
  }
  canvas = {bytes_of(result),
            static_cast<size_t>(PyArray_ITEMSIZE(result)),
            static_cast<size_t>(batch_axes ? PyArray_DIM(result, 0) : 1),
            rank - batch_axes,
            PyArray_DIMS(result) + batch_axes,
            bytes_of(value),
            static_cast<size_t>(PyArray_NBYTES(value)),
            format_of(PyArray_DESCR(result)),
            Cast::kExact};
  return true;
}

class SingleArray final : public Items {
 public:
  SingleArray() {}  // Not defaulted: that would zero kilobytes of spans on every call.

  // False unless `widths` is a plain int, a pair of them, or a pair for each axis, none negative.
  bool read(PyArrayObject* array, nb::handle widths) {
    padded.rank = PyArray_NDIM(array);
    source_ = {bytes_of(array), strides_, nullptr};
    const bool is_per_axis = is_plain_sequence(widths.ptr()) && Py_SIZE(widths.ptr()) > 0 &&
                             is_plain_sequence(PySequence_Fast_ITEMS(widths.ptr())[0]);
    if (is_per_axis && Py_SIZE(widths.ptr()) != padded.rank) return false;
    npy_intp bytes = std::max<npy_intp>(PyArray_ITEMSIZE(array), 1);
    for (int axis = 0; axis < padded.rank; ++axis) {
      PyObject* given = is_per_axis ? PySequence_Fast_ITEMS(widths.ptr())[axis] : widths.ptr();
      Shape pair;
      if (!read_shape(given, 1, pair) || pair.rank != (is_plain_sequence(given) ? 2 : 1)) {
        return false;
      }
      npy_intp& size = padded.sizes[axis];
      if (__builtin_add_overflow(PyArray_DIM(array, axis), pair.sizes[0], &size) ||
          __builtin_add_overflow(size, pair.sizes[pair.rank - 1], &size) ||
          (size && __builtin_mul_overflow(bytes, size, &bytes))) {
        return false;
      }
      spans_[axis] = {0, PyArray_DIM(array, axis), pair.sizes[0]};
      strides_[axis] = PyArray_STRIDE(array, axis);
    }
    return true;
  }

  Source place(size_t, Span* spans) const override {
    std::copy_n(spans_, padded.rank, spans);
    return source_;
  }

  Shape padded;

 private:
  Source source_;
  Span spans_[kMaxRank];
  ptrdiff_t strides_[kMaxRank];
};

bool common_widths(nb::handle source, nb::handle widths) {
  return PyArray_CheckExact(source.ptr()) && PyArray_NDIM(as_array(source)) > 0 &&
         SingleArray().read(as_array(source), widths);
}

nb::object pad(nb::handle source, nb::handle widths, nb::handle value, nb::handle out) {
  PyArrayObject* array = as_array(source);
  SingleArray item;
  if (PyDataType_REFCHK(PyArray_DESCR(array)) || (out.is_none() && PyArray_ISFORTRAN(array)) ||
      !item.read(array, widths)) {
    return nb::none();
  }
  nb::object result = out.is_none()
                          ? new_array(PyArray_DESCR(array), item.padded.rank, item.padded.sizes)
                          : nb::borrow(out);
  PyArrayObject* padded = as_array(result);
  require(PyArray_NDIM(padded) == item.padded.rank &&
              PyArray_CompareLists(PyArray_DIMS(padded), item.padded.sizes, item.padded.rank) &&
              PyArray_ITEMSIZE(padded) == PyArray_ITEMSIZE(array),
          "out does not fit");
  Canvas canvas;
  if (!describe_canvas(padded, as_array(value), 0, canvas)) return nb::none();
  without_gil(PyArray_NBYTES(padded), [&] { pad_items(canvas, item); });
  return result;
}

class PlacedTable final : public Items {
 public:
  PlacedTable(const ItemTable& table, const Canvas& canvas, nb::handle rules, bool guessed)
      : table_(table), canvas_(canvas), guessed_(guessed) {
    require(table.size() == canvas.slots && (table.rank() == 0 || table.rank() == canvas.rank),
            "the items do not fit the result");
    for (int axis = 0; axis < canvas.rank; ++axis)
      rules_[axis] = {canvas.shape[axis], kRight, false};
    for (nb::handle rule : rules) {
      require(PyTuple_Check(rule.ptr()) && Py_SIZE(rule.ptr()) >= 4, "bad rule");
      const auto field = [&](int index) {
        return nb::cast<ptrdiff_t>(nb::handle(PyTuple_GET_ITEM(rule.ptr(), index)));
      };
      const ptrdiff_t axis = field(0), limit = field(1);
      require(0 <= axis && axis < canvas.rank && 0 <= limit && limit <= canvas.shape[axis],
              "a rule does not fit the result");
      rules_[axis] = {limit, static_cast<int>(field(2)),
                      PyTuple_GET_ITEM(rule.ptr(), 3) == Py_True};
    }
  }

  // False if some array's conversion to `dtype` is not a native one.
  bool find_conversions(PyArray_Descr* dtype) {
    for (nb::handle from : table_.dtypes()) {
      const bool copies = PyArray_EquivTypes(as_dtype(from), dtype);
      const NumberFormat* format = copies ? nullptr : format_of(as_dtype(from));
      if (!copies && !(canvas_.format && format && format->bytes == format->item_bytes)) {
        return false;
      }
      formats_.push_back(format);
      converts_ |= !copies;
    }
    return canvas_.format || !reads_lists();
  }

  bool reads_lists() const { return table_.first_number_dtype(); }

  Source place(size_t item, Span* spans) const override {
    const ItemTable::Entry& entry = table_[item];
    for (int axis = 0; axis < canvas_.rank; ++axis) {
      const AxisRule& rule = rules_[axis];
      const ptrdiff_t extent = table_.extent(entry, axis), count = std::min(extent, rule.limit);
      const ptrdiff_t padding = canvas_.shape[axis] - count;
      const ptrdiff_t before = rule.side == kRight ? 0 : rule.side == kLeft ? padding : padding / 2;
      spans[axis] = {rule.keeps_end ? extent - count : 0, count, before};
    }
    if (entry.list) return {nullptr, nullptr, nullptr};
    return {entry.data, table_.strides(entry), formats_[entry.dtype]};
  }

  bool read_row(size_t item, const ptrdiff_t* index, size_t count, uint8_t* target) const override {
    PyObject* row = table_.row_of(table_[item], index);
    return row && convert_objects(target, PySequence_Fast_ITEMS(row) + index[canvas_.rank - 1],
                                  count, {*canvas_.format, canvas_.cast, guessed_}) == count;
  }

  size_t cost_factor() const override {
    return converts_ || reads_lists() ? kElementCostFactor : 1;
  }

 private:
  const ItemTable& table_;
  const Canvas& canvas_;
  const bool guessed_;
  bool converts_ = false;
  std::vector<const NumberFormat*> formats_;
  AxisRule rules_[kMaxRank];
};

bool pad_batch(nb::handle out, const ItemTable& table, nb::handle rules, nb::handle value,
               nb::handle cast, bool guessed) {
  PyArrayObject* result = as_array(out);
  Canvas canvas;
  if (!describe_canvas(result, as_array(value), 1, canvas)) return false;
  canvas.cast = as_cast(cast);
  PlacedTable items(table, canvas, rules, guessed);
  if (!items.find_conversions(PyArray_DESCR(result))) return false;
  // Holding the GIL is what keeps lists still while the workers read them.
  if (items.reads_lists()) return pad_items(canvas, items);
  bool accepted = false;
  without_gil(PyArray_NBYTES(result), [&] { accepted = pad_items(canvas, items); });
  return accepted;
}

nb::object lengths(const ItemTable& table, nb::tuple rules) {
  const npy_intp shape[] = {static_cast<npy_intp>(table.size()),
                            static_cast<npy_intp>(rules.size())};
  const nb::object int64 = checked(reinterpret_cast<PyObject*>(PyArray_DescrFromType(NPY_INT64)));
  nb::object result = new_array(as_dtype(int64), 2, shape);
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

// The bytes that an array's elements span.
std::pair<const uint8_t*, const uint8_t*> span_of(const uint8_t* data, int rank,
                                                  const ptrdiff_t* shape, const ptrdiff_t* strides,
                                                  size_t item_bytes) {
  const uint8_t *low = data, *high = data + item_bytes;
  for (int axis = 0; axis < rank; ++axis) {
    if (shape[axis] == 0) return {nullptr, nullptr};
    (strides[axis] < 0 ? low : high) += (shape[axis] - 1) * strides[axis];
  }
  return {low, high};
}

bool may_overlap(const ItemTable& table, nb::handle other) {
  PyArrayObject* array = as_array(other);
  const auto [low, high] = span_of(bytes_of(array), PyArray_NDIM(array), PyArray_DIMS(array),
                                   PyArray_STRIDES(array), PyArray_ITEMSIZE(array));
  for (size_t item = 0; item < table.size(); ++item) {
    const ItemTable::Entry& entry = table[item];
    if (entry.list) continue;
    const auto [first, last] =
        span_of(entry.data, entry.rank, table.shape(entry), table.strides(entry),
                PyDataType_ELSIZE(as_dtype(table.dtypes()[entry.dtype])));
    if (first < high && low < last) return true;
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

void bind_pad(nb::module_& module) {
  nb::class_<ItemTable>(module, "ItemTable")
      .def_static("from_sequence", &ItemTable::from_sequence)
      .def_static("from_runs", &ItemTable::from_runs)
      .def_static("from_corners", &ItemTable::from_corners)
      .def("summary", &summary)
      .def("shapes",
           [](const ItemTable& table) {
             nb::list shapes;
             for (size_t item = 0; item < table.size(); ++item) {
               shapes.append(as_tuple(table.shape(table[item]), table[item].rank));
             }
             return shapes;
           })
      .def("item", &ItemTable::item)
      .def("list_dtypes", &ItemTable::list_dtypes)
      .def("lengths", &lengths)
      .def("may_overlap", &may_overlap);
  module.def("common_widths", &common_widths, nb::arg(), nb::arg().none());
  module.def("pad", &pad, nb::arg(), nb::arg().none(), nb::arg(), nb::arg().none());
  module.def("pad_batch", &pad_batch);
}

}  // namespace tensorfill
