#include "fill_value.h"

#include "values.h"

namespace tensorfill {
namespace {

// A NumPy scalar, a complex number or an exact array as an array; otherwise None.
nb::object as_exact_array(nb::handle object) {
  if (PyArray_CheckExact(object.ptr())) return nb::borrow(object);
  if (PyComplex_CheckExact(object.ptr())) return checked(PyArray_FROM_O(object.ptr()));
  if (!PyArray_IsScalar(object.ptr(), Generic)) return nb::none();
  nb::object array = checked(PyArray_FromScalar(object.ptr(), nullptr));
  return Py_IS_TYPE(object.ptr(), PyArray_DESCR(as_array(array))->typeobj) ? array : nb::none();
}

// A complex item is converted as two real ones.
bool convert_item(uint8_t* target, const uint8_t* source, const Conversion& conversion) {
  const auto& [from, to, cast] = conversion;
  if (from.bytes == from.item_bytes) return convert_number(target, source, conversion);
  NumberFormat part = to;
  part.item_bytes = part.bytes;
  return to.bytes != to.item_bytes && convert_number(target, source, {from, part, cast}) &&
         convert_number(target + to.bytes, source + from.bytes, {from, part, cast});
}

nb::object read_row(nb::handle numbers, PyArray_Descr* dtype, Cast cast) {
  const npy_intp count = Py_SIZE(numbers.ptr());
  nb::object row = new_array(dtype, 1, &count);
  // Allocating can collect garbage, whose finalizers may have changed the list.
  if (Py_SIZE(numbers.ptr()) != count) return nb::none();
  const npy_intp done =
      convert_objects(bytes_of(as_array(row)), PySequence_Fast_ITEMS(numbers.ptr()), count,
                      {*format_of(dtype), cast, false});
  return done == count ? row : nb::none();
}

nb::object read_array(const nb::object& source, PyArray_Descr* wanted, Cast cast) {
  PyArrayObject* array = as_array(source);
  const NumberFormat* from = format_of(PyArray_DESCR(array));
  if (!from) return nb::none();
  PyArray_Descr* dtype = wanted ? wanted : PyArray_DESCR(array);
  if (PyArray_SIZE(array) != 1) {
    return PyArray_EquivTypes(PyArray_DESCR(array), dtype) ? source : nb::none();
  }
  nb::object item = new_array(dtype, 0, nullptr);
  const Conversion conversion = {*from, *format_of(dtype), cast};
  return convert_item(bytes_of(as_array(item)), bytes_of(array), conversion) ? item : nb::none();
}

}  // namespace

nb::object try_value(nb::handle given, PyArray_Descr* wanted, nb::handle cast_name) {
  const std::optional<Cast> cast = find_cast(cast_name.ptr());
  if (!cast) return nb::none();
  if (wanted && wanted->type_num == NPY_OBJECT) {
    nb::object item = new_array(wanted, 0, nullptr);
    Py_XSETREF(*static_cast<PyObject**>(PyArray_DATA(as_array(item))), given.inc_ref().ptr());
    return item;
  }
  if (wanted && !format_of(wanted)) return nb::none();
  if (PyArray_Descr* own = dtype_of_number(given.ptr())) {
    PyArray_Descr* dtype = wanted ? wanted : own;
    nb::object item = new_array(dtype, 0, nullptr);
    const bool fits =
        convert_object(bytes_of(as_array(item)), given.ptr(), *format_of(dtype), *cast);
    return fits ? item : nb::none();
  }
  if (is_plain_sequence(given.ptr())) {
    return wanted && Py_SIZE(given.ptr()) > 1 ? read_row(given, wanted, *cast) : nb::none();
  }
  const nb::object array = as_exact_array(given);
  return array.is_none() ? array : read_array(array, wanted, *cast);
}

void bind_fill_value(nb::module_& module) {
  module.def(
      "try_value",
      [](nb::handle given, nb::handle dtype, nb::handle cast) {
        return try_value(given, dtype.is_none() ? nullptr : as_dtype(dtype), cast);
      },
      kAny, kAny, kAny);
}

}  // namespace tensorfill
