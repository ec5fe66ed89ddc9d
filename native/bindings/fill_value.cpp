#include "fill_value.h"

#include <algorithm>
#include <cstring>

#include "torch.h"
#include "values.h"

namespace tensorfill {
namespace {

constexpr Py_ssize_t kMaxRemembered = 256;

// From (name or text, dtype or None, cast) to a 0-d array.
PyObject* remembered;
PyObject* limit_type;
PyObject* dtype_spellings;

nb::object key_for(nb::handle value, PyArray_Descr* dtype, Cast cast) {
  const nb::handle wanted = dtype ? reinterpret_cast<PyObject*>(dtype) : Py_None;
  return nb::make_tuple(value, wanted, static_cast<int>(cast));
}

// These types run no code of the caller's, and their equal values mean the same.
bool may_be_remembered(nb::handle value) {
  return PyUnicode_CheckExact(value.ptr()) || value.type().ptr() == limit_type;
}

void remember_value(nb::handle value, nb::handle dtype, nb::handle cast, nb::handle array) {
  require(may_be_remembered(value) && PyArray_NDIM(as_array(array)) == 0, "not a named item");
  if (PyDict_GET_SIZE(remembered) >= kMaxRemembered) PyDict_Clear(remembered);
  PyArray_Descr* wanted = dtype.is_none() ? nullptr : as_dtype(dtype);
  nb::borrow<nb::dict>(remembered)[key_for(value, wanted, as_cast(cast))] = array;
}

nb::object recall(nb::handle value, PyArray_Descr* dtype, Cast cast) {
  PyObject* found = PyDict_GetItem(remembered, key_for(value, dtype, cast).ptr());
  return found ? nb::borrow(found) : nb::none();
}

// A NumPy scalar, an exact array or a plain tensor as an array; otherwise None.
nb::object as_plain_array(nb::handle object) {
  if (!PyArray_IsScalar(object.ptr(), Generic)) return plain_memory(object);
  nb::object array = checked(PyArray_FromScalar(object.ptr(), nullptr));
  return Py_IS_TYPE(object.ptr(), PyArray_DESCR(as_array(array))->typeobj) ? array : nb::none();
}

bool convert_item(uint8_t* target, const uint8_t* source, const Conversion& conversion) {
  const auto& [from, to, cast] = conversion;
  if (from.bytes == from.item_bytes) return convert_number(target, source, conversion);
  NumberFormat part = to;
  part.item_bytes = part.bytes;
  return to.bytes != to.item_bytes && convert_number(target, source, {from, part, cast}) &&
         convert_number(target + to.bytes, source + from.bytes, {from, part, cast});
}

nb::object read_row(nb::handle numbers, PyArray_Descr* dtype, Cast cast) {
  const NumberFormat* format = format_of(dtype);
  const npy_intp count = Py_SIZE(numbers.ptr());
  if (!format) return nb::none();
  nb::object row = new_array(dtype, 1, &count);
  const npy_intp done =
      convert_objects(bytes_of(as_array(row)), PySequence_Fast_ITEMS(numbers.ptr()),
                      std::min(count, Py_SIZE(numbers.ptr())), {*format, cast, false});
  return done == count ? row : nb::none();
}

// Whether the rule would store the array's bytes as they are. One number it reads as a number.
bool is_stored_as_it_is(PyArrayObject* array, PyArray_Descr* wanted) {
  PyArray_Descr* own = PyArray_DESCR(array);
  if (!(wanted ? PyArray_EquivTypes(own, wanted) : format_of(own) != nullptr)) return false;
  if (PyDataType_ISDATETIME(own) || PyDataType_ISSTRING(own)) return PyDataType_ELSIZE(own) > 0;
  return format_of(own) && PyArray_SIZE(array) > 1;
}

nb::object common_value(nb::handle given, nb::handle spelling, nb::handle cast) {
  PyArray_Descr* dtype;
  if (!read_dtype(spelling, nullptr, dtype)) return nb::none();
  const Value value(given, dtype, cast);
  if (value.number()) return value.as_array();
  const bool is_row = value && is_plain_sequence(given.ptr()) && Py_SIZE(given.ptr()) > 1;
  return is_row ? value.as_array() : nb::none();
}

}  // namespace

bool read_dtype(nb::handle spelling, PyArray_Descr* fallback, PyArray_Descr*& dtype) {
  PyObject* found = spelling.ptr();
  if (spelling.is_none()) {
    dtype = fallback;
    return true;
  }
  if (!PyArray_DescrCheck(found)) {
    const bool is_name = PyUnicode_CheckExact(found) || Py_IS_TYPE(found, &PyType_Type);
    found = is_name ? PyDict_GetItem(dtype_spellings, found)
                    : reinterpret_cast<PyObject*>(torch::numpy_dtype(spelling));
  }
  dtype = reinterpret_cast<PyArray_Descr*>(found);
  return dtype;
}

CommonValue::CommonValue(nb::handle number, PyArray_Descr* wanted, nb::handle cast_name) {
  const std::optional<Cast> cast = find_cast(cast_name.ptr());
  if (!cast || (wanted && !format_of(wanted))) return;
  if (PyArray_Descr* own = dtype_of_number(number.ptr())) {
    PyArray_Descr* chosen = wanted ? wanted : own;
    if (convert_object(bytes, number.ptr(), *format_of(chosen), *cast)) dtype = chosen;
    return;
  }
  const nb::object source = may_be_remembered(number) ? recall(number, wanted, *cast)
                            : PyComplex_CheckExact(number.ptr())
                                ? checked(PyArray_FROM_O(number.ptr()))
                                : as_plain_array(number);
  if (source.is_none() || PyArray_NDIM(tensorfill::as_array(source)) != 0) return;
  PyArrayObject* item = tensorfill::as_array(source);
  const NumberFormat* from = format_of(PyArray_DESCR(item));
  // The known instance, which outlives `source`.
  PyArray_Descr* chosen = wanted || !from ? wanted : known_dtype(PyArray_TYPE(item));
  if (from && convert_item(bytes, bytes_of(item), {*from, *format_of(chosen), *cast})) {
    dtype = chosen;
  }
}

nb::object CommonValue::as_array() const {
  nb::object array = new_array(dtype, 0, nullptr);
  std::memcpy(bytes_of(tensorfill::as_array(array)), bytes, PyDataType_ELSIZE(dtype));
  return array;
}

Value::Value(nb::handle array)
    : array_(nb::borrow(array)), dtype_(PyArray_DESCR(tensorfill::as_array(array))) {}

Value::Value(nb::handle given, PyArray_Descr* wanted, nb::handle cast_name)
    : number_(torch::is_tensor(given) ? nb::handle(Py_None) : given, wanted, cast_name),
      dtype_(number_.dtype) {
  if (!number_) read_other(given, wanted, cast_name);
}

void Value::read_other(nb::handle given, PyArray_Descr* wanted, nb::handle cast_name) {
  const nb::object view = torch::view(given);  // Once, for it takes a microsecond.
  if (!view.is_none()) {
    number_ = CommonValue(given = view, wanted, cast_name);
    dtype_ = number_.dtype;
  }
  const std::optional<Cast> cast = find_cast(cast_name.ptr());
  if (number_ || !cast) return;
  nb::object found;
  if (may_be_remembered(given)) {
    found = recall(given, wanted, *cast);
  } else if (is_plain_sequence(given.ptr())) {
    found = wanted ? read_row(given, wanted, *cast) : nb::none();
  } else {
    found = torch::is_tensor(given) ? nb::none() : as_plain_array(given);
    if (!found.is_none() && !is_stored_as_it_is(tensorfill::as_array(found), wanted)) return;
  }
  if (found.is_none()) return;
  array_ = found;
  dtype_ = wanted ? wanted : PyArray_DESCR(array());
}

bool Value::is_zero() const {
  const size_t bytes = array() ? PyArray_NBYTES(array()) : PyDataType_ELSIZE(dtype_);
  return (!array() || PyArray_IS_C_CONTIGUOUS(array())) &&
         std::all_of(data(), data() + bytes, [](uint8_t byte) { return byte == 0; });
}

bool Value::broadcasts_to(int rank, const npy_intp* sizes) const {
  return !array() || tensorfill::broadcasts_to(array(), rank, sizes);
}

bool Value::overlaps(PyArrayObject* target) const {
  return array() && Extent(array()).overlaps(Extent(target));
}

void bind_fill_value(nb::module_& module) {
  remembered = checked(PyDict_New()).release().ptr();
  dtype_spellings = checked(PyDict_New()).release().ptr();
  module.def("register_spelling", [](nb::handle spelling, nb::handle dtype) {
    as_dtype(dtype);
    nb::borrow<nb::dict>(dtype_spellings)[spelling] = dtype;
  });
  module.def("register_limit_type",
             [](nb::type_object type) { limit_type = type.release().ptr(); });
  module.def("remember_value", &remember_value, nb::arg(), kAny, nb::arg(), nb::arg());
  module.def("common_value", &common_value, kAny, kAny, kAny);
}

}  // namespace tensorfill
