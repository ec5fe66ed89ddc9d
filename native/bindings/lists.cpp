// Loops over lists of lists, for collating and for items that are ragged inside. They take only
// exact lists, tuples and dicts.
#include <algorithm>

#include "arrays.h"

namespace tensorfill {
namespace {

nb::object try_join_lists(nb::handle lists) {
  if (!is_plain_sequence(lists.ptr())) return nb::none();
  // Allocating can start the garbage collector, whose finalizers may change any list. So the
  // objects that it tracks are made before the lists are measured.
  const nb::object outer = checked(PySequence_Tuple(lists.ptr()));
  const nb::list joined;
  const npy_intp count = PyTuple_GET_SIZE(outer.ptr());
  const nb::object sizes = checked(PyArray_SimpleNew(1, &count, NPY_INT64));
  auto* size_data = static_cast<int64_t*>(PyArray_DATA(as_array(sizes)));
  for (npy_intp at = 0; at < count; ++at) {
    PyObject* list = PyTuple_GET_ITEM(outer.ptr(), at);
    if (!is_plain_sequence(list)) return nb::none();
    size_data[at] = Py_SIZE(list);
    if (PyList_SetSlice(joined.ptr(), PY_SSIZE_T_MAX, PY_SSIZE_T_MAX, list) < 0) {
      throw nb::python_error();
    }
  }
  return nb::make_tuple(joined, sizes);
}

// Python has a single object for the int 1, so addresses are compared and no element is read.
bool try_all_ones(nb::handle lists, nb::handle lengths) {
  if (!is_plain_sequence(lists.ptr()) || Py_SIZE(lists.ptr()) != PyArray_SIZE(as_array(lengths)))
    return false;
  const int64_t* length = as_indices(lengths);
  const nb::int_ one(1);
  PyObject* const* rows = PySequence_Fast_ITEMS(lists.ptr());
  return std::all_of(rows, rows + Py_SIZE(lists.ptr()), [&](PyObject* row) {
    if (!is_plain_sequence(row) || Py_SIZE(row) != *length++) return false;
    PyObject* const* elements = PySequence_Fast_ITEMS(row);
    uintptr_t differences = 0;
    for (Py_ssize_t at = 0, size = Py_SIZE(row); at < size; ++at) {
      differences |=
          reinterpret_cast<uintptr_t>(elements[at]) ^ reinterpret_cast<uintptr_t>(one.ptr());
    }
    return differences == 0;
  });
}

nb::object try_columns(nb::handle samples) {
  if (!PyList_CheckExact(samples.ptr()) || !Py_SIZE(samples.ptr())) return nb::none();
  const nb::object rows = checked(PySequence_Tuple(samples.ptr()));
  const Py_ssize_t count = PyTuple_GET_SIZE(rows.ptr());
  PyObject* const* row = PySequence_Fast_ITEMS(rows.ptr());
  const auto is_alike = [&](PyObject* each) {
    return PyDict_CheckExact(each) && PyDict_GET_SIZE(each) == PyDict_GET_SIZE(*row);
  };
  if (!std::all_of(row, row + count, is_alike)) return nb::none();
  const nb::object names = checked(PyDict_Keys(*row));
  nb::dict columns;
  for (nb::handle name : names) {
    const nb::list column;
    for (Py_ssize_t at = 0; at < count; ++at) {
      PyObject* value = PyDict_GetItem(row[at], name.ptr());
      if (!value) return nb::none();
      if (PyList_Append(column.ptr(), value) < 0) throw nb::python_error();
    }
    columns[name] = column;
  }
  return columns;
}

}  // namespace

void bind_lists(nb::module_& module) {
  module.def("try_join_lists", &try_join_lists);
  module.def("try_all_ones", &try_all_ones);
  module.def("try_columns", &try_columns);
}

}  // namespace tensorfill
