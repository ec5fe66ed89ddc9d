#include "torch.h"

#include "../allocator.h"
#include "dlpack.h"

namespace tensorfill {
namespace torch {
namespace {

// Set once the torch adapter has loaded, and never freed.
struct {
  PyObject* tensor_type = nullptr;
  const dlpack::ExchangeApi* exchange;
  PyObject *numpy_dtypes, *forward_ad_globals, *increment_version, *recorders;
  PyObject *dtype_type, *empty, *empty_keywords, *cpu;
} known;

struct {
  PyObject *current_level, *dtype, *is_conj, *is_inference, *is_neg, *nbytes, *requires_grad,
      *storage_offset, *untyped_storage;
} names;

// These give an invalid object on failure, and leave the error set.
nb::object attribute(nb::handle object, PyObject* name) {
  return nb::steal(PyObject_GetAttr(object.ptr(), name));
}
nb::object call(nb::handle object, PyObject* name) {
  return nb::steal(PyObject_CallMethodNoArgs(object.ptr(), name));
}

bool is_false(const nb::object& answer) { return answer.ptr() == Py_False; }

Py_ssize_t as_size(const nb::object& answer) {
  return answer.is_valid() ? PyLong_AsSsize_t(answer.ptr()) : -1;
}

bool may_have_tangents() {
  PyObject* level = PyDict_GetItem(known.forward_ad_globals, names.current_level);
  return !level || PyLong_AsLong(level) >= 0;
}

// A tracer or a dispatch mode must see every operation.
bool is_recording() {
  for (nb::handle ask : nb::borrow<nb::tuple>(known.recorders)) {
    if (PyObject_IsTrue(checked(PyObject_CallNoArgs(ask.ptr())).ptr())) return true;
  }
  return false;
}

// A storage can be shrunk under its tensor, which exports all the same.
bool fits_storage(nb::handle object, const dlpack::Tensor& tensor) {
  const nb::object storage = call(object, names.untyped_storage);
  const Py_ssize_t bytes = storage.is_valid() ? as_size(call(storage, names.nbytes)) : -1;
  const Py_ssize_t offset = bytes < 0 ? -1 : as_size(call(object, names.storage_offset));
  if (offset < 0 || (tensor.rank && !tensor.strides)) return false;
  int64_t last = offset;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if (tensor.shape[axis] == 0) return true;
    last += (tensor.shape[axis] - 1) * tensor.strides[axis];
  }
  // Zero tensors and functionalized ones claim bytes at a null address.
  const auto first_byte = reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset;
  const int item_bytes = tensor.bits / 8;
  return (last + 1) * item_bytes <= bytes && first_byte != uintptr_t(offset) * item_bytes;
}

nb::object try_view(nb::handle object) {
  if (!is_false(attribute(object, names.requires_grad)) || !is_false(call(object, names.is_neg))) {
    return nb::none();
  }
  // DLPack's own type is not enough: torch.int4 exports as int8.
  const nb::object torch_dtype = attribute(object, names.dtype);
  PyObject* dtype = torch_dtype ? PyDict_GetItem(known.numpy_dtypes, torch_dtype.ptr()) : nullptr;
  constexpr uint8_t kComplex = 5;
  dlpack::Tensor tensor;
  if (!dtype || known.exchange->describe(object.ptr(), &tensor) != 0 ||
      tensor.device_type != dlpack::kCpu ||
      (tensor.type_code == kComplex && !is_false(call(object, names.is_conj))) ||
      !fits_storage(object, tensor)) {
    return nb::none();
  }
  return dlpack::view(tensor, as_dtype(dtype), object);
}

void register_torch(nb::handle torch, nb::dict numpy_dtypes, nb::dict forward_ad_globals,
                    nb::callable increment_version, nb::tuple recorders) {
  nb::object tensor_type = torch.attr("Tensor");
  const nb::object capsule = nb::getattr(tensor_type, "__dlpack_c_exchange_api__", nb::none());
  if (!PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api")) return;
  const auto* exchange = static_cast<const dlpack::ExchangeApi*>(
      PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  if (exchange->major != 1 || !exchange->describe) return;
  const auto name = [](const char* text) {
    return checked(PyUnicode_InternFromString(text)).release().ptr();
  };
  names = {name("_current_level"), name("dtype"),          name("is_conj"),
           name("is_inference"),   name("is_neg"),         name("nbytes"),
           name("requires_grad"),  name("storage_offset"), name("untyped_storage")};
  const auto keep = [](nb::object object) { return object.release().ptr(); };
  known = {keep(tensor_type),
           exchange,
           keep(numpy_dtypes),
           keep(forward_ad_globals),
           keep(increment_version),
           keep(recorders),
           keep(torch.attr("dtype")),
           keep(torch.attr("empty")),
           keep(nb::make_tuple(nb::handle(names.dtype), nb::handle(name("device")))),
           keep(torch.attr("device")("cpu"))};
}

}  // namespace

nb::object view(nb::handle object) {
  if (object.type().ptr() != known.tensor_type || may_have_tangents() || is_recording())
    return nb::none();
  nb::object array = try_view(object);
  if (PyErr_Occurred()) {  // Sparse, nested and batched tensors refuse by raising.
    if (!PyErr_ExceptionMatches(PyExc_Exception)) throw nb::python_error();
    PyErr_Clear();
  }
  return array;
}

bool is_inference(nb::handle tensor) {
  return !is_false(checked(call(tensor, names.is_inference).release().ptr()));
}

void mark_written(nb::handle tensor) {
  checked(PyObject_CallOneArg(known.increment_version, nb::make_tuple(tensor).ptr()));
}

PyArray_Descr* numpy_dtype(nb::handle dtype) {
  if (!known.tensor_type || dtype.type().ptr() != known.dtype_type) return nullptr;
  return reinterpret_cast<PyArray_Descr*>(PyDict_GetItem(known.numpy_dtypes, dtype.ptr()));
}

NewTensor::NewTensor(const Shape& shape, nb::handle torch_dtype) {
  const size_t bytes = shape.count() * PyDataType_ELSIZE(numpy_dtype(torch_dtype));
  if (bytes >= allocator::kLargeBytes || is_recording()) return;
  const nb::object sizes = as_tuple(shape.sizes, shape.rank);
  PyObject* arguments[] = {sizes.ptr(), torch_dtype.ptr(), known.cpu};
  tensor = checked(PyObject_Vectorcall(known.empty, arguments, 1, known.empty_keywords));
  // Nothing that view() asks about can be true of a new tensor of the exact type.
  dlpack::Tensor described;
  if (tensor.type().ptr() != known.tensor_type) return;
  if (known.exchange->describe(tensor.ptr(), &described) == 0) {
    memory = dlpack::view(described, numpy_dtype(torch_dtype), tensor);
  }
  PyErr_Clear();  // Inside a function transform it is a wrapper, which has no storage.
}

}  // namespace torch

void bind_torch(nb::module_& module) {
  module.def("register_torch", &torch::register_torch);
  module.def("common_tensor_view", &torch::view, kAny);
}

}  // namespace tensorfill
