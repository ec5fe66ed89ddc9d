// A Python function with a native kernel in front of it. Entering the function would take longer
// than a small fill does.
#include <algorithm>

#include "python.h"

// After Python.h, which it does not include.
#include <structmember.h>

namespace tensorfill {
namespace {

constexpr Py_ssize_t kMaxParameters = 16;

struct Shortcut {
  PyObject base;
  vectorcallfunc call;
  PyObject *dict, *weak_references;
  PyObject *function, *kernel, *under_hook;
  PyObject* names;     // Of every parameter, in order.
  PyObject* defaults;  // Of the last ones.
  Py_ssize_t positional_only, positional;
};

Shortcut& as_shortcut(PyObject* object) { return *reinterpret_cast<Shortcut*>(object); }

// False for a call that does not bind, and for a keyword that is not interned.
bool bind(const Shortcut& self, PyObject* const* arguments, Py_ssize_t given, PyObject* keywords,
          PyObject** bound) {
  if (given > self.positional) return false;
  const Py_ssize_t count = PyTuple_GET_SIZE(self.names);
  for (Py_ssize_t at = 0; at < count; ++at) bound[at] = at < given ? arguments[at] : nullptr;
  PyObject* const* names = PySequence_Fast_ITEMS(self.names);
  for (Py_ssize_t index = 0; keywords && index < PyTuple_GET_SIZE(keywords); ++index) {
    PyObject* name = PyTuple_GET_ITEM(keywords, index);
    const Py_ssize_t at = std::find(names + self.positional_only, names + count, name) - names;
    if (at == count || bound[at]) return false;
    bound[at] = arguments[given + index];
  }
  const Py_ssize_t required = count - PyTuple_GET_SIZE(self.defaults);
  for (Py_ssize_t at = given; at < count; ++at) {
    if (bound[at]) continue;
    if (at < required) return false;
    bound[at] = PyTuple_GET_ITEM(self.defaults, at - required);
  }
  return true;
}

PyObject* call(PyObject* object, PyObject* const* arguments, size_t flagged_count,
               PyObject* keywords) {
  const Shortcut& self = as_shortcut(object);
  PyObject* bound[kMaxParameters];
  if (self.kernel != Py_None &&
      bind(self, arguments, PyVectorcall_NARGS(flagged_count), keywords, bound)) {
    PyObject* result =
        PyObject_Vectorcall(self.kernel, bound, PyTuple_GET_SIZE(self.names), nullptr);
    if (result != Py_None) return result;
    Py_DECREF(result);
  }
  if (_PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Get()) == _PyEval_EvalFrameDefault) {
    return PyObject_Vectorcall(self.function, arguments, flagged_count, keywords);
  }
  const nb::object function = nb::steal(PyObject_CallOneArg(self.under_hook, self.function));
  return function ? PyObject_Vectorcall(function.ptr(), arguments, flagged_count, keywords)
                  : nullptr;
}

// The function's and the dict's own tp_clear break any cycle through here.
int traverse(PyObject* object, visitproc visit, void* arg) {
  const Shortcut& self = as_shortcut(object);
  for (PyObject* each : {self.dict, self.function, self.kernel, self.under_hook, self.defaults})
    Py_VISIT(each);
  Py_VISIT(Py_TYPE(object));
  return 0;
}

void deallocate(PyObject* object) {
  const Shortcut& self = as_shortcut(object);
  PyTypeObject* type = Py_TYPE(object);
  PyObject_GC_UnTrack(object);
  PyObject_ClearWeakRefs(object);
  for (PyObject* each :
       {self.dict, self.function, self.kernel, self.under_hook, self.names, self.defaults}) {
    Py_XDECREF(each);
  }
  type->tp_free(object);
  Py_DECREF(type);
}

// The rest lets it pass for the function: as a method, printed, pickled by name, and inspected.
PyObject* get_class(PyObject*, void*) { return Py_NewRef(&PyFunction_Type); }
PyObject* as_method(PyObject* object, PyObject* instance, PyObject*) {
  return instance && instance != Py_None ? PyMethod_New(object, instance) : Py_NewRef(object);
}
PyObject* repr(PyObject* object) { return PyObject_Repr(as_shortcut(object).function); }
PyObject* reduce(PyObject* object, PyObject*) {
  return PyObject_GetAttrString(object, "__qualname__");
}
// __code__, __defaults__ and the like.
PyObject* get_attribute(PyObject* object, PyObject* name) {
  PyObject* found = PyObject_GenericGetAttr(object, name);
  if (found || !PyErr_ExceptionMatches(PyExc_AttributeError)) return found;
  PyErr_Clear();
  return PyObject_GetAttr(as_shortcut(object).function, name);
}

PyMemberDef members[] = {
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(Shortcut, call), READONLY, nullptr},
    {"__dictoffset__", T_PYSSIZET, offsetof(Shortcut, dict), READONLY, nullptr},
    {"__weaklistoffset__", T_PYSSIZET, offsetof(Shortcut, weak_references), READONLY, nullptr},
    {}};
PyGetSetDef properties[] = {
    {"__class__", get_class, nullptr, nullptr, nullptr},
    {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, nullptr, nullptr},
    {}};
PyMethodDef methods[] = {{"__reduce__", reduce, METH_NOARGS, nullptr}, {}};
PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                       {Py_tp_traverse, reinterpret_cast<void*>(traverse)},
                       {Py_tp_dealloc, reinterpret_cast<void*>(deallocate)},
                       {Py_tp_descr_get, reinterpret_cast<void*>(as_method)},
                       {Py_tp_repr, reinterpret_cast<void*>(repr)},
                       {Py_tp_getattro, reinterpret_cast<void*>(get_attribute)},
                       {Py_tp_members, members},
                       {Py_tp_getset, properties},
                       {Py_tp_methods, methods},
                       {}};
PyType_Spec spec = {"tensorfill._native.Shortcut", sizeof(Shortcut), 0,
                    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL |
                        Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                    slots};
PyTypeObject* shortcut_type;

nb::object shortcut(nb::callable function, nb::object kernel, nb::callable under_hook,
                    nb::tuple names, nb::tuple defaults, size_t positional_only,
                    size_t positional) {
  require(names.size() <= kMaxParameters && defaults.size() <= names.size() &&
              positional_only <= positional && positional <= names.size(),
          "bad parameters");
  nb::object object = checked(PyType_GenericAlloc(shortcut_type, 0));
  Shortcut& self = as_shortcut(object.ptr());
  self.call = call;
  self.function = function.release().ptr();
  self.kernel = kernel.release().ptr();
  self.under_hook = under_hook.release().ptr();
  self.names = names.release().ptr();
  self.defaults = defaults.release().ptr();
  self.positional_only = positional_only;
  self.positional = positional;
  return object;
}

}  // namespace

void bind_shortcut(nb::module_& module) {
  shortcut_type = reinterpret_cast<PyTypeObject*>(checked(PyType_FromSpec(&spec)).release().ptr());
  module.def("shortcut", &shortcut, nb::arg(), kAny, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg());
}

}  // namespace tensorfill
