#include "tensor_reader.h"

#include <algorithm>

namespace tensorfill {
namespace {

// A name that is interned once, and asked of a tensor or its storage.
struct Question {
  explicit Question(const char* text) : name(PyUnicode_InternFromString(text)) {}
  nb::object attribute(nb::handle object) const {
    return answer(PyObject_GetAttr(object.ptr(), name));
  }
  nb::object call(nb::handle object) const {
    return answer(PyObject_CallMethodNoArgs(object.ptr(), name));
  }
  // A tensor without storage or strides raises when asked for them. That becomes None.
  static nb::object answer(PyObject* result) {
    if (result) return nb::steal(result);
    if (!PyErr_ExceptionMatches(PyExc_Exception)) throw nb::python_error();
    PyErr_Clear();
    return nb::none();
  }
  PyObject* name;
};

const struct Questions {
  Question dtype{"dtype"}, is_conj{"is_conj"}, is_neg{"is_neg"}, nbytes{"nbytes"},
      requires_grad{"requires_grad"}, storage_offset{"storage_offset"},
      untyped_storage{"untyped_storage"};
}* ask;

bool is_false(const nb::object& value) { return value.ptr() == Py_False; }

nb::object view(const TensorReader& reader, nb::handle tensor, bool is_new) {
  TensorLayout layout;
  // A new tensor can only lack memory altogether, as it does inside a function transform.
  if (!reader.read(tensor, layout) ||
      !((is_new && layout.is_on_host && layout.data) ||
        reader.storage_of(tensor, layout) == Storage::kHoldsValues)) {
    return nb::none();
  }
  return new_view(layout.dtype, layout.rank, layout.sizes, layout.strides, layout.data, tensor);
}

}  // namespace

TensorReader::TensorReader(nb::tuple types, nb::dict dtypes, nb::handle exchange)
    : types_(types), dtypes_(dtypes) {
  exchange_ = static_cast<const dlpack::ExchangeApi*>(
      PyCapsule_GetPointer(exchange.ptr(), "dlpack_exchange_api"));
  if (!exchange_) throw nb::python_error();
  require(exchange_->major == 1 && exchange_->describe, "unknown version of DLPack's exchange API");
}

bool TensorReader::read(nb::handle object, TensorLayout& layout) const {
  PyObject* const* types = PySequence_Fast_ITEMS(types_.ptr());
  if (!std::count(types, types + types_.size(), object.type().ptr())) return false;
  // DLPack's own type is not enough: torch.int4 exports as int8.
  PyObject* dtype = PyDict_GetItem(dtypes_.ptr(), ask->dtype.attribute(object).ptr());
  if (!dtype) return false;
  layout.dtype = as_dtype(dtype);
  return describe(object, PyDataType_ELSIZE(layout.dtype), layout);
}

bool TensorReader::describe(nb::handle tensor, npy_intp item_bytes, TensorLayout& layout) const {
  dlpack::Tensor found;
  if (exchange_->describe(tensor.ptr(), &found) != 0) return !Question::answer(nullptr).is_none();
  if (found.rank >= NPY_MAXDIMS || (found.rank && !found.strides)) return false;
  layout.data = static_cast<uint8_t*>(found.data) + found.byte_offset;
  layout.is_on_host = found.device_type == dlpack::kCpu;
  layout.rank = found.rank;
  for (int axis = 0; axis < found.rank; ++axis) {
    layout.sizes[axis] = found.shape[axis];
    layout.strides[axis] = found.strides[axis] * item_bytes;
  }
  return true;
}

Storage TensorReader::storage_of(nb::handle tensor, const TensorLayout& layout) const {
  const size_t item_bytes = PyDataType_ELSIZE(layout.dtype);
  npy_intp bytes, offset;
  if (!read_integer(ask->nbytes.call(ask->untyped_storage.call(tensor)).ptr(), bytes) ||
      !read_integer(ask->storage_offset.call(tensor).ptr(), offset)) {
    return Storage::kOpaque;
  }
  const size_t skipped = offset * item_bytes;
  const size_t used =
      Extent(nullptr, layout.rank, layout.sizes, layout.strides, item_bytes).bytes();
  if (used && skipped + used > static_cast<size_t>(bytes)) return Storage::kTooSmall;
  // Zero tensors and functionalized ones claim bytes at a null address.
  const bool is_absent =
      used && (!layout.data || reinterpret_cast<uintptr_t>(layout.data) == skipped);
  const bool holds_values =
      layout.is_on_host && !is_absent && is_false(ask->is_neg.call(tensor)) &&
      (!PyDataType_ISCOMPLEX(layout.dtype) || is_false(ask->is_conj.call(tensor)));
  return holds_values ? Storage::kHoldsValues : Storage::kOpaque;
}

bool TensorReader::requires_grad(nb::handle tensor) const {
  return !is_false(ask->requires_grad.attribute(tensor));
}

bool TensorReader::is_unchanged(nb::handle tensor, const uint8_t* data, int rank,
                                const npy_intp* shape) const {
  TensorLayout now;
  return describe(tensor, 1, now) && now.data == data && now.rank == rank &&
         std::equal(shape, shape + rank, now.sizes);
}

void bind_tensor_reader(nb::module_& module) {
  ask = new Questions;
  nb::class_<TensorReader>(module, "TensorReader")
      .def(nb::init<nb::tuple, nb::dict, nb::handle>(), nb::arg(), nb::arg(), kAny)
      .def("view", &view)
      .def("outgrows_storage", [](const TensorReader& reader, nb::handle tensor) {
        TensorLayout layout;
        return reader.read(tensor, layout) &&
               reader.storage_of(tensor, layout) == Storage::kTooSmall;
      });
}

}  // namespace tensorfill
