// Loops over lists of lists, for collating and for items that are ragged inside. They take only
// exact lists and tuples, so none of the caller's code runs.
#include <algorithm>

#include "python.h"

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
bool holds_only_ones(nb::handle lists) {
  if (!is_plain_sequence(lists.ptr())) return false;
  const nb::int_ one(1);
  PyObject* const* rows = PySequence_Fast_ITEMS(lists.ptr());
  return std::all_of(rows, rows + Py_SIZE(lists.ptr()), [&](PyObject* row) {
    if (!is_plain_sequence(row)) return false;
    PyObject* const* elements = PySequence_Fast_ITEMS(row);
    uintptr_t differences = 0;
    for (Py_ssize_t at = 0, size = Py_SIZE(row); at < size; ++at) {
      differences |=
          reinterpret_cast<uintptr_t>(elements[at]) ^ reinterpret_cast<uintptr_t>(one.ptr());
    }
    return differences == 0;
  });
}

}  // namespace

void bind_lists(nb::module_& module) {
  module.def("try_join_lists", &try_join_lists);
  module.def("holds_only_ones", &holds_only_ones);
}

}  // namespace tensorfill
